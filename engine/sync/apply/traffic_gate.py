"""The traffic gate: reads the gateways' counters around a stage, and has them judged."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace

from engine.sync.decide.bake import Bake
from engine.sync.decide.canary import Evidence, Foreseen, judged
from engine.sync.decide.window import Window, across
from engine.sync.live.members import Members
from engine.sync.live.meter import Meter, Reading, window_of
from engine.sync.live.poller import Gateway
from engine.sync.live.scraper import Scraper
from engine.sync.views import StageTraffic

Report = Callable[[StageTraffic], None]
"""Gets the result of each look, and last the verdict of the stage."""

USUAL_BAKE = 15.0
_PAST_BESIDE_PEERS = 3.0
_LOOK = 1.0
_MOST_UPDATED = 10
_MOST_OTHERS = 5
"""A sample of a large fleet says as much, and spares the rest."""
_LARGE = 500
_NO_BASELINE = "nothing was measured before this change, so there is nothing to compare with"


@dataclass(frozen=True)
class _Stage:
    title: str
    updated: list[Meter]
    peers: list[Meter]
    proven: list[Meter]
    past: Window
    just_before: Window

    @property
    def has_baseline(self) -> bool:
        return bool(self.past.seconds or self.peers)


class TrafficGate:
    """For one rollout."""

    def __init__(
        self,
        members: Members,
        scraper: Scraper,
        foreseen: Foreseen,
        bake: float,
    ) -> None:
        self._members = members
        self._scraper = scraper
        self._foreseen = foreseen
        self._given_bake = bake
        self._written: list[Gateway] = []
        self._proven_routes: frozenset[str] = frozenset()
        self._stage: _Stage | None = None

    @property
    def bake(self) -> float:
        """With nothing to measure, there is nothing to wait for."""
        return self._given_bake or (USUAL_BAKE if self._stage and self._stage.has_baseline else 0.0)

    async def prepare(
        self,
        title: str,
        gateways: Sequence[Gateway],
        others: Sequence[Gateway],
        wait: Callable[[float], Awaitable[None]],
        report: Report,
    ) -> None:
        """Learn what is usual, before the write. `others` lack the change, the next ones first."""
        earlier = [g for g in self._reached(self._written) if g not in gateways]
        reached = [g for g in self._reached(gateways) if g not in earlier]
        lacking = (g for g in others if g not in earlier and g not in reached and not g.empty)
        updated = await self._measurable(reached[:_MOST_UPDATED])
        peers = [gateway for gateway in lacking if gateway.serves_traffic][:_MOST_OTHERS]
        peer_meters = await self._measurable(peers)
        proven = [self._scraper.meter(gateway) for gateway in earlier[-_MOST_OTHERS:]]
        needed = min(
            self._given_bake or USUAL_BAKE, _PAST_BESIDE_PEERS if peer_meters else USUAL_BAKE
        )
        had = min((_seconds(meter.since_change()) for meter in updated), default=needed)
        if had < needed - _LOOK / 10:
            report(StageTraffic(title, None, "learning the usual traffic"))
            # The last part gets a reading of its own, for `just_before`.
            last = min(_PAST_BESIDE_PEERS, needed - had)
            for seconds in filter(None, (needed - had - last, last)):
                await wait(seconds)
                await self._read(updated, now=True)
        self._stage = _Stage(
            title,
            [self._scraper.meter(gateway) for gateway in reached[:_MOST_UPDATED]],
            peer_meters,
            proven,
            _sum(meter.since_change() for meter in updated),
            _sum(meter.since_change(_PAST_BESIDE_PEERS - 0.5) for meter in updated),
        )

    @asynccontextmanager
    async def judging(
        self,
        written: Sequence[Gateway],
        seconds: float,
        probes: Counter[int],
        goes_on: Callable[[], Awaitable[bool]],
        report: Report,
    ) -> AsyncIterator[None]:
        """Look every second while the body runs. When it ends, so does the bake."""
        stage = self._stage
        assert stage
        self._written += written
        # A gateway that did not take the config must not water down the errors of one that did.
        reached = self._reached(written)
        await self._read([*stage.updated, *stage.peers, *stage.proven], now=True)
        updated = [m for m in stage.updated if m.gateway in reached and self._scraper.is_fresh(m)]
        stage = replace(stage, updated=updated)
        if not (updated and stage.has_baseline):
            why = _NO_BASELINE if updated else self._why_not(reached)
            report(StageTraffic(stage.title, "inconclusive", why))
            yield
            return
        body_ended = asyncio.Event()
        task = asyncio.create_task(self._judge(stage, seconds, probes, body_ended, goes_on, report))
        try:
            yield
            body_ended.set()
            await task
        finally:
            task.cancel()

    async def _judge(
        self,
        stage: _Stage,
        seconds: float,
        probes: Counter[int],
        body_ended: asyncio.Event,
        goes_on: Callable[[], Awaitable[bool]],
        report: Report,
    ) -> None:
        loop, meters = asyncio.get_running_loop(), [*stage.updated, *stage.peers, *stage.proven]
        started, probed = loop.time(), Counter(probes)
        bake, ending = Bake(stage.title, seconds, self._foreseen), False
        firsts: dict[Meter, Reading | None] = {}

        def since_start(some: list[Meter]) -> Window:
            return _sum(window_of(firsts[meter], meter.latest) for meter in some)

        def look() -> tuple[Evidence, StageTraffic]:
            evidence = Evidence(
                updated=since_start(stage.updated),
                past=stage.past,
                peers=since_start(stage.peers),
                just_before=stage.just_before,
                proven=since_start(stage.proven),
                proven_routes=self._proven_routes,
                probes=sent,
            )
            return evidence, bake.look(evidence, elapsed, end=ending)

        while True:
            for meter in meters:
                first, latest = firsts.get(meter), meter.latest
                if not first or (latest and latest.run != first.run):
                    firsts[meter] = None if meter.problem else latest
            await (asyncio.sleep(_LOOK) if ending else _set_within(body_ended, _LOOK))
            if not await goes_on():
                report(StageTraffic(stage.title, "inconclusive", "the stage was cut short"))
                return
            was_ending, ending = ending, body_ended.is_set()
            await self._read(meters, now=ending and not was_ending)
            elapsed, sent = loop.time() - started, probes - probed
            large = len(stage.past.responses) > _LARGE
            evidence, result = await asyncio.to_thread(look) if large else look()
            unread = [m for m in stage.updated if not self._scraper.is_fresh(m)]
            if result.verdict in ("passed", "inconclusive") and unread == stage.updated:
                why = self._why_not([meter.gateway for meter in unread])
                result = StageTraffic(stage.title, "inconclusive", why)
            report(result)
            if result.verdict:
                self._proven_routes |= {v.route for v in judged(evidence, self._foreseen)}
                return

    def _reached(self, written: Sequence[Gateway]) -> Collection[Gateway]:
        """Those that serve what was written: also a database's other nodes, and data planes."""
        found = dict.fromkeys(written)
        databases = {g.node.database for g in written if g.node and g.node.database}
        hybrid = any(not gateway.serves_traffic for gateway in written)
        for gateway in self._members if databases else ():
            shares = gateway.node and gateway.node.database in databases
            if shares or (hybrid and gateway.role == "data_plane"):
                found[gateway] = None
        return {gateway: None for gateway in found if gateway.serves_traffic}

    async def _measurable(self, gateways: Sequence[Gateway]) -> list[Meter]:
        meters = [self._scraper.meter(gateway) for gateway in gateways]
        # The last look of the stage before has just read most of them.
        recently = asyncio.get_running_loop().time() - _LOOK
        await self._read([m for m in meters if not m.was_read_since(recently)], now=True)
        return [meter for meter in meters if self._scraper.is_fresh(meter)]

    async def _read(self, meters: Iterable[Meter], *, now: bool) -> None:
        await self._scraper.read([meter.gateway for meter in meters], now=now)

    def _why_not(self, gateways: Collection[Gateway]) -> str:
        for gateway in gateways:
            return f"{gateway.name} is not measured. {self._scraper.meter(gateway).why_unknown}"
        return "no gateway that serves this config can be measured"


async def _set_within(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)


def _seconds(window: Window | None) -> float:
    return window.seconds if window else 0.0


def _sum(windows: Iterable[Window | None]) -> Window:
    return across([window for window in windows if window])
