"""Which gateways a write is meant for, and which of those it must leave alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from engine.errors import BadInput
from engine.history.ledger import Pause
from engine.sync.decide.admission import pause_on
from engine.sync.decide.state import FleetState
from engine.sync.live.members import Members
from engine.sync.live.poller import Gateway
from engine.sync.plan import Step
from engine.sync.words import paused_by, some


@dataclass(frozen=True)
class Scope:
    gateways: tuple[Gateway, ...]
    skipped: Mapping[str, str]
    narrowed: bool
    pauses: tuple[Pause, ...]
    """Of gateways that were asked for by name."""
    generation: int

    def with_skipped(self, steps: Mapping[str, Step]) -> tuple[Step, ...]:
        every = {**steps, **{name: Step(name, "skip", why) for name, why in self.skipped.items()}}
        return tuple(every[name] for name in sorted(every))

    def notes(self, *, trial: bool) -> tuple[str, ...]:
        if not trial:
            return ()
        names = some([gateway.name for gateway in self.gateways])
        return (f"This is a trial: {names} will be paused on it, and the fleet's revision stays.",)


def scope_of(members: Members, fleet: FleetState, names: Sequence[str]) -> Scope:
    chosen = list(dict.fromkeys(members.named(name) for name in names))
    for gateway in chosen:
        if gateway.role == "data_plane":
            hint = "Write to its control plane."
            raise BadInput(f"{gateway.name} is a data plane, which takes no writes.", hint)
    gateways, skipped, ledger = [], {}, fleet.ledger
    for gateway in chosen or [gateway for gateway in members if gateway.role != "data_plane"]:
        hold = pause_on(gateway.state(ledger), fleet)
        if not gateway.writable:
            skipped[gateway.name] = "it has no Admin API"
        elif (stalled := gateway.stalled(ledger)) and not chosen:
            skipped[gateway.name] = f"its config could not be read: {stalled.message}"
        elif hold and members.get(hold[0]) not in chosen:
            whose = "" if hold[0] == gateway.name else f"it shares a database with {hold[0]}, "
            skipped[gateway.name] = f"{whose}{paused_by(hold[1])} (kongtui resume {hold[0]})"
        else:
            gateways.append(gateway)
    pauses = tuple(p for g in chosen if (p := ledger.gateway_pause(g.name, fleet.now)))
    return Scope(tuple(gateways), skipped, bool(chosen), pauses, ledger.generation)
