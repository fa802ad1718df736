"""Keeps the ledger's note of auto-sync current, for restarts and for other operators."""

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from engine.config.diff import diff
from engine.config.kinds import kind_of
from engine.config.model import Config
from engine.errors import StoreError
from engine.history.journal import Journal
from engine.history.ledger import Following, Ledger
from engine.sync.decide.following import last_handled
from engine.sync.live.secrets import Secrets
from engine.sync.source.reading import Reading
from engine.sync.words import count
from engine.tasks import Tasks

_REST = 2.0
_NAMED_CHANGES = 3


class FollowingRecord:
    def __init__(self, journal: Journal, secrets: Secrets, source: str) -> None:
        self._journal = journal
        self._secrets = secrets
        self._source = source
        self._handled: tuple[str | None] | None = None
        self._noted: object = None

    @property
    def handled(self) -> str | None:
        """The digest of the source when it was last dealt with, also by an earlier process."""
        if self._handled:
            return self._handled[0]
        return last_handled(self._journal.ledger, self._source)

    def handle(self, digest: str | None) -> None:
        self._handled = (digest,)

    def tick(self, tasks: Tasks, *, waiting: Reading | None) -> None:
        """Writes only when its own state has changed, so two followers do not take turns."""
        ledger = self._journal.ledger
        state = (self.handled, waiting, ledger.generation if waiting else None)
        if state != self._noted or not ledger.following or ledger.following.stopped:
            tasks.start("following", self._note, state, waiting)

    async def close(self) -> None:
        def stop(ledger: Ledger) -> None:
            note = ledger.following
            if note and (note.source, note.who) == (self._source, self._journal.who):
                ledger.following = replace(note, handled=self.handled, stopped=True)

        if self._noted:
            with suppress(StoreError):
                await self._journal.update(stop)

    async def _note(self, state: object, waiting: Reading | None) -> None:
        try:
            change = await self._describe(waiting.whole) if waiting and waiting.whole else ""
            note = Following(self._source, self._journal.who, self.handled, change)
            await self._journal.update(lambda ledger: setattr(ledger, "following", note))
            self._noted = state
        except StoreError:
            await asyncio.sleep(_REST)

    async def _describe(self, config: Config) -> str:
        ledger = self._journal.ledger
        running = ledger.get(ledger.last_valid)
        digest = running.source_digest if running else None
        before = await self._journal.config(digest) if digest else Config()
        masker = self._secrets.masker(before, config, show=False)
        changes = await asyncio.to_thread(diff, before, config, masker)
        named = [
            f"{c.action} {kind_of(c.type).singular} {c.name}" for c in changes[:_NAMED_CHANGES]
        ]
        if more := len(changes) - len(named):
            named.append(f"and {count(more, 'more change')}")
        return ", ".join(named) or "no entity changes"
