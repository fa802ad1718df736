"""Which options a fleet gets. A source and the ways to write it belong to one fleet."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from engine.errors import BadInput, Refused
from engine.fleet import Fleet
from engine.kong.urls import url_targets
from engine.options import KnownFleet, Options, RolloutOptions
from engine.sync.words import some


def picks(name: str | None, fleet: Fleet) -> bool:
    """`--fleet` takes NAMESPACE/WORKLOAD, or only the workload."""
    return name in (fleet.name, fleet.name.partition("/")[2])


def entries_of(options: Options, fleet: Fleet, fleets: Sequence[Fleet]) -> list[KnownFleet]:
    """The entries of the settings file that have gateways of this fleet."""
    return [known for known in options.known if _gateways_of(known, fleet, fleets)]


def to_read(options: Options) -> Options:
    """For a look at a fleet, with nothing that could write to it."""
    return replace(options, read_only=True, sources=(), sync=False, self_heal=False)


def for_own_fleet(options: Options, fleet: Fleet, fleets: Sequence[Fleet]) -> Options:
    """For the fleet that the options were given for. Raises `Refused` if it is another's."""
    owners = entries_of(options, fleet, fleets)
    picked = fleet.context and picks(options.fleet, fleet)
    asked = options.name or (None if picked else options.fleet)
    if not asked:
        read_only = options.read_only or _all_read_only(owners)
        name = owners[0].name if len(owners) == 1 else None
        return replace(options, name=name, read_only=read_only)
    own = next((known for known in options.known if known.name == asked), None)
    own_gateways = _gateways_of(own, fleet, None) if own else ()
    for owner in owners:
        if foreign := [g for g in _gateways_of(owner, fleet, fleets) if g not in own_gateways]:
            raise Refused(
                f"The settings give {some(foreign)} to the fleet {owner.name}, not to {asked}.",
                "Look for a flag or a KONGTUI_* variable that picks other gateways. "
                f"If you mean these, give --fleet {owner.name}.",
            )
    return options


def for_other_fleet(options: Options, fleet: Fleet, fleets: Sequence[Fleet]) -> Options:
    """For a fleet that was chosen later. It is watched, with its own settings if it has any."""
    entries = entries_of(options, fleet, fleets)
    read_only = options.read_only or _all_read_only(entries)
    if len(entries) == 1:
        return replace(entries[0].options(), read_only=read_only, sync=False, self_heal=False)
    return replace(unbound(options), read_only=read_only)


def unbound(options: Options) -> Options:
    """Without what was given for one fleet: its name, its source and the ways to write it."""
    return replace(
        options,
        name=None,
        fleet=None,
        sources=(),
        sync=False,
        self_heal=False,
        rollout=RolloutOptions(),
    )


def _all_read_only(entries: Sequence[KnownFleet]) -> bool:
    return bool(entries) and all(known.read_only for known in entries)


def _gateways_of(known: KnownFleet, fleet: Fleet, fleets: Sequence[Fleet] | None) -> list[str]:
    """What the entry has of this fleet: some addresses, or the whole workload.

    With `fleets`, the entry must pick this fleet from them. With None, it only must not exclude it.
    """
    if fleets is not None and known.workspace != fleet.workspace:
        return []
    if not fleet.context:
        with suppress(BadInput):  # That entry's error is reported when it is used.
            addresses = {target.name for target in url_targets(known.urls)}
            return [target.name for target in fleet.targets if target.name in addresses]
        return []
    if known.urls or not (known.context or known.namespace or known.workload or known.by_selector):
        return []

    def fits(one: Fleet) -> bool:
        place = known.context in (None, one.context) and known.namespace in (None, one.namespace)
        return place and (known.workload is None or picks(known.workload, one))

    alone = fleets is None or (not known.by_selector and sum(map(fits, fleets)) == 1)
    return [fleet.name] if fits(fleet) and alone else []
