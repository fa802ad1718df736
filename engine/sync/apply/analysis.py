"""Whether gateways are well on a config that they have just taken."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from engine.config.model import Config
from engine.errors import KongtuiError
from engine.kong.failures import GatewayError
from engine.kong.probes import ask, first_failure, proxy_url
from engine.options import Options
from engine.sync.live.compare import Comparer
from engine.sync.live.members import Members
from engine.sync.live.poller import Gateway

_GRACE = 3.0
_RETRY = 0.5


@dataclass(frozen=True)
class AnalysisResult:
    problem: str | None = None


class Analysis:
    def __init__(self, members: Members, comparer: Comparer, options: Options) -> None:
        self._members = members
        self._comparer = comparer
        self._probes = options.rollout.probes
        self._port = options.rollout.proxy_port
        self._timeout = options.timeout

    async def require_proxies(self, gateways: Sequence[Gateway]) -> None:
        """A proxy port that is unknown or closed must not condemn a good config."""
        probed = [gateway for gateway in gateways if self._probes and gateway.serves_traffic]
        bases = {g: proxy_url(g.target, g.node, self._port) for g in probed if g.node}
        if not bases:
            return
        gateway, base = next(iter(bases.items()))
        try:
            await ask(gateway.target, base, self._probes[0], self._timeout)
        except GatewayError as error:
            if error.cause in ("refused", "tls"):
                message = (
                    f"The proxy of {gateway.name} cannot be probed at {base}: {error.message}."
                )
                raise KongtuiError(message, "Give --proxy-port. Nothing was sent.") from None

    async def wait_for_switch(self, gateways: Sequence[Gateway], config: Config) -> None:
        """Kong's workers serve the old routes for a moment, which would pass a probe falsely."""
        if self._probes and gateways:
            delay = max(gateway.node.lag if gateway.node else 0 for gateway in gateways)
            await asyncio.sleep(delay + 0.5 + len(config) / 10_000)

    async def of(self, gateway: Gateway, config: Config, *, was_ready: bool) -> AnalysisResult:
        deadline = asyncio.get_running_loop().time() + _GRACE
        while True:
            await gateway.poll()
            problem = await self._unwell(gateway, config, was_ready)
            if not problem or asyncio.get_running_loop().time() >= deadline:
                break
            await asyncio.sleep(_RETRY)
        if not problem and self._probes and gateway.node and gateway.serves_traffic:
            base = proxy_url(gateway.target, gateway.node, self._port)
            problem = await first_failure(
                gateway.target, base, self._probes, timeout=self._timeout, grace=_GRACE
            )
        # A pod that is scaled away in the middle says nothing of the config.
        self._members.update()
        return AnalysisResult(problem if gateway in self._members else None)

    async def _unwell(self, gateway: Gateway, config: Config, was_ready: bool) -> str | None:
        if gateway.failure:
            return f"it stopped answering: {gateway.failure.message}"
        if gateway.status and not gateway.status.database_reachable:
            return "it lost its database"
        if was_ready and gateway.target.pod and not gateway.target.pod.ready:
            return "its pod became unready"
        try:
            if not gateway.has_database and not await self._comparer.has(gateway, config):
                return "it restarted, or someone changed its config"
        except GatewayError as error:
            return f"it stopped answering: {error.message}"
        return None
