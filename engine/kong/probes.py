"""Probes: requests that an updated gateway must answer with a given status."""

import asyncio
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from engine.errors import BadInput, KongtuiError
from engine.fleet import Target
from engine.kong.failures import GatewayError
from engine.kong.proxy import ProxyRequest, proxy_url, send_to_proxy
from engine.kong.status import Node
from engine.options import Probe

FORM = "[METHOD ][https://][HOST]/PATH=STATUS[; NAME: VALUE]..."

_PROBE = re.compile(
    r"(?:(?P<method>[A-Za-z-]+)[ \t]+)?(?:(?P<scheme>[A-Za-z]+)://)?(?P<host>[^\s/]*)"
    r"(?P<path>/\S*)=(?P<status>[1-5][0-9][0-9])\s*(?P<headers>;.*)?",
)
_NEXT_HEADER = re.compile(r";(?=\s*[\w-]+\s*:)")
_PASSES = 3
"""Each on a new connection, so that more than one worker is asked."""
_GAP = 0.1


def parse_probe(text: str) -> Probe:
    """Raises `BadInput` for any probe that could not be sent. It never quotes the text."""
    found = _PROBE.fullmatch(text.strip())
    scheme = found and found["scheme"] and found["scheme"].lower()
    if not found or scheme not in (None, "http", "https"):
        raise BadInput(f"Write a probe as '{FORM}'.")
    stray, *headers = _NEXT_HEADER.split(found["headers"] or "")
    if stray.strip("; "):
        raise BadInput("Write a probe's headers as '; NAME: VALUE'.")
    pairs = (header.partition(":") for header in headers)
    probe = Probe(
        found["path"],
        int(found["status"]),
        found["host"] or None,
        tuple((name.strip(), value.strip()) for name, _, value in pairs),
        (found["method"] or "GET").upper(),
        scheme,
    )
    _request(probe)
    return probe


def _request(probe: Probe) -> ProxyRequest:
    return ProxyRequest(probe.method, probe.scheme, probe.host, probe.path, probe.headers)


class Prober:
    def __init__(self, probes: Sequence[Probe], *, port: int | None, timeout: float) -> None:
        self._probes = probes
        self._port = port
        self._timeout = timeout
        self.answers: Counter[int] = Counter()
        """How often each status came back. Kong counts probes as traffic."""

    async def require_proxies(
        self, gateways: Sequence[tuple[Target, Node]], more: Sequence[Probe] = ()
    ) -> None:
        """A proxy port that is unknown or closed must not get a good config rejected.

        `more` could reach a backend now, so a path that nginx refuses is sent instead.
        """
        harmless = (Probe("/%00", 400, scheme=probe.scheme) for probe in more)
        for probe in {probe.scheme: probe for probe in (*harmless, *self._probes)}.values():
            urls = [proxy_url(target, node, self._port, probe.scheme) for target, node in gateways]
            if not urls:
                return
            target, node = gateways[0]
            try:
                await self._status(target, node, replace(probe, method="GET"))
            except GatewayError as error:
                if error.cause in ("refused", "tls"):
                    where = f"The proxy of {target.name} cannot be probed at {urls[0]}"
                    hint = "Give --proxy-port. Nothing was sent."
                    raise KongtuiError(f"{where}: {error.message}.", hint) from None

    async def failing(self, target: Target, node: Node) -> dict[Probe, str]:
        """Ask each probe once. Returns what those that failed got."""
        answers = {probe: await self._answer(target, node, probe) for probe in self._probes}
        return {probe: got for probe, got in answers.items() if got != str(probe.status)}

    async def first_failure(
        self,
        target: Target,
        node: Node,
        *,
        grace: float,
        skip: Collection[Probe] = (),
        more: Sequence[Probe] = (),
    ) -> str | None:
        """Why a probe failed. For `grace` seconds, a wrong answer may come from the old config."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + grace
        for probe in (*(probe for probe in self._probes if probe not in skip), *more):
            passes = 0
            while passes < _PASSES:
                got = await self._answer(target, node, probe)
                passes = passes + 1 if got == str(probe.status) else 0
                if not passes and loop.time() >= deadline:
                    https_only = got == "426" and probe.scheme != "https"
                    advice = " (the route takes only HTTPS: start the probe with https://)"
                    return f"probe {probe} got {got}{advice if https_only else ''}"
                await asyncio.sleep(_GAP)
        return None

    async def _answer(self, target: Target, node: Node, probe: Probe) -> str:
        try:
            return str(await self._status(target, node, probe))
        except GatewayError as error:
            return error.message

    async def _status(self, target: Target, node: Node, probe: Probe) -> int:
        request, port = _request(probe), self._port
        reply = await send_to_proxy(target, node, request, port=port, timeout=self._timeout)
        self.answers[reply.status] += 1
        return reply.status
