"""Where a fleet's history is kept: in the state folder, or in the cluster."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from engine.fleet import Fleet
from engine.history.local import LocalStore
from engine.history.overlay import Overlay
from engine.history.store import Store, carry
from engine.options import Options

if TYPE_CHECKING:
    from engine.cluster.cluster import Cluster

_UNSEEN_STATE = (
    "You may not read Secrets here, so this uses local history. If a team shares one for this "
    "fleet, you do not see its pauses, and yours stop nobody."
)


@dataclass(frozen=True)
class Place:
    store: Store
    shared: bool = False
    caution: str | None = None
    """Why this may be the wrong place."""
    moved: Callable[[], Awaitable[bool]] | None = None
    """Whether the fleet's history is somewhere else by now."""


async def find_history(options: Options, fleet: Fleet, cluster: "Cluster | None") -> Place:
    name = fleet.history_name
    local = LocalStore(options.state_dir, (name or fleet.id) + fleet.state_suffix)
    if not cluster or options.state == "local":
        return Place(local)

    async def appeared() -> bool:
        return bool(await cluster.has_state(fleet) or await cluster.inherits_state(fleet))

    async def taken() -> bool:
        return not await cluster.inherits_state(fleet)

    found, moved, caution = await cluster.has_state(fleet), None, None
    if found is False and await cluster.inherits_state(fleet):
        found, moved = True, taken
    elif name and not found and await cluster.has_state(replace(fleet, history_name=None)):
        caution = (
            f"--fleet {name} starts a history of its own. The cluster has another one for these "
            "gateways, and its pauses do not hold here. Leave out --fleet to use that one."
        )
    if not found and (options.state == "auto" or options.read_only):
        caution = _UNSEEN_STATE if found is None else caution
        return Place(local, caution=caution, moved=appeared if options.state == "auto" else None)
    shared = cluster.store(fleet, inherited=moved is not None)
    if not found:
        await cluster.start_state(fleet)
        await carry(local, shared)
    await local.close()
    return Place(Overlay(shared) if options.read_only else shared, True, caution, moved)
