"""The banner: what is wrong with the fleet, worst first, and which action helps."""

from collections.abc import Iterator

from engine.config.finding import errors
from engine.sync import decide
from engine.sync.duty import Duty
from engine.sync.follower import Follower
from engine.sync.parts import Parts
from engine.sync.views import Alert, GatewayView, Remedy, Snapshot
from engine.sync.words import cause, count, paused_by, some, span

_LEVELS = ("error", "warning", "info")


def alerts_of(snapshot: Snapshot, parts: Parts, duty: Duty, *, rolling: bool) -> tuple[Alert, ...]:
    doubtful = duty.keeper.doubtful and snapshot.mode in ("keeping", "following")
    found = [
        *([Alert("error", snapshot.write_refusal or "")] if duty.superseded else ()),
        *_own_troubles(snapshot, parts, rolling),
        *_config(snapshot, parts, duty.follower),
        *_gateways(snapshot, doubtful=doubtful, rolling=rolling),
        *_holds(snapshot),
        *_warnings(snapshot),
    ]
    return tuple(sorted(found, key=lambda alert: _LEVELS.index(alert.level)))


def _own_troubles(snapshot: Snapshot, parts: Parts, rolling: bool) -> Iterator[Alert]:
    journal, fleet = parts.journal, snapshot.fleet
    if journal.problem:
        yield Alert("error", f"{journal.problem.message} {journal.problem.hint}")
    if parts.tasks.failure:
        yield Alert("error", f"kongtui hit an internal error: {parts.tasks.failure}")
    if fleet.stale:
        yield Alert("warning", f"The view of the cluster is stale: {fleet.stale}")
    if fleet.client_secret and not parts.options.admin.client_cert:
        text = f"The Admin API wants a client certificate, which is in Secret {fleet.client_secret}"
        yield Alert("error", text, "secret")
    if parts.tracker and parts.tracker.out_of_reach:
        yield Alert("warning", f"The source cannot be looked at: {parts.tracker.out_of_reach}")
    if intent := journal.ledger.intent:
        what = f"r{intent.revision}"
        if rolling:
            yield Alert("warning", f"{what} is rolling out", "rollout")
        elif journal.abandoned:
            ago = span(snapshot.time - intent.time)
            yield Alert(
                "error",
                f"The rollout of {what} by {intent.who}, {ago} ago, did not finish",
                "revert",
            )
        else:
            yield Alert("warning", f"{intent.who} is rolling out {what}")


def _config(snapshot: Snapshot, parts: Parts, follower: Follower) -> Iterator[Alert]:
    ledger, wanted = parts.journal.ledger, snapshot.wanted
    reading = parts.tracker.reading if parts.tracker else None
    config = reading.whole if reading else None
    digest = config.digest if config is not None else None
    rejected = wanted if wanted and wanted.outcome == "rejected" else None
    is_source = bool(rejected) and (not reading or bool(wanted and wanted.digest == digest))
    if found := errors(snapshot.findings):
        first = found[0]
        text = cause(found, place=False)
        if first.gateways and len(first.gateways) < len(snapshot.gateways):
            text += f" ({some(first.gateways)})"
        if first.rule != "rejected":
            if rejected and is_source:
                text = f"r{rejected.number} is blocked: {text}"
            elif reading and not (wanted and wanted.digest == digest):
                text = f"The source cannot be pushed: {text}"
            else:
                text = f"Conflict: {text}"
        yield Alert("error", text, "conflicts", first.place)
    elif guard := follower.guard():
        yield Alert("error", f"Live sync holds back: {guard}", "push")
    elif bad := decide.barred(ledger, digest):
        text = f"The source is r{bad.number}, which was {bad.outcome}; only a push sends it again"
        yield Alert("info", text, "push")
    elif digest and not (wanted and wanted.digest == digest) and not ledger.intent:
        if snapshot.mode != "following" or snapshot.pause or not follower.change():
            against = f"differs from r{wanted.number}" if wanted else "has not been pushed"
            yield Alert("warning", f"The source {against}", "push")


def _warnings(snapshot: Snapshot) -> Iterator[Alert]:
    if warnings := [
        f for f in snapshot.findings if f.severity == "warning" and f.rule != "unfinished-rollout"
    ]:
        yield Alert("warning", cause(warnings, place=False), "conflicts", warnings[0].place)


def _gateways(snapshot: Snapshot, *, doubtful: bool, rolling: bool) -> Iterator[Alert]:
    if not snapshot.gateways:
        yield Alert("error", "The fleet has no gateways just now")
    if doubtful:
        text = "The gateways run only configs that history has never seen, so none is filled"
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
        grave = state in ("unreachable", "unauthorized", "empty")
        yield Alert(
            "error" if grave else "warning", text, _remedy(snapshot, state, first), "", first.name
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


def _holds(snapshot: Snapshot) -> Iterator[Alert]:
    controller = snapshot.fleet.controller
    if pause := snapshot.pause:
        left = f" ({span(pause.until - snapshot.time)} left)" if pause.until else ""
        yield Alert("warning", f"The fleet is {paused_by(pause)}{left}", "resume")
    reasons: dict[str, list[str]] = {}
    for view in snapshot.gateways:
        if view.pause:
            reasons.setdefault(paused_by(view.pause), []).append(view.name)
    for reason, names in reasons.items():
        yield Alert("info", f"{some(names)}: {reason}", "resume", "", names[0])
    if controller and controller.running:
        back = f", though {controller.paused_by} paused it" if controller.paused_by else ""
        yield Alert("warning" if back else "info", f"{controller.name} manages this fleet{back}")
    elif controller and controller.paused_by:
        text = f"{controller.name} is paused by {controller.paused_by}: upstream targets are frozen"
        yield Alert("warning", text, "resume")
