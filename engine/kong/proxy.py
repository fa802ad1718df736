"""Real requests through a gateway's proxy port. They carry no Admin API credentials."""

import asyncio
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import quote

import httpx

from engine.errors import BadInput
from engine.fleet import Target
from engine.http import new_client
from engine.kong.failures import GatewayError, from_transport
from engine.kong.status import Node
from engine.kong.tls import build_context

_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_NOT_IN_A_VALUE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]|^[ \t]|[ \t]$")
_HOST = re.compile(r"((?:[\w-]{1,63}\.)*[\w-]{1,63}\.?|\[[0-9A-Fa-f:.]+\])(:\d{1,5})?", re.ASCII)
_LEFT_AS_WRITTEN = "/?%:@!$&'()*+,;=[]|\\^"
_LONGEST = 32_000


@dataclass(frozen=True)
class ProxyRequest:
    """A request with no body. Making one that HTTP cannot carry raises `BadInput`."""

    method: str
    scheme: str | None
    """None takes any listener, and a plain one first."""
    host: str | None
    """For the Host header and SNI. It is never dialled."""
    path: str
    """With its query."""
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        if problem := self._problem():
            raise BadInput(problem)

    @property
    def authority(self) -> str | None:
        return self.host or next((v for name, v in self.headers if name.lower() == "host"), None)

    def _problem(self) -> str | None:
        """Never quotes a value, which is often a credential."""
        if not _TOKEN.fullmatch(self.method) or self.method == "CONNECT":
            return "The method must be one such as GET or POST."
        if self.authority is not None and not _HOST.fullmatch(self.authority):
            return "The host must be a name such as shop.example, with or without a port."
        if not self.path.startswith("/") or not self.path.isprintable():
            return "The path must start with / and have no control characters."
        if len(self.path) + sum(len(name + value) for name, value in self.headers) > _LONGEST:
            return f"The request is longer than {_LONGEST:,} characters."
        if sum(name.lower() == "host" for name, _ in self.headers) > 1:
            return "The Host header is given twice."
        for name, value in self.headers:
            if not _TOKEN.fullmatch(name) or _NOT_IN_A_VALUE.search(value):
                return "Write each header as NAME: VALUE, on one line."
            sized = name.lower() == "content-length" and value != "0"
            if sized or name.lower() == "transfer-encoding":
                return f"The request has no body, so it cannot have a {name} header."
        return None


@dataclass(frozen=True)
class ProxyReply:
    status: int
    headers: Mapping[str, str]
    """Names are in lower case. The body is not read."""


def proxy_url(target: Target, node: Node, port: int | None, scheme: str | None) -> str:
    """The host is always the gateway's own: its reply can name only the port."""
    schemes = {number: "https" if tls else "http" for number, tls in node.proxy_ports.items()}
    known = target.proxy_url
    if known and not port and (not scheme or known.startswith(f"{scheme}:")):
        return known
    if not port or (scheme and schemes.get(port, scheme) != scheme):
        fitting = (number for number in schemes if scheme in (None, schemes[number]))
        port = min(fitting, key=schemes.__getitem__, default=None)
    if not port or not target.url:
        kind = f"{scheme.upper()} " if scheme else ""
        raise BadInput(f"{target.name} names no {kind}proxy port.", "Give --proxy-port.")
    scheme = scheme or schemes.get(port, "http")
    return str(httpx.URL(scheme=scheme, host=httpx.URL(target.url).host, port=port))


async def send_to_proxy(
    target: Target,
    node: Node,
    request: ProxyRequest,
    *,
    port: int | None,
    timeout: float,
    read_only: bool = False,
) -> ProxyReply:
    """Raises `GatewayError`, or `BadInput` if the gateway has no port for the scheme."""
    # The path is sent as written: httpx would resolve `..`, which is Kong's work.
    path = quote(request.path.partition("#")[0], safe=_LEFT_AS_WRITTEN)
    url = proxy_url(target, node, port, request.scheme) + "/"
    extensions: dict[str, str | bytes] = {"target": path.encode()}
    headers = httpx.Headers(request.headers, encoding="utf-8")
    if host := request.authority:
        headers["Host"] = host
        extensions["sni_hostname"] = re.sub(r":\d+$", "", host).strip("[].")
    # The proxy's certificate is for public names, and Kong's own is self-signed.
    context = build_context(verify=False)
    transport = target.dial(context) if target.dial else None
    client = new_client(read_only=read_only, verify=context, transport=transport, timeout=None)
    try:
        async with (
            asyncio.timeout(timeout),
            client,
            client.stream(request.method, url, headers=headers, extensions=extensions) as response,
        ):
            return ProxyReply(response.status_code, dict(response.headers))
    except TimeoutError:
        raise GatewayError("timeout", f"no answer within {timeout:g} s") from None
    except (httpx.HTTPError, OSError) as error:
        raise from_transport(error) from error
