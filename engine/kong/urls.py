"""Gateways given by URL."""

import re
from collections import Counter

import httpx

from engine.errors import BadInput
from engine.fleet import Target

_HOST = re.compile(r"[\w.:-]+")
_EXAMPLE = "Write it as http://HOST:8001 or https://HOST:8444, with commas between several."


def url_targets(urls: tuple[str, ...]) -> tuple[Target, ...]:
    parsed = {}
    for text in urls:
        shown = text.rpartition("@")[2]  # Never a password.
        try:
            url = httpx.URL(text)
        except httpx.InvalidURL as error:
            raise BadInput(f"{shown!r} is not a URL: {error}", _EXAMPLE) from None
        port = url.port or (443 if url.scheme == "https" else 80)
        plain = _HOST.fullmatch(url.host) and port <= 65535 and not (url.query or url.fragment)
        if url.scheme not in ("http", "https") or not plain:
            raise BadInput(f"{shown!r} is not the URL of an Admin API.", _EXAMPLE)
        host = f"[{url.host}]" if ":" in url.host else url.host
        parsed[f"{host}:{port}", url.path.rstrip("/")] = str(url)
    shared = Counter(address for address, _ in parsed)
    return tuple(
        Target(address + path if shared[address] > 1 else address, url)
        for (address, path), url in parsed.items()
    )
