"""Real requests through a gateway's proxy port. They carry no Admin API credentials."""

import asyncio
from collections.abc import Sequence

import httpx

from engine.errors import BadInput
from engine.fleet import Target
from engine.http import new_client
from engine.kong.failures import GatewayError, from_transport
from engine.kong.status import Node
from engine.kong.tls import build_context
from engine.options import Probe

_PASSES = 3
"""Each on a new connection, so that more than one worker is asked."""
_GAP = 0.1


def proxy_url(target: Target, node: Node, port: int | None) -> str:
    """The host is always the Admin API's own: a gateway's reply can name only the port."""
    if target.proxy_url and not port:
        return target.proxy_url
    ports = node.proxy_ports
    port = port or min(ports, key=ports.__getitem__, default=None)
    if not port or not target.url:
        raise BadInput(f"{target.name} names no proxy port to probe.", "Give --proxy-port.")
    scheme = "https" if ports.get(port) else "http"
    return str(httpx.URL(scheme=scheme, host=httpx.URL(target.url).host, port=port))


async def ask(target: Target, base: str, probe: Probe, timeout: float) -> int:
    """The status that the proxy answers with."""
    # The proxy's certificate is for public names, never for the pod that is dialled here.
    context = build_context(verify=False)
    transport = target.dial(context) if target.dial else None
    headers = httpx.Headers(probe.headers, encoding="utf-8")
    if probe.host:
        headers["Host"] = probe.host
    name = {"sni_hostname": probe.host.partition(":")[0]} if probe.host else {}
    try:
        async with (
            asyncio.timeout(timeout),
            new_client(read_only=True, verify=context, transport=transport, timeout=None) as client,
            client.stream("GET", base + probe.path, headers=headers, extensions=name) as response,
        ):
            return response.status_code
    except TimeoutError:
        raise GatewayError("timeout", f"no answer within {timeout:g} s") from None
    except (httpx.HTTPError, OSError) as error:
        raise from_transport(error) from error


async def first_failure(
    target: Target, base: str, probes: Sequence[Probe], *, timeout: float, grace: float
) -> str | None:
    """Why a probe failed. For `grace` seconds, a wrong answer is taken for a late switch."""
    loop = asyncio.get_running_loop()
    deadline = loop.time() + grace
    for probe in probes:
        passes = 0
        while passes < _PASSES:
            try:
                got = str(await ask(target, base, probe, timeout))
            except GatewayError as error:
                got = error.message
            passes = passes + 1 if got == str(probe.status) else 0
            if not passes and loop.time() >= deadline:
                return f"probe {probe} got {got}"
            await asyncio.sleep(_GAP)
    return None
