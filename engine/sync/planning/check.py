"""The standing check: of the source or, with none, of what the fleet runs."""

import time
from collections.abc import Iterable

from engine.config.finding import Finding
from engine.errors import KongtuiError
from engine.history.journal import Journal
from engine.history.ledger import Revision
from engine.sync.decide.desired import most, revision_of
from engine.sync.decide.overrides import by_edit, in_force
from engine.sync.live.checker import Checker
from engine.sync.live.members import Members
from engine.sync.plan import Desired
from engine.sync.planning.overrides import Overlay
from engine.sync.planning.steps import StepPlanner
from engine.sync.source.latest import LatestSource
from engine.sync.source.reading import Reading


class StandingCheck:
    def __init__(
        self,
        members: Members,
        journal: Journal,
        checker: Checker,
        steps: StepPlanner,
        overlay: Overlay,
        source: LatestSource | None,
    ) -> None:
        self._members = members
        self._journal = journal
        self._checker = checker
        self._steps = steps
        self._overlay = overlay
        self._source = source
        self._stamp: object = None
        self._about: Reading | Revision | None = None
        self.findings: tuple[Finding, ...] = ()
        self.subject: str | None = None

    @property
    def due(self) -> bool:
        return self._members.settled and self._stamp != self._current_stamp()

    def forget_outdated(self) -> None:
        """A source that has changed is checked again only when no rollout is under way."""
        if isinstance(self._about, Reading) and self._about is not self._subject():
            self.findings, self._about, self.subject = (), None, None

    def borrow(self, reading: Reading, findings: Iterable[Finding]) -> None:
        """A push's own check stands in until then."""
        if self._source and self._about is not reading:
            self.findings, self._about, self.subject = tuple(findings), reading, self._source.name

    def _subject(self) -> Reading | Revision | None:
        ledger = self._journal.ledger
        if self._source:
            return self._source.reading
        wanted = None if self._members.managed else ledger.get(ledger.wanted)
        if wanted and wanted.digest:
            return wanted
        running = [digest for g in self._members if (digest := g.content(self._journal.ledger))]
        revision = revision_of(ledger, most(running) or next(iter(running), None))
        return revision or ledger.get(ledger.last_valid)

    def _current_stamp(self) -> object:
        subject = self._subject()
        gateways = [
            (g.name, g.reachable and g.starts, g.listing and g.listing.version)
            for g in self._members
        ]
        # Certificates expire, so a day is a change too.
        return (
            subject,
            gateways,
            list(by_edit(in_force(self._journal.ledger))),
            time.time() // 86400,
        )

    async def run(self, *, validate: bool = True) -> tuple[Finding, ...]:
        subject, stamp = self._subject(), self._current_stamp()
        try:
            if isinstance(subject, Revision):
                config = await self._journal.config_of(subject)
                gateways = [g for g in self._members if subject.fits(g.database)]
                self.findings = (await self._checker.check(config, gateways)).findings
                self.subject = f"r{subject.number}"
            elif subject and self._source:
                self.findings = await self._of_source(subject, validate)
                self.subject = self._source.name
        except KongtuiError as error:
            self.findings = (Finding("note", "not-checked", error.message, error.hint),)
        self._stamp, self._about = stamp, subject
        return self.findings

    async def _of_source(self, reading: Reading, validate: bool) -> tuple[Finding, ...]:
        reading, _ = await self._overlay.over_source(reading)
        config = reading.config
        if config is None:
            return reading.findings
        desired = Desired(self._journal.draft(config, ""), config)
        configs = {gateway: desired for gateway in self._members if gateway.writable}
        layout = await self._steps.lay_out(configs, validate=validate and reading.whole is not None)
        return reading.findings_with(layout.findings)
