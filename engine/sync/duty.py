"""What the engine does unasked: watching always, and keeping and following when its mode allows."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

from engine.errors import KongtuiError, Refused, StoreError
from engine.sync.applier import Applier
from engine.sync.follower import Follower
from engine.sync.keeper import Keeper
from engine.sync.parts import Parts
from engine.sync.plan import Plan
from engine.sync.review import Review
from engine.sync.source import Reading
from engine.sync.views import Mode, RolloutView

_PULSE = 0.25
_GATHER = 0.02


class Candidacy(Protocol):
    @property
    def leading(self) -> bool: ...


class Duty:
    def __init__(
        self, parts: Parts, applier: Applier, plan: Callable[[Reading], Awaitable[Plan]]
    ) -> None:
        self._parts = parts
        self._applier = applier
        self._minded: set[str] = set()
        self.review = Review(parts)
        self.keeper = Keeper(parts, self._why_not)
        self.follower = Follower(parts, plan, self._apply)
        self.keeps = parts.options.sync
        self.started = self.ending = False
        self.candidacy: Candidacy | None = None
        self.superseded = False
        """The team's history has appeared in the cluster since a local one was opened."""

    @property
    def mode(self) -> Mode:
        parts = self._parts
        if parts.options.read_only:
            return "read-only"
        if parts.roster.managed:
            return "managed"
        if not (self.keeps and self.started) or self.ending or self.superseded:
            return "watching"
        if self.candidacy and not self.candidacy.leading:
            return "standby"
        return "following" if parts.options.sync and parts.tracker else "keeping"

    def start(self) -> None:
        parts, self.started = self._parts, True
        self._watch_gateways(parts.options.interval)
        parts.tasks.keep("history", self._watch_history)
        if parts.tracker:
            parts.tasks.keep("source", parts.tracker.follow, parts.tasks.wake)

    @contextmanager
    def minding(self, plan: Plan) -> Iterator[None]:
        """While a rollout holds the lock, nobody else can refill a gateway that restarts."""
        if plan.staged and not (plan.trial or plan.blocked):
            meant = {step.name for step in plan.steps if step.cargo}
            self._minded = {g.name for g in self._parts.roster if g.name in meant and not g.empty}
        if self._minded and not self.started:
            # These polls must not slow the rollout of a large fleet.
            self._watch_gateways(max(self._parts.options.interval, len(self._minded) / 50))
        try:
            yield
        finally:
            self._minded = set()

    async def watch_for_shared_state(self, exists: Callable[[], Awaitable[bool | None]]) -> None:
        """Two histories of one fleet would each miss the other's pauses and lock."""
        while not self.superseded:
            await asyncio.sleep(self._parts.options.interval)
            with suppress(KongtuiError):
                self.superseded = bool(await exists())

    def _watch_gateways(self, interval: float) -> None:
        self._parts.roster.watch(interval)
        self._parts.tasks.keep("pulse", self._pulse)

    def _why_not(self) -> str | None:
        mode = self.mode
        writes = mode in ("keeping", "following") or (mode == "watching" and self._minded)
        return None if writes else f"kongtui is now {mode}"

    async def _apply(self, plan: Plan) -> RolloutView:
        if reason := self._why_not():
            raise Refused(reason)
        return await self._applier.apply(plan, "", resume=False, may_go_on=self._why_not)

    async def _pulse(self) -> None:
        """Look at the whole fleet when something has changed, and now and then for timers."""
        parts, loop = self._parts, asyncio.get_running_loop()
        due = 0.0
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_PULSE):
                    await parts.tasks.wake.wait()
            started = loop.time()
            if parts.tasks.wake.is_set() or parts.roster.moved() or started >= due:
                parts.tasks.wake.clear()
                self._tick()
                due = started + (1.0 if parts.roster.settled else 0)
                # Changes come in bursts, and a large fleet takes a while to look at.
                await asyncio.sleep(max(_GATHER, 4 * (loop.time() - started)))

    def _tick(self) -> None:
        parts, rolling = self._parts, self._applier.busy
        parts.roster.update()
        parts.observer.tick(parts.tasks)
        mode = self.mode
        if mode == "standby":
            self.follower.change()  # So that a new leader knows what the old one did.
        if mode == "following" and not rolling:
            rolling = self.follower.tick()
        if mode in ("keeping", "following"):
            self.keeper.tick(rolling=rolling)
        elif mode == "watching" and self._minded:
            self.keeper.tick(rolling=True, only=self._minded)
        self.review.forget_outdated()
        if self.started and not rolling:
            self.review.tick()

    async def _watch_history(self) -> None:
        parts = self._parts
        while True:
            await asyncio.sleep(min(parts.options.interval, 1.0))
            try:
                await parts.journal.look()
                if parts.roster.settled:
                    await parts.recorder.note_majority()
            except StoreError as error:
                parts.journal.problem = error
