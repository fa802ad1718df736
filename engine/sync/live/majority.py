"""Puts on record what most gateways run, and that a controller has overwritten a revert."""

import time
from contextlib import suppress

from msgspec.structs import replace

from engine.errors import StoreError
from engine.history.journal import Journal
from engine.history.ledger import Ledger
from engine.sync.decide.desired import majority, revision_of
from engine.sync.decide.majority import give_way, note_majority, seen_again
from engine.sync.live.members import Members
from engine.sync.live.poller import Gateway
from engine.sync.live.recorder import Recorder

_REVERT_BEGINS_WITHIN = 30.0


class Majority:
    def __init__(self, members: Members, journal: Journal, recorder: Recorder) -> None:
        self._members = members
        self._journal = journal
        self._recorder = recorder

    async def note(self) -> None:
        """A failure of the store is shown by the journal, and the next call tries again."""
        before = self._journal.ledger
        with suppress(StoreError):
            await self._note_dbless()
            await self._note_databases()
        after = self._journal.ledger
        if before.pause and before.wanted and not (after.pause or after.wanted):
            text = f"the controller overwrote r{before.wanted}, so the fleet is no longer paused"
            await self._journal.log("resume", "done", text, revision=before.wanted)

    async def _note_dbless(self) -> None:
        journal, recorder = self._journal, self._recorder
        ledger, now, managed = journal.ledger, time.time(), self._members.managed
        voters = [
            gateway
            for gateway in self._members
            if gateway.reachable
            and gateway.writable
            and not (gateway.has_database or gateway.empty)
            and not ledger.gateway_pause(gateway.name, now)
        ]
        digest = self._vote(voters)
        # A reading from before the last push would make the old config look new.
        fresh = all((gateway.seen or 0) >= journal.moved_at for gateway in voters)
        if not digest or not fresh or ledger.intent:
            return
        booted = all(g.on_boot_file for g in voters if g.content(ledger) == digest)
        again = seen_again(ledger, digest, now, journal.who)

        def note(ledger: Ledger) -> None:
            note_majority(ledger, digest, again, managed=managed, booted=booted)

        trial = replace(ledger, revisions=list(ledger.revisions))
        note(trial)
        if trial != ledger:
            if again:
                again = await recorder.described(again, await journal.config(digest))
            await journal.update(note)
            added = journal.ledger.revisions[-1]
            if again and replace(added, number=0, landed=0) == again:
                await recorder.announce(added, [g for g in voters if g.content(ledger) == digest])
            await recorder.tidy()
        if all(gateway.content(journal.ledger) == digest for gateway in voters):
            recorder.gaps.close()

    def _vote(self, voters: list[Gateway]) -> str | None:
        ledger, gaps = self._journal.ledger, self._recorder.gaps
        if digest := majority([gateway.content(ledger) for gateway in voters]):
            return digest
        if not self._members.managed:
            return None
        # Each pod has its own hash for the controller's config, and the next change may come
        # before all are read. So pods that have just changed too do not vote against a new one.
        counted = [g for g in voters if g.content(ledger) or not gaps.has_changed(g)]
        digest = majority([gateway.content(ledger) for gateway in counted])
        revision = revision_of(ledger, digest)
        return digest if revision and not revision.landed else None

    async def _note_databases(self) -> None:
        ledger = self._journal.ledger
        pause = ledger.pause
        if not (self._members.managed and ledger.wanted and pause and pause.revert):
            return
        gateways = [g for g in self._members if g.reachable and g.writable]
        overwritten = [
            bool(g.owned and g.owned.generation == ledger.database_generation)
            and g.is_current(ledger)
            and not g.sync_status.has_desired
            for g in gateways
        ]
        # The pause comes first, and until the revert begins the database is not yet reverted.
        begun = ledger.database_written > pause.time
        begun = begun or time.time() - pause.time > _REVERT_BEGINS_WITHIN
        if overwritten and all(overwritten) and begun and not ledger.intent:
            await self._journal.update(lambda now: give_way(now) if now == ledger else None)
