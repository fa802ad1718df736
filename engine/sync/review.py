"""The standing check: of the source or, with none, of what the fleet runs."""

import time
from collections.abc import Iterable

from engine.config.finding import Finding
from engine.errors import KongtuiError
from engine.history.ledger import Revision
from engine.sync import decide
from engine.sync.parts import Parts
from engine.sync.plan import Cargo
from engine.sync.source import Reading


class Review:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._stamp: object = None
        self._about: Reading | Revision | None = None
        self.findings: tuple[Finding, ...] = ()
        self.subject: str | None = None

    def tick(self) -> None:
        if self._parts.roster.settled and self._stamp != self._current_stamp():
            self._parts.tasks.start("review", self.run)

    def forget_outdated(self) -> None:
        """A source that has changed is checked again only when no rollout is under way."""
        if isinstance(self._about, Reading) and self._about is not self._subject():
            self.findings, self._about, self.subject = (), None, None

    def borrow(self, reading: Reading, name: str, findings: Iterable[Finding]) -> None:
        """A push's own check stands in until then."""
        if self._about is not reading:
            self.findings, self._about, self.subject = tuple(findings), reading, name

    def _subject(self) -> Reading | Revision | None:
        parts, ledger = self._parts, self._parts.journal.ledger
        if parts.tracker:
            return parts.tracker.reading
        wanted = None if parts.roster.managed else ledger.get(ledger.wanted)
        if wanted and wanted.digest:
            return wanted
        running = [digest for g in parts.roster if (digest := parts.recorder.content(g))]
        revision = decide.revision_of(ledger, decide.most(running) or next(iter(running), None))
        return revision or ledger.get(ledger.last_valid)

    def _current_stamp(self) -> object:
        subject = self._subject()
        gateways = [
            (g.name, g.reachable and g.starts, g.listing and g.listing.version)
            for g in self._parts.roster
        ]
        # Certificates expire, so a day is a change too.
        return subject, gateways, time.time() // 86400

    async def run(self, *, validate: bool = True) -> tuple[Finding, ...]:
        parts, subject, stamp = self._parts, self._subject(), self._current_stamp()
        try:
            if isinstance(subject, Revision):
                config = await parts.journal.config_of(subject)
                gateways = [g for g in parts.roster if subject.fits(g.database)]
                self.findings = (await parts.judge.check(config, gateways)).findings
                self.subject = f"r{subject.number}"
            elif subject and parts.tracker:
                self.findings = await self._of_source(subject, validate)
                self.subject = parts.tracker.name
        except KongtuiError as error:
            self.findings = (Finding("note", "not-checked", error.message, error.hint),)
        self._stamp, self._about = stamp, subject
        return self.findings

    async def _of_source(self, reading: Reading, validate: bool) -> tuple[Finding, ...]:
        parts, config = self._parts, reading.config
        if config is None:
            return reading.findings
        cargo = Cargo(parts.journal.draft(config, ""), config)
        cargoes = {gateway: cargo for gateway in parts.roster if gateway.writable}
        layout = await parts.surveyor.lay_out(
            cargoes, validate=validate and reading.whole is not None
        )
        return reading.findings_with(layout.findings)
