"""One request, as a client sends it."""

import ipaddress
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from urllib.parse import quote

from engine.config.mask import MASK
from engine.config.model import Entity
from engine.routing import uri

Hide = Callable[[str], str]
"""Masks the secrets in a text."""

URL = re.compile(r"(?P<scheme>https?)://(?P<host>[^/?#]+)(?P<path>[^?#]*)(?:\?(?P<query>[^#]*))?")
DEFAULT_PORTS = {"http": 80, "https": 443}
_PORT = re.compile(r"(.*):([0-9]{1,5})")


def split_port(host: str) -> tuple[str, int | None]:
    found = _PORT.fullmatch(host) if ":" in host else None
    return (found[1], int(found[2])) if found else (host, None)


@dataclass(frozen=True)
class Request:
    method: str
    url: str
    """Absolute, with http or https. `reading.request` makes one from what a person types."""
    headers: tuple[tuple[str, str], ...] = ()
    consumer: str | None = None
    """The consumer that sends it. It has all its credentials, unless `credentials` is set."""
    ip: str | None = None
    """The client's address, where it is known."""
    credentials: tuple[Entity, ...] | None = field(default=None, hash=False, repr=False)
    """Credentials that the request has and `headers` does not show, such as a signed token."""
    secrets: frozenset[str] = field(default=frozenset(), repr=False)
    """Parts of the URL and the headers that are not to be shown."""
    has_certificate: bool = False
    """Whether the client presents a TLS certificate."""

    @cached_property
    def _parts(self) -> re.Match[str]:
        found = URL.match(self.url)
        assert found, "Requests are made from checked URLs"
        return found

    @property
    def scheme(self) -> str:
        return self._parts["scheme"]

    @cached_property
    def host(self) -> str:
        """The Host header. Clients leave the default port out of it."""
        stated = next((value for name, value in self.headers if name.lower() == "host"), None)
        default = f":{DEFAULT_PORTS[self.scheme]}"
        return stated or self._parts["host"].removesuffix(default)

    @property
    def sni(self) -> str | None:
        if self.scheme != "https":
            return None
        name = split_port(self._parts["host"])[0]
        try:
            ipaddress.ip_address(name.strip("[]"))
        except ValueError:
            return name.lower()
        return None

    @property
    def raw_path(self) -> str:
        return self._parts["path"] or "/"

    @cached_property
    def path(self) -> str:
        """As routes see it, in octets."""
        return uri.normalize(uri.octets(self.raw_path))

    @property
    def query(self) -> str | None:
        return self._parts["query"]

    @property
    def target(self) -> str:
        """The path and the query, as they are sent."""
        return self.raw_path if self.query is None else f"{self.raw_path}?{self.query}"

    @cached_property
    def arguments(self) -> dict[str, tuple[str | None, ...]]:
        return uri.query_arguments(uri.octets(self.query or ""))

    @cached_property
    def _by_name(self) -> dict[str, tuple[str, ...]]:
        found: dict[str, tuple[str, ...]] = {}
        for name, value in self.headers:
            found[name.lower()] = (*found.get(name.lower(), ()), uri.octets(value))
        return found | {"host": (self.host,)}

    def header(self, name: str) -> tuple[str, ...]:
        """Its values, in octets. As in nginx, `x_a` also finds `x-a`."""
        name = name.lower()
        return self._by_name.get(name) or self._by_name.get(name.replace("_", "-"), ())

    @property
    def has_body(self) -> bool:
        return any(map(self.header, ("content-type", "content-length", "transfer-encoding")))

    def with_headers(self, *headers: tuple[str, str]) -> "Request":
        return replace(self, headers=(*self.headers, *headers))

    def with_argument(self, name: str, value: str) -> "Request":
        joint = "?" if self.query is None else "&"
        return replace(self, url=f"{self.url}{joint}{quote(name)}={quote(value, safe='')}")

    def hide(self, text: str) -> str:
        for secret in self.secrets:
            for form in (secret, quote(secret, safe="")):
                argument = f"={re.escape(form)}(?=&|$)"
                text = MASK if text == form else re.sub(argument, f"={MASK}", text)
        return text

    def shown(self) -> "Request":
        """The same request, with nothing hidden."""
        return replace(self, secrets=frozenset())

    def to_json(self, hide: Hide = str) -> dict[str, Any]:
        """A header that is sent twice has a list of values."""
        values: dict[str, list[str]] = {}
        for name, value in self.headers:
            values.setdefault(name, []).append(hide(self.hide(value)))
        headers = {name: each[0] if len(each) == 1 else each for name, each in values.items()}
        extra = {"consumer": self.consumer, "ip": self.ip}
        given = {name: hide(value) for name, value in extra.items() if value}
        return {
            "method": self.method,
            "url": hide(self.hide(self.url)),
            "headers": headers,
            **given,
        }

    def __str__(self) -> str:
        """Short, for a table: `GET shop.example/orders; x-beta: 1`."""
        line = f"{self.method} {self.hide(self.url).removeprefix('http://')}"
        for name, value in self.headers:
            if not (self.consumer and value in self.secrets):
                line += f"; {name}: {self.hide(value)}"
        line += f" as {self.consumer}" if self.consumer else ""
        return line + (f" from {self.ip}" if self.ip else "")
