"""What the engine does unasked: it always watches, and refills and syncs when its mode allows."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from engine.errors import KongtuiError, StoreError
from engine.history.journal import Journal
from engine.options import Options
from engine.sync.apply.applier import Applier
from engine.sync.decide.admission import UNRECOGNISED
from engine.sync.live.controller import LiveController
from engine.sync.live.fleet import Candidacy, LiveFleet
from engine.sync.live.members import Members
from engine.sync.live.observer import Observer
from engine.sync.live.outlook import Outlook
from engine.sync.loop import override_lines
from engine.sync.loop.autosync import AutoSync
from engine.sync.loop.refill import Refill
from engine.sync.plan import Plan
from engine.sync.planning.check import StandingCheck
from engine.tasks import Tasks

_PULSE = 0.25
_GATHER = 0.02


@dataclass(kw_only=True)
class Reconciler:
    """Decides only when each job runs. The jobs decide what to do."""

    options: Options
    tasks: Tasks
    journal: Journal
    members: Members
    fleet: LiveFleet
    applier: Applier
    observer: Observer
    controller: LiveController
    outlook: Outlook
    check: StandingCheck
    refill: Refill
    autosync: AutoSync | None

    def start(self) -> None:
        self.fleet.started = True
        self.fleet.follows = self.options.sync and self.autosync is not None
        self._watch_gateways(self.options.interval)
        self.tasks.keep("history", self._watch_history)
        self.controller.watch(self.tasks, self.options.interval)
        self.tasks.keep("outlook", self.outlook.run)
        if self.autosync:
            self.tasks.keep("source", self.autosync.watcher.run, self.tasks.wake)

    def stand_for_leader(self, candidacy: Candidacy) -> None:
        self.fleet.candidacy = candidacy

    def end(self) -> None:
        self.fleet.ending = True

    @contextmanager
    def applying(self, plan: Plan) -> Iterator[None]:
        """Around an operator's write. Once there has been one, the fleet is refilled from then on.

        While a rollout holds the lock, no other process can refill a gateway that restarts.
        """
        fleet = self.fleet
        if plan.staged and not (plan.trial or plan.blocked):
            meant = {step.name for step in plan.steps if step.desired}
            fleet.pushing = frozenset(g.name for g in self.members if not g.empty) & meant
        if fleet.pushing and not fleet.started:
            # These polls must not slow the rollout of a large fleet.
            self._watch_gateways(max(self.options.interval, len(fleet.pushing) / 50))
        try:
            yield
        finally:
            fleet.pushing = frozenset()
        fleet.keeps |= not plan.blocked

    async def watch_for_move(self, moved: Callable[[], Awaitable[bool]]) -> None:
        """Two histories of one fleet would each miss the other's pauses and lock."""
        while not self.fleet.superseded:
            await asyncio.sleep(self.options.interval)
            with suppress(KongtuiError):
                self.fleet.superseded = await moved()

    def _watch_gateways(self, interval: float) -> None:
        self.members.watch(interval)
        self.tasks.keep("pulse", self._pulse)

    async def _pulse(self) -> None:
        """Look at the whole fleet when something has changed, and now and then for timers."""
        loop, wake, due = asyncio.get_running_loop(), self.tasks.wake, 0.0
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_PULSE):
                    await wake.wait()
            started = loop.time()
            if wake.is_set() or self.members.moved() or started >= due:
                wake.clear()
                self._tick()
                due = started + (1.0 if self.members.settled else 0)
                # Changes come in bursts, and a large fleet takes a while to look at.
                await asyncio.sleep(max(_GATHER, 4 * (loop.time() - started)))

    def _tick(self) -> None:
        rolling = self.applier.busy
        self.members.update()
        self.observer.tick(self.tasks)
        doubted = self.fleet.doubtful
        self.fleet.recognise()
        state = self.fleet.state()
        keeps = state.mode in ("auto-refill", "auto-sync")
        if keeps and self.fleet.doubtful and not doubted:
            text = f"{UNRECOGNISED} Nothing is written until you push."
            self.tasks.start("doubt", self.journal.log, "refill", "held", text)
        if self.autosync and state.mode == "standby":
            self.autosync.change()  # So that a new leader knows what the old one did.
        if self.autosync and state.mode == "auto-sync" and not rolling:
            rolling = self.autosync.tick(
                self.tasks, ready=self.members.settled and state.recognised
            )
            if (source := self.autosync.watcher.source.config) is not None:
                override_lines.tick(self.tasks, self.journal, source)
        if keeps and self.journal.abandoned and not rolling:
            self.tasks.start("recover", self._recover)
        if keeps and state.recognised:
            self.refill.tick(self.tasks, state, rolling=rolling)
        elif state.mode == "manual" and state.pushing and state.recognised:
            self.refill.tick(self.tasks, state, rolling=True, only=state.pushing)
        self.check.forget_outdated()
        if self.fleet.started and not rolling and self.check.due:
            self.tasks.start("check", self.check.run)

    async def _recover(self) -> None:
        try:
            await self.applier.recover()
        except KongtuiError:
            await asyncio.sleep(self.options.interval)

    async def _watch_history(self) -> None:
        while True:
            await asyncio.sleep(min(self.options.interval, 1.0))
            with suppress(StoreError):  # The journal keeps it, for the banner.
                await self.journal.look()
                if self.members.settled:
                    await self.observer.note_fleet()
