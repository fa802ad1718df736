"""Requests as people type and paste them: a URL, a line of a file, or a curl command."""

import base64
import ipaddress
import re
import shlex
from collections.abc import Iterable, Iterator
from urllib.parse import quote, unquote

from engine.config.mask import inline_secrets, is_secret_header
from engine.errors import BadInput
from engine.routing.request import Request, split_port

MOST_CHARACTERS = 16_384
_EXAMPLE = "Write it like GET https://shop.example/orders/42."
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_METHOD = re.compile(r"([A-Za-z]+)\s+(\S.*)", re.DOTALL)
_URL = re.compile(r"(?:(?P<scheme>[A-Za-z][\w+.-]*)://)?(?:(?P<login>[^/?#]*)@)?(?P<host>[^/?#]*)")
_HOST = re.compile(r"[\w.~-]+|\[[0-9A-Fa-f:.]+\]", re.ASCII)
# A semicolon is also part of many a header's value.
_NEXT_HEADER = re.compile(r";\s*(?=[\w-]+:(?!//))")
_PRINTABLE = "".join(map(chr, range(33, 127)))
_CURL_HEADERS = {"-A": "User-Agent", "-e": "Referer", "-b": "Cookie"}
_CURL_LONG = {
    "--request": "-X",
    "--header": "-H",
    "--user": "-u",
    "--user-agent": "-A",
    "--head": "-I",
    "--referer": "-e",
    "--cookie": "-b",
    "--get": "-G",
    "--upload-file": "-T",
    "--form": "-F",
    **dict.fromkeys(("--data", "--data-raw", "--data-binary", "--data-ascii", "--json"), "-d"),
    "--data-urlencode": "-d",
}
_CURL_WITH_VALUE = {*(f"-{letter}" for letter in "XHuAebdFTowmxcDEKrCYyzU"), "--url"} | {
    f"--{name}"
    for name in """output write-out max-time connect-timeout proxy resolve connect-to cacert cert
    key capath cookie-jar dump-header retry retry-delay max-redirs interface limit-rate range
    oauth2-bearer unix-socket noproxy proxy-user config""".split()  # noqa: SIM905
}


def request(
    url: str,
    method: str = "GET",
    headers: Iterable[str] = (),
    *,
    consumer: str | None = None,
    ip: str | None = None,
) -> Request:
    """Each header is `NAME: VALUE`. A URL with no scheme is http. Raises `BadInput`."""
    if not _TOKEN.fullmatch(method):
        raise BadInput(f"{method!r} is not an HTTP method.", _EXAMPLE)
    url, login = _url(url.strip())
    pairs = [_header(text) for text in headers]
    if login and all(name.lower() != "authorization" for name, _ in pairs):
        pairs.append(_header(_basic(login)))
    if len(url) + sum(len(name + value) for name, value in pairs) > MOST_CHARACTERS:
        raise BadInput(f"The request is longer than {MOST_CHARACTERS:,} characters.")
    try:
        ip = ip and str(ipaddress.ip_address(ip))
    except ValueError:
        raise BadInput(f"{ip!r} is not an IP address.") from None
    secrets = {value for name, value in pairs if value and is_secret_header(name)}
    secrets |= {url[start:end] for start, end in inline_secrets(url)}
    return Request(method.upper(), url, tuple(pairs), consumer, ip, secrets=frozenset(secrets))


def _url(text: str) -> tuple[str, str]:
    found = _URL.match(text)
    assert found, "It matches any text"
    scheme = (found["scheme"] or "http").lower()
    if scheme not in ("http", "https"):
        raise BadInput(f"Only http and https requests can be explained, not {scheme}.", _EXAMPLE)
    if not text:
        raise BadInput("There is no URL.", _EXAMPLE)
    name, port = split_port(found["host"] or ("" if found["scheme"] else "localhost"))
    try:
        name = name if name.isascii() else name.encode("idna").decode()
    except UnicodeError:
        name = ""
    if not _HOST.fullmatch(name) or not 0 < (1 if port is None else port) < 65536:
        raise BadInput(f"{found['host'][:80]!r} is not a host, or a host and a port.", _EXAMPLE)
    rest = text[found.end() :].partition("#")[0]
    rest = quote(rest if rest.startswith("/") else f"/{rest}", _PRINTABLE, errors="surrogateescape")
    return f"{scheme}://{name}{f':{port}' if port else ''}{rest}", unquote(found["login"] or "")


def _header(text: str) -> tuple[str, str]:
    name, colon, value = (part.strip() for part in text.partition(":"))
    if not colon or not _TOKEN.fullmatch(name) or re.search(r"[\x00-\x08\x0a-\x1f\x7f]", value):
        shown = re.split(r"[\s:=]", name)[0][:40]
        raise BadInput(f"The header {shown!r} cannot be read.", "Write it as 'NAME: VALUE'.")
    return name, value


def _basic(login: str) -> str:
    pair = login if ":" in login else f"{login}:"
    return f"Authorization: Basic {base64.b64encode(pair.encode(errors='replace')).decode()}"


def parse(
    text: str, headers: Iterable[str] = (), *, consumer: str | None = None, ip: str | None = None
) -> Request:
    """`[METHOD] URL[; NAME: VALUE]... [as CONSUMER] [from ADDRESS]`, or a curl command."""
    text = text.strip().removeprefix("$ ")
    if len(text) > 4 * MOST_CHARACTERS:
        raise BadInput(f"The request is longer than {MOST_CHARACTERS:,} characters.")
    if re.match(r"curl(\.exe)?\s", text):
        method, url, own = _curl(text)
    else:
        if found := re.search(r"\sfrom ([\d.]+|[\da-fA-F]*:[\da-fA-F:.]+)$", text):
            text, ip = text[: found.start()], found[1]
        if found := re.search(r"\sas (\S+)$", text):
            text, consumer = text[: found.start()], found[1]
        line, *own = _NEXT_HEADER.split(text)
        found = _METHOD.fullmatch(re.sub(r"\sHTTP/[\d.]+$", "", line.strip()))
        method, url = (found[1], found[2]) if found else ("GET", line)
    return request(url, method, [*own, *headers], consumer=consumer, ip=ip)


def lines(
    text: str,
    name: str,
    headers: Iterable[str] = (),
    *,
    consumer: str | None = None,
    ip: str | None = None,
) -> Iterator[Request]:
    """One request on each line. Empty lines and those that start with # are skipped."""
    for number, line in enumerate(re.split(r"\r\n|\r|\n", text), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            try:
                yield parse(line, headers, consumer=consumer, ip=ip)
            except BadInput as error:
                raise BadInput(f"{name}:{number}: {error.message}", error.hint) from None


def _curl_options(words: list[str]) -> Iterator[tuple[str, str]]:
    """Each option with its value. A URL comes as `--url`."""
    rest = iter(words)
    for word in rest:
        if word in ("|", ";", "&&", ">"):
            return
        if word.startswith("--"):
            name = _CURL_LONG.get(word, word)
            yield name, next(rest, "") if name in _CURL_WITH_VALUE else ""
        elif word.startswith("-"):
            for at, letter in enumerate(word[1:], 2):
                if f"-{letter}" in _CURL_WITH_VALUE:
                    yield f"-{letter}", word[at:] or next(rest, "")
                    break
                yield f"-{letter}", ""
        else:
            yield "--url", word


def _curl(text: str) -> tuple[str, str, list[str]]:
    try:
        # A line that is pasted into a one-line field keeps its backslash, and loses its end.
        words = shlex.split(re.sub(r"(?<=\s)\\\s|(?<=\s)\$(?=')", " ", text))[1:]
    except ValueError as error:
        raise BadInput(f"The curl command cannot be read: {str(error).lower()}.") from None
    options = list(_curl_options(words))
    given = dict(options)
    url = next((value for name, value in options if name == "--url"), "")
    headers = [value for name, value in options if name == "-H" and value.partition(":")[2].strip()]
    headers += [
        f"{header}: {given[name]}" for name, header in _CURL_HEADERS.items() if name in given
    ]
    headers += [_basic(given["-u"])] if "-u" in given else []
    if "--oauth2-bearer" in given:
        headers.append(f"Authorization: Bearer {given['--oauth2-bearer']}")
    data = "&".join(value for name, value in options if name == "-d")
    if "-G" in given and data:
        url += ("&" if "?" in url else "?") + data
    implied = (("-I", "HEAD"), ("-G", "GET"), ("-T", "PUT"), ("-d", "POST"), ("-F", "POST"))
    method = given.get("-X") or next((m for name, m in implied if name in given), "GET")
    return method, url, headers
