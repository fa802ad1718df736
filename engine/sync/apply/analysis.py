"""Whether gateways are well on a config that they have just taken."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from engine.config.model import Config
from engine.kong.failures import GatewayError
from engine.kong.probes import Prober
from engine.options import Options
from engine.sync.live.compare import Comparer
from engine.sync.live.members import Members
from engine.sync.live.poller import Gateway

_GRACE = 3.0
_RETRY = 0.5
_RESTART_POLLS = 10


@dataclass(frozen=True)
class AnalysisResult:
    problem: str | None = None


class Analysis:
    def __init__(self, members: Members, comparer: Comparer, options: Options) -> None:
        self._members = members
        self._comparer = comparer
        self._probes = options.rollout.probes
        self._restart_time = max(_GRACE, _RESTART_POLLS * options.interval)
        self._prober = Prober(
            self._probes, port=options.rollout.proxy_port, timeout=options.timeout
        )

    async def require_proxies(self, gateways: Sequence[Gateway]) -> None:
        probed = [(g.target, g.node) for g in gateways if g.node and g.serves_traffic]
        await self._prober.require_proxies(probed)

    async def wait_for_switch(self, gateways: Sequence[Gateway], config: Config) -> None:
        """Kong's workers serve the old routes for a moment, which would pass a probe falsely."""
        if self._probes and gateways:
            delay = max(gateway.node.lag if gateway.node else 0 for gateway in gateways)
            await asyncio.sleep(delay + 0.5 + len(config) / 10_000)

    async def of(
        self, gateway: Gateway, config: Config, *, was_ready: bool, patient: bool
    ) -> AnalysisResult:
        """`patient` is for a config that a canary runs well: a pod then gets time to restart."""
        loop = asyncio.get_running_loop()
        started = loop.time()
        while True:
            await gateway.poll()
            problem = await self._unwell(gateway, config, was_ready)
            pod = gateway.target.pod
            starting = gateway.failure or (pod and not pod.ready and not gateway.empty)
            grace = self._restart_time if patient and starting else _GRACE
            if not problem or gateway.empty or loop.time() >= started + grace:
                break
            await asyncio.sleep(_RETRY)
        if not problem and self._probes and gateway.node and gateway.serves_traffic:
            problem = await self._prober.first_failure(gateway.target, gateway.node, grace=_GRACE)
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
