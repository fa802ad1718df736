"""Whether gateways are well on a config that they have just taken."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from engine.config.finding import Finding
from engine.config.model import Config
from engine.kong.failures import GatewayError
from engine.kong.probes import Prober
from engine.options import Options, Probe
from engine.routing.kong import Kong
from engine.routing.table import RouteTable
from engine.sync.decide.probes import concerns, failed_before
from engine.sync.decide.waves import LARGEST_WAVE
from engine.sync.live.compare import Comparer
from engine.sync.live.members import Members
from engine.sync.live.poller import Gateway
from engine.sync.plan import Plan

Excused = dict[Gateway, set[Probe]]

_GRACE = 3.0
_RETRY = 0.5
_RESTART_POLLS = 10


def switch_time(gateways: Sequence[Gateway], config: Config) -> float:
    """Kong's workers serve the old routes for a moment, which would pass a check falsely."""
    lag = max((gateway.node.lag for gateway in gateways if gateway.node), default=0)
    return lag + 0.5 + len(config) / 10_000


class Analysis:
    def __init__(self, members: Members, comparer: Comparer, options: Options) -> None:
        self._members = members
        self._comparer = comparer
        self._probes = options.rollout.probes
        self._auto = options.rollout.auto_probes
        self._restart_time = max(_GRACE, _RESTART_POLLS * options.interval)
        self._prober = Prober(
            self._probes, port=options.rollout.proxy_port, timeout=options.timeout
        )

    async def require_proxies(self, gateways: Sequence[Gateway], plan: Plan) -> None:
        probed = [(g.target, g.node) for g in gateways if g.node and g.serves_traffic]
        await self._prober.require_proxies(probed, [p for step in plan.steps for p in step.probes])

    @property
    def probe_answers(self) -> Counter[int]:
        return self._prober.answers

    async def probe_before(
        self, gateways: Sequence[Gateway], plan: Plan
    ) -> tuple[Excused, list[Finding]]:
        """Probes that fail already. Those that the change has nothing to do with are excused."""
        excused: Excused = {}
        groups: defaultdict[tuple[Probe, str, bool], list[str]] = defaultdict(list)
        tables: dict[Kong, RouteTable] = {}
        verdicts: dict[tuple[Kong, Probe, str], bool] = {}
        # An empty gateway answers 404 to everything, which is no news.
        asked = [g for g in gateways if self._probes and g.serves_traffic and not g.empty]
        for start in range(0, len(asked), LARGEST_WAVE):
            wave = asked[start : start + LARGEST_WAVE]
            for gateway, failing in zip(
                wave, await asyncio.gather(*map(self._failing, wave)), strict=True
            ):
                for probe, got in failing.items():
                    counts, config = True, plan.config
                    if config is not None and (profile := gateway.profiles.get(config.digest)):
                        kong = Kong.of(profile)
                        table = tables.setdefault(kong, RouteTable(config, kong))
                        if (kong, probe, got) not in verdicts:
                            verdict = await asyncio.to_thread(concerns, plan, table, probe, got)
                            verdicts[kong, probe, got] = verdict
                        counts = verdicts[kong, probe, got]
                    groups[probe, got, counts].append(gateway.name)
                    if not counts:
                        excused.setdefault(gateway, set()).add(probe)
        return excused, [failed_before(*group, tuple(names)) for group, names in groups.items()]

    async def _failing(self, gateway: Gateway) -> dict[Probe, str]:
        return await self._prober.failing(gateway.target, gateway.node) if gateway.node else {}

    async def wait_for_switch(self, gateways: Sequence[Gateway], config: Config) -> None:
        if (self._probes or self._auto) and gateways:
            await asyncio.sleep(switch_time(gateways, config))

    async def problem_on(
        self,
        gateway: Gateway,
        config: Config,
        *,
        was_ready: bool,
        patient: bool,
        excused: Collection[Probe],
        more: Sequence[Probe],
    ) -> str | None:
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
        if not problem and (self._probes or more) and gateway.node and gateway.serves_traffic:
            problem = await self._prober.first_failure(
                gateway.target, gateway.node, grace=_GRACE, skip=excused, more=more
            )
        # A pod that is scaled away in the middle says nothing of the config.
        self._members.update()
        return problem if gateway in self._members else None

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
