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
    """Only the reconciler sets the public attributes."""

    def __init__(self, members: Members, journal: Journal, options: Options) -> None:
        self._members = members
        self._journal = journal
        self._read_only = options.read_only
        self.started = self.ending = self.superseded = False
        self.keeps = options.sync
        self.follows = False
        self.candidacy: Candidacy | None = None
        self.pushing: frozenset[str] = frozenset()
        self._recognised = False
        self.doubtful = False
        """Every gateway's config has been read, and none is this fleet's."""

    def recognise(self) -> None:
        """Look at every gateway, which is too slow to do for each write to a large fleet."""
        ledger, members = self._journal.ledger, self._members
        running = [
            gateway
            for gateway in members
            if gateway.reachable and gateway.writable
            if not gateway.empty or (gateway.owned and gateway.owned.whole)
            if gateway.recognised or not gateway.writing.locked()
        ]
        self._recognised = (
            not (ledger.last_valid or ledger.pins)
            or any(g.recognised or g.database in ledger.half_written for g in running)
            or (members.settled and not running)
        )
        judged = (
            g.trouble or ((g.empty or g.content(ledger)) and g.is_current(ledger)) for g in running
        )
        self.doubtful = not self._recognised and members.settled and all(judged)

    @property
    def mode(self) -> Mode:
        if self._read_only:
            return "read-only"
        if self._members.managed:
            return "managed"
        if not (self.keeps and self.started) or self.ending or self.superseded:
            return "manual"
        if self.candidacy and not self.candidacy.leading:
            return "standby"
        return "auto-sync" if self.follows else "auto-refill"

    def state(self) -> FleetState:
        ledger = self._journal.ledger
        paused = (self._members.get(name) for name in ledger.gateway_pauses)
        return FleetState(
            now=time.time(),
            fleet=self._members.fleet,
            ledger=ledger,
            mode=self.mode,
            paused=tuple(gateway.state(ledger) for gateway in paused if gateway),
            recognised=self._recognised,
            pushing=self.pushing,
            superseded=self.superseded,
        )
