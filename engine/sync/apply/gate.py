"""Asks for admission with fresh facts, so that a pause stops a rollout wherever it is made."""

from dataclasses import replace

from engine.history.journal import Journal
from engine.sync.decide.admission import Stage, Write, admit
from engine.sync.live.fleet import LiveFleet
from engine.sync.live.poller import Gateway

_ENTITY_WRITE_AGE = 0.1
"""A database takes hundreds of writes a second, too many to read the ledger for each."""


class Gate:
    """One for each rollout. Every method raises `Refused` if the write must not go on."""

    def __init__(self, journal: Journal, fleet: LiveFleet, write: Write) -> None:
        self._journal = journal
        self._fleet = fleet
        self.write = write

    @property
    def lock_lost(self) -> bool:
        return self._journal.lock.lost() is not None

    async def before_write(self, gateway: Gateway, stage: Stage) -> None:
        ledger = await self._journal.refresh(_ENTITY_WRITE_AGE if gateway.has_database else 0)
        self._admit(replace(self.write, stage=stage, gateway=gateway.state(ledger)))

    def before_restore(self, gateway: Gateway) -> None:
        """A database sync that was stopped undoes its own writes, also if history is unreadable."""
        state = gateway.state(self._journal.ledger)
        self._admit(replace(self.write, stage="restore", gateway=state))

    async def between_writes(self, max_age: float) -> None:
        await self._journal.refresh(max_age)
        self._admit(replace(self.write, stage="send"))

    def _admit(self, write: Write) -> None:
        write = replace(write, lock_lost=self._journal.lock.lost())
        if refusal := admit(write, self._fleet.state()):
            raise refusal
