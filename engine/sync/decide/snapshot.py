"""The fleet at one moment, as it is shown."""

from collections import Counter
from collections.abc import Mapping, Sequence

from engine.config.finding import Finding, errors, merged, worst_first
from engine.history.held import held_finding
from engine.history.ledger import Ledger
from engine.sync.decide import desired
from engine.sync.decide.state import FleetState, LiveState, SourceState
from engine.sync.decide.status import sync_states
from engine.sync.views import GatewayView, RolloutView, Sync, TrafficState
from engine.sync.words import cause

_HEALTH_ORDER = ("unreachable", "unauthorized", "not-ready", "degraded", "healthy")
_SYNC_ORDER = ("empty", "drifted", "unknown", "pending", "fallback", "in-sync")
_TIED = (
    "the gateways differ, and history does not say which one changed",
    "Compare two with `kongtui diff A B`. The controller's next change overwrites both.",
)
_SYNC_PROBLEMS: dict[Sync, tuple[str, str]] = {
    "empty": ("it has no config, so it answers 404", "A push fills it."),
    "drifted": ("someone changed its config", "A diff shows how, and a push repairs it."),
    "pending": ("it is not on the wanted revision", "A push brings it up to date."),
    "fallback": ("it is on a valid revision, as the newest is bad", "Fix the source, or revert."),
    "unknown": ("what it runs is not known yet", ""),
}


def findings_of(
    checked: Sequence[Finding],
    gateways: Sequence[LiveState],
    ledger: Ledger,
    source: SourceState | None,
    rollout: RolloutView | None,
    *,
    abandoned: bool,
) -> tuple[Finding, ...]:
    """The standing check's, and what only gateways and history can tell."""
    found = list(checked)
    named = {name for finding in errors(found) for name in finding.gateways}
    found += merged([f for g in gateways if g.name not in named for f in g.sync_status.conflict])
    wanted = ledger.get(ledger.wanted)
    if wanted and wanted.outcome == "rejected" and not errors(found):
        refused = errors(rollout.findings) if rollout and rollout.revision == wanted.number else []
        if not source or (source.digest and source.digest == wanted.source_digest):
            message = f"r{wanted.number} was rejected: {wanted.problem}"
            found += refused or [Finding("error", "rejected", message, "Fix it, or revert.")]
    if ledger.intent and abandoned:
        message = f"the rollout of r{ledger.intent.revision} by {ledger.intent.who} did not finish"
        hint = "Push again to finish it, or revert to undo it."
        found.append(Finding("warning", "unfinished-rollout", message, hint))
    return worst_first([*found, *map(held_finding, ledger.held)])


def gateway_views(
    gateways: Sequence[LiveState],
    fleet: FleetState,
    findings: Sequence[Finding],
    interval: float,
    traffic: Mapping[str, TrafficState],
) -> tuple[GatewayView, ...]:
    ledger, now = fleet.ledger, fleet.now
    states = sync_states(gateways, ledger, managed=fleet.managed)
    counts = Counter(
        (name, f.severity) for f in findings if f.severity != "note" for name in f.gateways
    )
    numbers = {
        key: revision.number if (revision := desired.revision_of(ledger, *key)) else None
        for key in {(gateway.content, gateway.database) for gateway in gateways}
    }
    profiles = _profile_names(gateways)
    late = 2 * interval + 1
    tied = fleet.managed and all(g.content for g in gateways if g.hash and not g.empty)
    views = []
    for gateway in gateways:
        build, content, sync = gateway.build, gateway.content, states[gateway.name]
        problem, hint = _problem(gateway, sync, ledger, now)
        if sync == "unknown" and tied and content and gateway.health == "healthy":
            problem, hint = _TIED
        polled_here = gateway.seen is not None and gateway.has_status
        views.append(
            GatewayView(
                name=gateway.name,
                version=gateway.version,
                edition=build.edition if build else None,
                dbmode=gateway.dbmode,
                role=gateway.role,
                router_flavor=build.router_flavor if build else None,
                profile=profiles[gateway.name],
                config_hash=gateway.hash,
                hash_computed=gateway.has_database,
                others=gateway.others,
                content=content or gateway.hash if gateway.empty else content,
                revision=numbers[content, gateway.database],
                health=gateway.health,
                sync=sync,
                pause=ledger.gateway_pause(gateway.name, now),
                problem=problem,
                hint=hint,
                since=gateway.since,
                seen=gateway.seen,
                stale=polled_here and (bool(gateway.failure) or now - (gateway.seen or 0) > late),
                waiting=not gateway.polled,
                loading=gateway.loading,
                writable=gateway.writable,
                errors=counts[gateway.name, "error"],
                warnings=counts[gateway.name, "warning"],
                samples=gateway.samples,
                pod=gateway.pod,
                sync_status=gateway.listing.sync_status if gateway.listing else None,
                pushes=gateway.pushes,
                fallbacks=gateway.fallbacks,
                traffic=traffic.get(gateway.name),
            )
        )
    return tuple(sorted(views, key=_rank))


def _rank(view: GatewayView) -> tuple[object, ...]:
    health, sync = _HEALTH_ORDER.index(view.health), _SYNC_ORDER.index(view.sync)
    return health, sync, -view.errors, not view.pause, view.name


def _profile_names(gateways: Sequence[LiveState]) -> dict[str, str | None]:
    """Builds of one version and dbmode that differ otherwise are told apart by a number."""
    names: dict[object, str] = {}
    taken: Counter[str] = Counter()
    found: dict[str, str | None] = {}
    for gateway in gateways:
        if build := gateway.build:
            if not (name := names.get(build)):
                taken[build.label] += 1
                number = taken[build.label]
                name = names[build] = build.label + (f" #{number}" if number > 1 else "")
            found[gateway.name] = name
        else:
            found[gateway.name] = f"{gateway.version} data plane" if gateway.listing else None
    return found


def _problem(gateway: LiveState, sync: Sync, ledger: Ledger, now: float) -> tuple[str, str]:
    health, listing = gateway.health, gateway.listing
    if not gateway.polled:
        return "it has not answered yet", ""
    if health != "healthy" and gateway.failure:
        return gateway.failure
    if health in ("unreachable", "degraded") and listing:
        return "its control plane has not heard from it lately", "Check its cluster connection."
    if health == "unreachable":
        return "it has neither an Admin API nor a Status API", "Set status_listen."
    if health == "degraded":
        if not gateway.database_reachable:
            return "it cannot reach its database", "It serves from its cache. Check PostgreSQL."
        return "its polls fail now and then", "Check its load and the network path."
    if gateway.trouble and sync != "in-sync":
        return gateway.trouble, ""
    if listing and listing.sync_status != "normal":
        return f"its control plane says {listing.sync_status}", "Align its version and plugins."
    if gateway.sync_status.conflict and sync != "in-sync":
        conflict = gateway.sync_status.conflict
        first = desired.desired_revisions(ledger, gateway.database)[:1]
        what = f"r{first[0].number}" if first else "its revision"
        return f"it cannot take {what}: {cause(conflict)}", conflict[0].hint
    if sync == "pending" and (intent := ledger.intent):
        return f"it is in the rollout of r{intent.revision}, which has not landed", ""
    if sync == "in-sync":
        return ("", "") if health == "healthy" else ("its pod is not ready", "Describe the pod.")
    if ledger.gateway_pause(gateway.name, now):
        return f"{_SYNC_PROBLEMS[sync][0]}, and is paused", f"Run `kongtui resume {gateway.name}`."
    if listing and sync == "unknown":
        return "it has not reported since the last write", "It does within 30 s, if it is up."
    if gateway.has_database and sync == "empty":
        return "its database has nothing that kongtui owns", "A push of a source fills it."
    if not gateway.writable:
        source = "its control plane" if gateway.role == "data_plane" else "whatever started it"
        return _SYNC_PROBLEMS[sync][0], f"kongtui cannot write to it; it gets config from {source}."
    return _SYNC_PROBLEMS[sync]
