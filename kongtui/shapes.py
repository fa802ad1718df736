"""The JSON that commands print. Fields may be added here, but never renamed or removed."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from engine.config.finding import Finding
from engine.fleet import Controller, ControllerHealth
from engine.history.commit import Commit
from engine.history.ledger import Event, Held, Pause, Revision
from engine.sync.views import GatewayView, RolloutView, Snapshot

if TYPE_CHECKING:
    from engine.config.owners import Others
    from engine.sync.plan import ChangeSet

Json = dict[str, Any]


def timestamp(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def _pick(value: object, names: str) -> Json:
    return {name: getattr(value, name) for name in names.split()}


def finding_json(finding: Finding) -> Json:
    return _pick(finding, "severity rule gateways entity field message hint file line")


def pause_json(pause: Pause | None) -> Json | None:
    if not pause:
        return None
    until = timestamp(pause.until) if pause.until else None
    return {"who": pause.who, "time": timestamp(pause.time), "reason": pause.reason, "until": until}


def status_json(snapshot: Snapshot) -> Json:
    controller = snapshot.fleet.controller
    return {
        "fleet": snapshot.fleet.name,
        "name": snapshot.fleet.label,
        "context": snapshot.fleet.context,
        "workspace": snapshot.fleet.workspace,
        "paused": snapshot.pause is not None,
        "pause": pause_json(snapshot.pause),
        "wanted": snapshot.wanted.number if snapshot.wanted else None,
        "last_valid": snapshot.last_valid.number if snapshot.last_valid else None,
        "controller": controller and _controller_json(controller, snapshot.controller_health),
        "findings": [finding_json(finding) for finding in snapshot.findings],
        "gateways": [_gateway_json(gateway) for gateway in snapshot.gateways],
        **held_json(snapshot.held, snapshot.held_count),
        "overrides": [
            {
                "entity": o.name,
                "time": timestamp(o.time),
                **_pick(o, "type fields adds who why file line"),
            }
            for o in snapshot.overrides
        ],
    }


def _controller_json(controller: Controller, health: ControllerHealth | None) -> Json:
    health = health or ControllerHealth("unknown")
    failures = [
        _pick(event, "object reason message live")
        | {"since": timestamp(event.since), "last_seen": timestamp(event.time)}
        for event in health.events
    ]
    return {
        **_pick(controller, "name kind running paused_by"),
        "health": health.state,
        "since": timestamp(health.since) if health.since else None,
        "problem": health.problem or None,
        "hint": health.hint or None,
        "failures": failures,
    }


def held_json(held: Sequence[Held], total: int) -> Json:
    rows = [_pick(one, "type name kept because") | {"since": timestamp(one.since)} for one in held]
    return {"held": rows, "held_count": total}


def _gateway_json(gateway: GatewayView) -> Json:
    return {
        **_pick(gateway, "name version dbmode role config_hash hash_computed revision health sync"),
        "paused": gateway.pause is not None,
        "pause": pause_json(gateway.pause),
        "problem": gateway.problem or None,
        "last_seen": timestamp(gateway.seen) if gateway.seen else None,
        **_pick(gateway, "edition content sync_status"),
    }


def changes_json(sets: Sequence["ChangeSet"]) -> list[Json]:
    """A change that is the same in several sets is listed once, with all their gateways."""
    listed: dict[str, Json] = {}
    for changes in sets:
        for change in changes.changes:
            fields = {f.path: {"before": f.before, "after": f.after} for f in change.fields}
            entry = {**_pick(change, "action type name"), "fields": fields}
            entry |= {"owner": owner} if (owner := changes.owner_of(change)) else {}
            entry |= {"object": change.k8s_object} if change.k8s_object else {}
            same = listed.setdefault(json.dumps([change.key, entry]), entry | {"gateways": []})
            same["gateways"] = sorted({*same["gateways"], *changes.gateways})
    return list(listed.values())


def others_json(groups: Sequence["Others"]) -> list[Json]:
    listed = dict.fromkeys(other for group in groups for other in group)
    return [_pick(other, "type name owner") for other in listed]


def rollout_json(rollout: RolloutView) -> Json:
    return {
        **_pick(rollout, "ok revision summary"),
        "findings": [finding_json(finding) for finding in rollout.findings],
        "gateways": [
            {"name": delivery.name, "result": delivery.state, "message": delivery.message}
            for delivery in rollout.deliveries
        ],
        "traffic": [
            {**_pick(stage, "stage verdict message"), "routes": list(map(asdict, stage.routes))}
            for stage in rollout.traffic
        ],
    }


def revision_json(revision: Revision) -> Json:
    fields = _pick(
        revision, "number outcome origin author noticed_by entities message problem trial"
    )
    story = _pick(revision, "series changes returns") | {"gap": revision.gap or None}
    fields |= held_json(revision.held, revision.held_count)
    story |= {"summary": revision.summary or None, "impact": revision.worst or None}
    story |= {"commit": commit_json(revision.commit)}
    return fields | {"time": timestamp(revision.time)} | story


def commit_json(commit: Commit | None) -> Json | None:
    return _pick(commit, "id author subject dirty") if commit else None


def event_json(event: Event) -> Json:
    fields = _pick(event, "who action outcome text gateways revision why")
    return {"time": timestamp(event.time)} | fields
