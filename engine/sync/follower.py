"""Following a source: rolling out each change of it."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from engine.config.finding import errors
from engine.errors import KongtuiError
from engine.history.ledger import Revision
from engine.sync import decide
from engine.sync.parts import Parts
from engine.sync.plan import Plan
from engine.sync.source import Reading
from engine.sync.views import RolloutView
from engine.sync.words import cause

_LONGEST_WAIT = 30.0


class Follower:
    """Acts on a change of the source, not on its differing: someone may have pushed since."""

    def __init__(
        self,
        parts: Parts,
        plan: Callable[[Reading], Awaitable[Plan]],
        apply: Callable[[Plan], Awaitable[RolloutView]],
    ) -> None:
        self._parts = parts
        self._plan = plan
        self._apply = apply
        self._handled: Reading | None = None
        self._last_digest: str | None = None
        self._failures = 0
        self._not_before = 0.0
        self._guarded: tuple[Reading, str] | None = None

    def guard(self) -> str | None:
        """Why the source, which would delete too much, is held back."""
        tracker, ledger = self._parts.tracker, self._parts.journal.ledger
        if not self._guarded or not tracker or tracker.reading is not self._guarded[0]:
            return None
        config = self._guarded[0].config
        pushed = config is not None and any(r.pushed for r in ledger.with_digest(config.digest))
        return None if pushed else self._guarded[1]

    def change(self) -> Reading | None:
        """The reading that waits to be rolled out."""
        tracker, ledger = self._parts.tracker, self._parts.journal.ledger
        reading = tracker.reading if tracker else None
        if not reading or reading is self._handled:
            return None
        wanted, config = ledger.get(ledger.wanted), reading.whole
        if config is None:
            # A file that is gone was never an attempt, and a broken one is recorded once.
            done = reading.missing or bool(
                wanted and wanted.problem == cause(errors(reading.findings))
            )
        else:
            done = (
                bool(wanted and wanted.digest == config.digest and wanted.outcome == "valid")
                or bool(decide.barred(ledger, config.digest))
                or (config.digest == self._last_digest and not self._guarded)
            )
        if done:
            self._handle(reading)
        return None if done else reading

    def tick(self) -> bool:
        """Whether a change is being rolled out."""
        parts, reading = self._parts, self.change()
        due = asyncio.get_running_loop().time() >= self._not_before
        if reading and due and parts.roster.settled:
            if not parts.journal.ledger.fleet_pause(time.time()):
                parts.tasks.start("follow", self._follow, reading)
        return "follow" in parts.tasks

    async def _follow(self, reading: Reading) -> None:
        journal = self._parts.journal
        try:
            plan = await self._plan(reading)
            self._guarded = None
            if plan.guards and not plan.blocked:
                self._guarded = (reading, cause(plan.guards))
                await journal.log("push", "held", f"live sync holds back: {cause(plan.guards)}")
            elif bad := plan.barred or await self._barred_in_other_words(plan):
                text = f"the source means the same as r{bad.number}, which was {bad.outcome}"
                await journal.log("push", "held", text, revision=bad.number)
            elif not plan.blocked and not any(step.cargo for step in plan.steps):
                raise KongtuiError("no gateway can be written to")
            else:
                outcome = await self._apply(plan)
                revision = journal.ledger.get(outcome.revision)
                if revision and decide.is_unfinished(revision):
                    self._back_off()
                    return
        except KongtuiError as error:
            if self._back_off() == 1:
                await journal.log("push", "failed", f"the source has to wait: {error.message}")
            return
        self._handle(reading)

    def _handle(self, reading: Reading) -> None:
        self._handled, self._failures = reading, 0
        if not reading.missing:
            self._last_digest = None if reading.whole is None else reading.whole.digest

    def _back_off(self) -> int:
        self._failures += 1
        wait = min(
            0.5 * 2 ** min(self._failures, 10), _LONGEST_WAIT, 5 * self._parts.options.interval
        )
        self._not_before = asyncio.get_running_loop().time() + wait
        return self._failures

    async def _barred_in_other_words(self, plan: Plan) -> Revision | None:
        """Spelling out a default makes another digest, and must not bring a bad config back."""
        parts, config = self._parts, plan.config
        # Those that have it count too, since a revert may be about to take it from them.
        gateways = [g for s in plan.steps if s.cargo and (g := parts.roster.get(s.name)) and g.node]
        if config is None or plan.blocked or not gateways:
            return None
        ledger = parts.journal.ledger
        builds = {gateway.node.build: gateway for gateway in gateways if gateway.node}.values()
        bad = [r for r in ledger.revisions if r.entities == len(config) and decide.is_bad(r)]
        for revision in reversed(bad[-3:]):
            if revision.digest and decide.barred(ledger, revision.digest) == revision:
                alike = [await parts.judge.alike(g, revision.digest, config) for g in builds]
                if all(alike) and (
                    revision.outcome == "reverted" or revision.digest in ledger.hashes.values()
                ):
                    return revision
        return None
