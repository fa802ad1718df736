"""Live sync: rolls out each change of a source."""

import asyncio
import time

from engine.config.finding import errors
from engine.errors import KongtuiError
from engine.history.journal import Journal
from engine.sync.apply.applier import Applier
from engine.sync.decide import desired
from engine.sync.decide.admission import Write
from engine.sync.decide.state import SourceState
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
        planner: Planner,
        applier: Applier,
        interval: float,
    ) -> None:
        self.watcher = watcher
        self._source = watcher.source
        self._journal = journal
        self._planner = planner
        self._applier = applier
        self._longest_wait = min(_LONGEST_WAIT, 5 * interval)
        self._handled: Reading | None = None
        self._last_digest: str | None = None
        self._failures = 0
        self._not_before = 0.0
        self._held: tuple[Reading, str] | None = None

    def state(self, *, following: bool) -> SourceState:
        reading = self._source.reading
        return SourceState(
            name=self._source.name,
            read=reading is not None,
            digest=reading.whole.digest if reading and reading.whole is not None else None,
            out_of_reach=self.watcher.out_of_reach,
            held=self._why_held(),
            changed=following and self.change() is not None,
        )

    def _why_held(self) -> str | None:
        if not self._held or self._source.reading is not self._held[0]:
            return None
        config, ledger = self._held[0].config, self._journal.ledger
        pushed = config is not None and any(r.pushed for r in ledger.with_digest(config.digest))
        return None if pushed else self._held[1]

    def change(self) -> Reading | None:
        """The reading that waits to be rolled out."""
        reading, ledger = self._source.reading, self._journal.ledger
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
                or bool(desired.barred(ledger, config.digest))
                or (config.digest == self._last_digest and not self._held)
            )
        if done:
            self._handle(reading)
        return None if done else reading

    def tick(self, tasks: Tasks, *, settled: bool) -> bool:
        """Whether a change is being rolled out."""
        reading, due = self.change(), asyncio.get_running_loop().time() >= self._not_before
        if reading and due and settled and not self._journal.ledger.fleet_pause(time.time()):
            tasks.start("sync", self._sync, reading)
        return "sync" in tasks

    async def _sync(self, reading: Reading) -> None:
        journal = self._journal
        try:
            plan = await self._planner.push(reading)
            self._held = None
            if plan.guards and not plan.blocked:
                self._held = (reading, cause(plan.guards))
                await journal.log("push", "held", f"live sync holds back: {cause(plan.guards)}")
            elif bad := plan.barred or await self._planner.barred_in_other_words(plan):
                text = f"the source means the same as r{bad.number}, which was {bad.outcome}"
                await journal.log("push", "held", text, revision=bad.number)
            elif not plan.blocked and not any(step.desired for step in plan.steps):
                raise KongtuiError("no gateway can be written to")
            else:
                outcome = await self._applier.apply(Write(plan=plan, unasked=True))
                revision = journal.ledger.get(outcome.revision)
                if revision and desired.is_unfinished(revision):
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
        wait = min(0.5 * 2 ** min(self._failures, 10), self._longest_wait)
        self._not_before = asyncio.get_running_loop().time() + wait
        return self._failures
