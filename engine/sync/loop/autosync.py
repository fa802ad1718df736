"""Auto-sync: rolls out each change of a source."""

import asyncio
import time

from engine.backoff import Backoff
from engine.config.finding import errors
from engine.errors import KongtuiError
from engine.history.journal import Journal
from engine.sync.apply.applier import Applier
from engine.sync.decide import desired
from engine.sync.decide.admission import HeldBack, Write
from engine.sync.decide.overrides import bad_source
from engine.sync.decide.state import SourceState
from engine.sync.loop.following import FollowingRecord
from engine.sync.loop.source_watch import SourceWatcher
from engine.sync.planning.planner import Planner
from engine.sync.source.reading import Reading
from engine.sync.words import cause
from engine.tasks import Tasks

_LONGEST_WAIT = 30.0


class AutoSync:
    """Acts when the source changes, not when it differs: someone may have pushed since."""

    def __init__(
        self,
        watcher: SourceWatcher,
        journal: Journal,
        following: FollowingRecord,
        planner: Planner,
        applier: Applier,
        interval: float,
    ) -> None:
        self.watcher = watcher
        self._source = watcher.source
        self._journal = journal
        self._planner = planner
        self._applier = applier
        self._retry = Backoff(first=1.0, longest=min(_LONGEST_WAIT, 5 * interval))
        self._following = following
        self._handled: Reading | None = None
        self._failures = 0
        self._not_before = 0.0
        self._held: tuple[Reading, str] | None = None

    def state(self, *, following: bool) -> SourceState:
        reading = self._source.reading
        return SourceState(
            name=self._source.name,
            read=reading is not None,
            digest=reading.whole.digest if reading and reading.whole is not None else None,
            unreadable=self.watcher.unreadable,
            held=self._why_held(),
            changed=following and self.change() is not None,
        )

    def _why_held(self) -> str | None:
        if not self._held or self._source.reading is not self._held[0]:
            return None
        config, ledger = self._held[0].config, self._journal.ledger
        pushed = config is not None and any(
            r.pushed and r.source_digest == config.digest for r in ledger.revisions
        )
        return None if pushed else self._held[1]

    def change(self) -> Reading | None:
        """The reading that waits to be rolled out."""
        reading, ledger = self._source.reading, self._journal.ledger
        if not reading or reading is self._handled:
            return None
        wanted, config = ledger.get(ledger.wanted), reading.whole
        if self._isolation_may_act(reading):
            done = False
        elif config is None:
            # A file that is gone was never an attempt, and a broken one is recorded once.
            done = (
                reading.missing
                or bool(wanted and wanted.problem == cause(errors(reading.findings)))
                or (self._planner.isolates and reading.version == self._following.handled)
            )
        else:
            done = (
                bool(wanted and wanted.source_digest == config.digest and wanted.outcome == "valid")
                or bool(bad_source(ledger, config.digest))
                or config.digest == self._following.handled
            )
        if done:
            self._handle(reading)
        return None if done else reading

    def _isolation_may_act(self, reading: Reading) -> bool:
        """The part of a rejected source that has no error may land, and a fix releases the rest."""
        ledger, is_new = self._journal.ledger, reading.version != self._following.handled
        wanted = ledger.get(ledger.wanted)
        failed = wanted and wanted.outcome == "rejected" and wanted.origin == self._source.name
        retries = self._planner.isolates and bool(failed)
        return not reading.missing and (retries or (is_new and bool(ledger.held)))

    def tick(self, tasks: Tasks, *, ready: bool) -> bool:
        """Whether a change is being rolled out."""
        reading, due = self.change(), asyncio.get_running_loop().time() >= self._not_before
        paused = self._journal.ledger.fleet_pause(time.time())
        if reading and due and ready and not paused:
            tasks.start("sync", self._sync, reading)
        if self._source.reading:
            self._following.tick(tasks, waiting=reading if paused else None)
        return "sync" in tasks

    async def close(self) -> None:
        await self._following.close()

    async def _sync(self, reading: Reading) -> None:
        journal, self._held = self._journal, None
        try:
            plan = await self._planner.push_unasked(reading)
            if not plan.blocked and not any(step.desired for step in plan.steps):
                raise KongtuiError("no gateway can be written to")
            outcome = await self._applier.apply(Write(plan=plan, unasked=True))
        except HeldBack as refusal:
            why = cause(plan.guards) if plan.guards else refusal.message
            await journal.log("push", "held", f"auto-sync holds back: {why}")
            if plan.guards or plan.denial:
                # Only this reading: after a restart or a new save, it is held back and shown again.
                self._handled, self._held = reading, (reading, why)
                self._following.handle(None)
                return
        except KongtuiError as error:
            if self._back_off() == 1:
                await journal.log("push", "failed", f"the source has to wait: {error.message}")
            return
        else:
            if self._planner.isolates and await self._planner.isolator.note_refusal(plan, outcome):
                return
            revision = journal.ledger.get(outcome.revision)
            if revision and desired.is_unfinished(revision):
                self._back_off()
                return
        self._handle(reading)

    def _handle(self, reading: Reading) -> None:
        self._handled, self._failures = reading, 0
        if reading.whole is not None:
            self._following.handle(reading.whole.digest)
        elif not reading.missing:
            self._following.handle(reading.version if self._planner.isolates else None)

    def _back_off(self) -> int:
        self._failures += 1
        self._not_before = asyncio.get_running_loop().time() + self._retry.delay(self._failures)
        return self._failures
