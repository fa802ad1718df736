"""The last look before every write, so that a pause stops a rollout wherever it is made."""

from collections.abc import Callable

from engine.errors import Refused
from engine.history.ledger import Ledger, Pause
from engine.history.store import Held
from engine.sync.gateway import Gateway
from engine.sync.journal import Journal
from engine.sync.roster import Roster
from engine.sync.scope import held
from engine.sync.words import paused_by
from engine.sync.writer import Gate

_ENTITY_WRITE_AGE = 0.1
"""A database takes hundreds of writes a second, too many to read the ledger for each."""


class Stopped(Refused):
    """The whole rollout must stop, not only this gateway's part."""


def gate_for(
    gateway: Gateway,
    roster: Roster,
    journal: Journal,
    lock: Held,
    *,
    reason_to_stop: Callable[[Ledger], str | None],
    own_pause: Pause | None = None,
) -> Gate:
    async def gate() -> None:
        ledger = await journal.refresh(_ENTITY_WRITE_AGE if gateway.has_database else 0)
        try:
            lock.check()
        except Refused as lost:
            raise Stopped(lost.message, lost.hint) from None
        if reason := reason_to_stop(ledger):
            raise Stopped(reason)
        if (hold := held(roster, ledger, gateway)) and hold[1] != own_pause:
            raise Refused(paused_by(hold[1]))

    return gate
