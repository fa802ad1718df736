"""Which gateways a write is meant for, and which of those it must leave alone."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from engine.errors import BadInput
from engine.history.ledger import Ledger, Pause
from engine.sync.gateway import Gateway
from engine.sync.plan import Step
from engine.sync.roster import Roster
from engine.sync.words import paused_by, some


@dataclass(frozen=True)
class Scope:
    gateways: tuple[Gateway, ...]
    skipped: Mapping[str, str]
    narrowed: bool
    pauses: tuple[Pause, ...]
    """Of gateways that were asked for by name."""

    def with_skipped(self, steps: Mapping[str, Step]) -> tuple[Step, ...]:
        every = {**steps, **{name: Step(name, "skip", why) for name, why in self.skipped.items()}}
        return tuple(every[name] for name in sorted(every))

    def notes(self, *, trial: bool) -> tuple[str, ...]:
        if not trial:
            return ()
        names = some([gateway.name for gateway in self.gateways])
        return (f"This is a trial: {names} will be paused on it, and the fleet's revision stays.",)


def scope_of(roster: Roster, ledger: Ledger, names: Sequence[str]) -> Scope:
    chosen = list(dict.fromkeys(roster.named(name) for name in names))
    for gateway in chosen:
        if gateway.role == "data_plane":
            hint = "Write to its control plane."
            raise BadInput(f"{gateway.name} is a data plane, which takes no writes.", hint)
    gateways, skipped = [], {}
    for gateway in chosen or [gateway for gateway in roster if gateway.role != "data_plane"]:
        hold = held(roster, ledger, gateway)
        if not gateway.writable:
            skipped[gateway.name] = "it has no Admin API"
        elif hold and hold[0] not in chosen:
            whose = "" if hold[0] is gateway else f"it shares a database with {hold[0].name}, "
            skipped[gateway.name] = f"{whose}{paused_by(hold[1])} (kongtui resume {hold[0].name})"
        else:
            gateways.append(gateway)
    pauses = tuple(p for g in chosen if (p := ledger.gateway_pause(g.name, time.time())))
    return Scope(tuple(gateways), skipped, bool(chosen), pauses)


def held(roster: Roster, ledger: Ledger, gateway: Gateway) -> tuple[Gateway, Pause] | None:
    """The pause that a write to this gateway would break: its own, or a node's of its database."""
    now = time.time()
    if pause := ledger.gateway_pause(gateway.name, now):
        return gateway, pause
    for name in ledger.gateway_pauses if gateway.has_database else ():
        other, pause = roster.get(name), ledger.gateway_pause(name, now)
        if pause and other and gateway.shares_database(other):
            return other, pause
    return None
