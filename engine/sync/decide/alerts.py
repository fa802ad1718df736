"""The banner: what is wrong with the fleet, worst first, and which action helps."""

from collections.abc import Iterator
from dataclasses import dataclass

from engine.config.finding import errors
from engine.history.ledger import Ledger
from engine.sync.decide.admission import UNRECOGNISED
from engine.sync.decide.controller import controller_alerts
from engine.sync.decide.held import held_alerts
from engine.sync.decide.outlook import ending, outlook_alerts
from engine.sync.decide.overrides import bad_source, override_alerts
from engine.sync.decide.state import FleetState, SourceState
from engine.sync.decide.traffic import traffic_alerts
from engine.sync.views import Alert, GatewayView, Remedy, Snapshot
from engine.sync.words import cause, count, paused_by, some, span

_LEVELS = ("error", "warning", "info")


@dataclass(frozen=True, kw_only=True)
class Activity:
    """What this process is doing, and what stands in its way."""

    source: SourceState | None
    rolling: bool
    abandoned: bool
    """The rollout on record has no process behind it."""
    doubtful: bool
    store_problem: str | None
    internal_error: str | None
    has_client_cert: bool


def alerts_of(snapshot: Snapshot, fleet: FleetState, activity: Activity) -> tuple[Alert, ...]:
    doubtful = activity.doubtful and snapshot.mode in ("auto-refill", "auto-sync")
    found = [
        *([Alert("error", snapshot.write_refusal or "")] if fleet.superseded else ()),
        *_own_troubles(snapshot, fleet.ledger, activity),
        *_config(snapshot, fleet.ledger, activity.source),
        *held_alerts(snapshot),
        *_gateways(snapshot, doubtful=doubtful, rolling=activity.rolling),
        *outlook_alerts(snapshot),
        *traffic_alerts(snapshot),
        *controller_alerts(snapshot),
        *_others(snapshot),
        *_holds(snapshot),
        *override_alerts(snapshot.overrides),
        *_warnings(snapshot),
    ]
    return tuple(sorted(found, key=lambda alert: _LEVELS.index(alert.level)))


def _own_troubles(snapshot: Snapshot, ledger: Ledger, activity: Activity) -> Iterator[Alert]:
    fleet, source = snapshot.fleet, activity.source
    if activity.store_problem:
        yield Alert("error", activity.store_problem)
    if activity.internal_error:
        yield Alert("error", f"kongtui hit an internal error: {activity.internal_error}")
    if fleet.stale:
        yield Alert("warning", f"The view of the cluster is stale: {fleet.stale}")
    if fleet.client_secret and not activity.has_client_cert:
        text = f"The Admin API wants a client certificate, which is in Secret {fleet.client_secret}"
        yield Alert("error", text, "secret")
    if source and source.unreadable:
        yield Alert("warning", f"The source cannot be read: {source.unreadable}")
    if intent := ledger.intent:
        what = f"r{intent.revision}"
        if activity.rolling:
            yield Alert("warning", f"{what} is rolling out", "rollout")
        elif activity.abandoned:
            ago = span(snapshot.time - intent.time)
            text = f"The rollout of {what} by {intent.who}, {ago} ago, did not finish"
            yield Alert("error", text, "revert")
        else:
            yield Alert("warning", f"{intent.who} is rolling out {what}")


def _config(snapshot: Snapshot, ledger: Ledger, source: SourceState | None) -> Iterator[Alert]:
    wanted = snapshot.wanted
    read, digest = (source.read, source.digest) if source else (False, None)
    is_wanted = bool(wanted and wanted.source_digest == digest)
    found = [f for f in errors(snapshot.findings) if f.rule != "held"]
    isolated = snapshot.held and read and wanted and wanted.outcome == "valid"
    if isolated and found and not (source and source.held):
        return  # The source's errors are the reason for what is held, which has its own alert.
    if found:
        first = found[0]
        text = cause(found, place=False)
        if first.gateways and len(first.gateways) < len(snapshot.gateways):
            text += f" ({some(first.gateways)})"
        if first.rule != "rejected":
            if wanted and wanted.outcome == "rejected" and (is_wanted or not read):
                text = f"r{wanted.number} is blocked: {text}"
            elif read and not is_wanted:
                text = f"The source cannot be pushed: {text}"
            else:
                text = f"Conflict: {text}"
        yield Alert("error", text, "conflicts", first.place)
    elif source and source.held:
        yield Alert("error", f"Auto-sync holds back: {source.held}", "push")
    elif bad := bad_source(ledger, digest):
        text = f"The source is r{bad.number}, which was {bad.outcome}; only a push sends it again"
        yield Alert("info", text, "push")
    elif source and digest and not is_wanted and not ledger.intent:
        if snapshot.pause or not source.changed:
            against = f"differs from r{wanted.number}" if wanted else "has not been pushed"
            yield Alert("warning", f"The source {against}", "push")


def _warnings(snapshot: Snapshot) -> Iterator[Alert]:
    told = {"unfinished-rollout"}
    if ending(snapshot.certificates, snapshot.time):
        told.add("certificate-expiry")
    if warnings := [f for f in snapshot.findings if f.severity == "warning" and f.rule not in told]:
        yield Alert("warning", cause(warnings, place=False), "conflicts", warnings[0].place)


def _gateways(snapshot: Snapshot, *, doubtful: bool, rolling: bool) -> Iterator[Alert]:
    if not snapshot.gateways:
        yield Alert("error", "The fleet has no gateways just now")
    if doubtful:
        text = f"{UNRECOGNISED} Nothing is written until you push"
        yield Alert("error", text, "push")
    groups: dict[str, list[GatewayView]] = {}
    for view in snapshot.gateways:
        if not (view.well or view.waiting or view.loading):
            down = view.health in ("unreachable", "unauthorized", "degraded")
            groups.setdefault(
                view.health if down or view.sync == "in-sync" else view.sync, []
            ).append(view)
    for state, views in groups.items():
        if state == "fallback" or (rolling and state in ("pending", "unknown")):
            continue  # Told above, with its cause.
        first = views[0]
        text = f"{first.name} is {state}: {first.problem}"
        if len(views) > 1:
            text = f"{count(len(views), 'gateway')} are {state}. {first.name}: {first.problem}"
        serious = state in ("unreachable", "unauthorized", "empty")
        yield Alert(
            "error" if serious else "warning", text, _remedy(snapshot, state, first), "", first.name
        )


def _remedy(snapshot: Snapshot, state: str, view: GatewayView) -> Remedy:
    if view.pause and state in ("empty", "pending", "drifted"):
        return "resume"
    if state == "drifted":
        return "diff"
    if state not in ("empty", "pending") or not view.writable or snapshot.write_refusal:
        return "detail"
    if view.errors:
        return "conflicts"
    return "push" if snapshot.source or snapshot.last_valid else "revert"


def _others(snapshot: Snapshot) -> Iterator[Alert]:
    """`in-sync` is only about what kongtui owns, and the rest changes traffic too."""
    if number := max((view.others for view in snapshot.gateways), default=0):
        text = f"Others own {count(number, 'entity', 'entities')} in the database"
        yield Alert("info", f"{text}. kongtui only watches those", "browse")


def _holds(snapshot: Snapshot) -> Iterator[Alert]:
    controller = snapshot.fleet.controller
    if pause := snapshot.pause:
        left = f" ({span(pause.until - snapshot.time)} left)" if pause.until else ""
        void = ". That does not stop the controller" if controller and controller.running else ""
        yield Alert("warning", f"The fleet is {paused_by(pause)}{left}{void}", "resume")
    reasons: dict[str, list[str]] = {}
    for view in snapshot.gateways:
        if view.pause:
            reasons.setdefault(paused_by(view.pause), []).append(view.name)
    for reason, names in reasons.items():
        yield Alert("info", f"{some(names)}: {reason}", "resume", "", names[0])
