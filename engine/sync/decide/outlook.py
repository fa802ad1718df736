"""What will page next: targets that gateways mark unhealthy, and certificates that end soon."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from engine.config.certificate import PEM_FIELDS, SOON, TYPES, certificate_in, time_left
from engine.config.edit import is_disabled
from engine.config.link import identity_key
from engine.config.lookup import reference_to
from engine.config.model import Config, Fields
from engine.config.patch import value_at
from engine.config.secrets import Masker
from engine.config.spelling import full_target, is_address
from engine.sync.views import (
    BAD_TARGET_STATES,
    Alert,
    CertificateView,
    Snapshot,
    TargetState,
    TargetView,
)
from engine.sync.words import count, some

_STATES: Mapping[str | None, TargetState] = {
    "HEALTHY": "healthy",
    "UNHEALTHY": "unhealthy",
    "DNS_ERROR": "dns-error",
    "HEALTHCHECKS_OFF": "unchecked",
}
# Kong checks an upstream if any of these is not 0.
_CHECKS = (
    ("active", "healthy", "interval"),
    ("active", "unhealthy", "interval"),
    ("passive", "unhealthy", "tcp_failures"),
    ("passive", "unhealthy", "timeouts"),
    ("passive", "unhealthy", "http_failures"),
)
_TROUBLE = frozenset((*BAD_TARGET_STATES, "drained"))
_PROBLEMS: Mapping[TargetState, str] = {
    "unhealthy": "is unhealthy",
    "dns-error": "cannot be resolved",
    "degraded": "has unhealthy addresses",
}


@dataclass(frozen=True)
class Upstream:
    weights: Mapping[str, int]
    """Of each target."""
    can_fail: bool
    """Without health checks and host names, Kong never marks a target, so nobody need ask."""
    in_use: bool


@dataclass(frozen=True, eq=False)
class Inventory:
    """The upstreams and certificates of one config."""

    upstreams: Mapping[str, Upstream]
    certificates: tuple[CertificateView, ...]


def inventory_of(config: Config, masker: Masker) -> Inventory:
    weights: dict[str, dict[str, int]] = defaultdict(dict)
    for target in config.of("targets").values():
        fields = target.fields
        weights[str(fields.get("upstream"))][str(fields.get("target"))] = fields.get("weight", 100)
    hosts = {
        str(e.fields.get("host")) for e in config.of("services").values() if not is_disabled(e)
    }
    upstreams = {
        name: Upstream(
            weights[name],
            _is_checked(e.fields) or not all(map(is_address, weights[name])),
            name in hosts,
        )
        for name, e in config.of("upstreams").items()
    }
    return Inventory(upstreams, tuple(_certificates(config, masker)))


def _is_checked(upstream: Fields) -> bool:
    values = (value_at(upstream, ("healthchecks", *path)) for path in _CHECKS)
    return any(isinstance(value, int | float) and value for value in values)


def _certificates(config: Config, masker: Masker) -> Iterator[CertificateView]:
    users: dict[str, list[str]] = defaultdict(list)
    for entity_type in ("snis", "services", "upstreams"):
        for entity in config.of(entity_type).values():
            fields = entity.fields
            used = [fields.get("certificate"), fields.get("client_certificate")]
            for key in filter(None, [*used, *(fields.get("ca_certificates") or ())]):
                users[str(key)].append(masker.text(config.label(entity)))
    for entity in (entity for name in TYPES for entity in config.of(name).values()):
        for field in (field for field in PEM_FIELDS if entity.fields.get(field)):
            found = certificate_in(entity.fields[field])
            yield CertificateView(
                type=entity.type,
                id=entity.id,
                reference=reference_to(entity),
                names=found.names if found else (),
                issuer=found.issuer if found else None,
                ends=found.ends if found else None,
                fingerprint=found.digest if found else None,
                used_by=tuple(users[entity.key] or users[entity.id]),
                gateways=(),
            )


def certificate_views(inventories: Mapping[str, Inventory]) -> tuple[CertificateView, ...]:
    """The first to end comes first. Databases give one certificate different ids."""
    groups: dict[Inventory, list[str]] = defaultdict(list)
    for name, inventory in inventories.items():
        groups[inventory].append(name)
    found: dict[object, CertificateView] = {}
    for inventory, names in groups.items():
        for view in inventory.certificates:
            same = found.get(key := (view.type, view.fingerprint or view.id), view)
            found[key] = replace(
                same,
                gateways=tuple(sorted({*same.gateways, *names})),
                used_by=tuple(sorted({*same.used_by, *view.used_by})),
            )
    return tuple(sorted(found.values(), key=lambda c: (c.ends is None, c.ends, c.names, c.id)))


def state_of(target: str, health: str | None, unhealthy_addresses: int) -> TargetState:
    state = _STATES.get(health, "unknown")
    if state == "dns-error" and is_address(target):
        return "unknown"  # Kong says so of any target that its balancer does not have yet.
    return "degraded" if state == "healthy" and unhealthy_addresses else state


def target_views(
    inventories: Mapping[str, Inventory],
    states: Mapping[tuple[str, str], Mapping[str, TargetState]],
    masker: Masker,
) -> tuple[TargetView, ...]:
    """Worst first. `states` has what each gateway lately said of each upstream's targets."""
    groups: dict[Inventory, list[str]] = defaultdict(list)
    for name in sorted(inventories):
        groups[inventories[name]].append(name)
    found: dict[tuple[str, str], dict[TargetState, list[str]]] = defaultdict(dict)
    weights: dict[tuple[str, str], int] = {}
    in_use = {
        name for group in groups for name, upstream in group.upstreams.items() if upstream.in_use
    }
    for inventory, names in groups.items():
        for name, upstream in inventory.upstreams.items():
            for target, weight in upstream.weights.items():
                weights[name, target] = max(weight, weights.get((name, target), 0))
                by_state = found[name, target]
                if not weight or not upstream.can_fail:
                    by_state.setdefault("unchecked" if weight else "drained", []).extend(names)
                    continue
                for gateway in names:
                    state = states.get((gateway, name), {}).get(full_target(target), "unknown")
                    by_state.setdefault(state, []).append(gateway)
    views = [
        TargetView(
            upstream=masker.text(upstream),
            target=masker.text(target),
            reference="targets/"
            + identity_key("targets", {"upstream": upstream, "target": target}),
            weight=weights[upstream, target],
            in_use=upstream in in_use,
            states={state: tuple(sorted(names)) for state, names in by_state.items()},
        )
        for (upstream, target), by_state in found.items()
    ]
    return tuple(
        sorted(views, key=lambda v: (-v.on(*BAD_TARGET_STATES) / v.total, v.upstream, v.target))
    )


def outlook_alerts(snapshot: Snapshot) -> Iterator[Alert]:
    yield from _target_alerts(snapshot.targets)
    yield from _certificate_alerts(snapshot.certificates, snapshot.time)


def _target_alerts(targets: Sequence[TargetView]) -> Iterator[Alert]:
    lost: tuple[TargetState, ...] = ("unhealthy", "dns-error", "drained")
    troubled = [view for view in targets if not _TROUBLE.isdisjoint(view.states)]
    if not troubled:
        return
    suspects = {view.upstream for view in troubled if view.in_use}
    having: dict[str, set[str]] = defaultdict(set)
    serving: dict[str, set[str]] = defaultdict(set)
    for view in (view for view in targets if view.upstream in suspects):
        for state, names in view.states.items():
            having[view.upstream].update(names)
            serving[view.upstream].update(() if state in lost else names)
    down = {name: gone for name in sorted(suspects) if (gone := having[name] - serving[name])}
    if down:
        name = next(iter(down))
        where = _share(sorted(down[name]), len(having[name]))
        more = f". So do {count(len(down) - 1, 'other upstream')}" if len(down) > 1 else ""
        yield Alert("error", f"Upstream {name} has no target to send to {where}{more}", "targets")
    if bad := [
        view for view in troubled if view.on(*BAD_TARGET_STATES) and view.upstream not in down
    ]:
        first = bad[0]
        state = next(state for state in BAD_TARGET_STATES if state in first.states)
        where = _share(first.states[state], first.total)
        more = f", and {count(len(bad) - 1, 'more target')}" if len(bad) > 1 else ""
        text = f"Target {first.target} of {first.upstream} {_PROBLEMS[state]} {where}{more}"
        yield Alert("warning", text, "targets")


def _share(names: Sequence[str], total: int) -> str:
    if len(names) == total:
        return f"on {some(names)}" if total == 1 else f"on all {total:,} gateways"
    return f"on {len(names):,} of {total:,} gateways"


def ending(certificates: Sequence[CertificateView], now: float) -> list[CertificateView]:
    return [view for view in certificates if view.ends is not None and view.ends < now + SOON]


def _certificate_alerts(certificates: Sequence[CertificateView], now: float) -> Iterator[Alert]:
    soon = ending(certificates, now)
    for expired in (True, False):
        if found := [view for view in soon if ((view.ends or 0) < now) == expired]:
            first = found[0]
            kind = "CA certificate" if first.is_ca else "Certificate"
            text = (
                f"{kind} {first.title}, issued by {first.issuer}: {time_left(first.ends or 0, now)}"
            )
            more = f", and {len(found) - 1} more" if len(found) > 1 else ""
            yield Alert("error" if expired else "warning", text + more, "certificates")
