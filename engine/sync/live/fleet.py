"""The fleet as a whole, and the mode in which this process works on it."""

import time
from typing import Protocol

from engine.history.journal import Journal
from engine.options import Options
from engine.sync.decide.state import FleetState
from engine.sync.live.members import Members
from engine.sync.views import Mode


class Candidacy(Protocol):
    @property
    def leading(self) -> bool: ...


class LiveFleet:
    """Only the reconciler sets these attributes."""

    def __init__(self, members: Members, journal: Journal, options: Options) -> None:
        self._members = members
        self._journal = journal
        self._read_only = options.read_only
        self.started = self.ending = self.superseded = False
        self.keeps = options.sync
        self.follows = False
        self.candidacy: Candidacy | None = None
        self.pushing: frozenset[str] = frozenset()

    @property
    def mode(self) -> Mode:
        if self._read_only:
            return "read-only"
        if self._members.managed:
            return "managed"
        if not (self.keeps and self.started) or self.ending or self.superseded:
            return "watching"
        if self.candidacy and not self.candidacy.leading:
            return "standby"
        return "following" if self.follows else "keeping"

    def state(self) -> FleetState:
        ledger = self._journal.ledger
        paused = (self._members.get(name) for name in ledger.gateway_pauses)
        return FleetState(
            now=time.time(),
            fleet=self._members.fleet,
            ledger=ledger,
            mode=self.mode,
            paused=tuple(gateway.state(ledger) for gateway in paused if gateway),
            pushing=self.pushing,
            superseded=self.superseded,
        )
