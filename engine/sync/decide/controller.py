"""What history and the banner say about the Ingress Controller."""

import time
from collections.abc import Iterator

from engine.history.ledger import Ledger, Revision
from engine.sync.decide.overrides import EDIT
from engine.sync.views import Alert, Snapshot

_RETURN_SHOWN_FOR = 86400


def fed_by_controller(ledger: Ledger, *, has_source: bool) -> bool:
    """Whether the controller's tags are on what the fleet was last given.

    Reverts and edits are skipped. A pushed source means no, even if it has copies of the tags.
    In a database the controller leaves other entities alone, so a source may be pushed beside it.
    """
    for revision in reversed(ledger.revisions):
        if revision.from_controller:
            shared = has_source or any(r.pushed for r in ledger.revisions)
            return not (revision.databases and shared)
        replaced = revision.pushed and revision.origin != EDIT
        if revision.landed and (replaced or revision.outcome == "observed"):
            return False
    return False


def undone(ledger: Ledger) -> tuple[Revision, Revision] | None:
    """The controller's last config and what the fleet should run instead, after a revert."""
    made = [r for r in ledger.revisions if r.from_controller and (r.landed or r.databases)]
    wanted = ledger.get(ledger.wanted)
    if made and made[-1].outcome == "reverted" and wanted and wanted.digest:
        return made[-1], wanted
    return None


def controller_alerts(snapshot: Snapshot) -> Iterator[Alert]:
    controller, health = snapshot.fleet.controller, snapshot.controller_health
    if not controller:
        return
    name = controller.name
    if health and health.state in ("failing", "down", "degraded"):
        since = f" since {_clock(health.since, snapshot.time)}" if health.since else ""
        text = f"The controller is {health.state}{since}: {health.problem}"
        yield Alert("error" if health.broken else "warning", text, "controller")
    elif health and health.state == "unknown" and controller.kind != "external":
        yield Alert(
            "warning", f"The controller's health is not known: {health.problem}", "controller"
        )
    yield from _returned(snapshot)
    if controller.kind == "external":
        yield Alert("info", f"{name} manages this fleet. Its health cannot be seen by URL")
    elif controller.running:
        back = f", though {controller.paused_by} paused it" if controller.paused_by else ""
        yield Alert("warning" if back else "info", f"{name} manages this fleet{back}", "controller")
    elif controller.paused_by:
        text = f"{name} is paused by {controller.paused_by}: upstream targets are frozen"
        yield Alert("warning", text, "resume")
    else:
        text = f"{name} is scaled to zero: no change to a Kubernetes object goes live"
        yield Alert("warning", text, "controller")


def _returned(snapshot: Snapshot) -> Iterator[Alert]:
    running = {gateway.revision for gateway in snapshot.gateways}
    heads = {r.head for r in snapshot.revisions if r.returns and r.number in running}
    writes = bool(snapshot.fleet.controller and snapshot.fleet.controller.running)
    for revision in snapshot.revisions:
        # A database that holds an earlier config again gets no new revision.
        same = revision.databases and revision.outcome == "reverted" and revision.number in running
        if same and writes:
            which = f"r{revision.number}"
        elif revision.number in heads and snapshot.time - revision.time < _RETURN_SHOWN_FOR:
            which = f"r{revision.returns}, as r{revision.number}"
        else:
            continue
        text = f"The controller brought back reverted {which}"
        yield Alert("warning", ". ".join((text, *revision.changes[:1])), "history")


def _clock(moment: float, now: float) -> str:
    today = time.localtime(moment)[:3] == time.localtime(now)[:3]
    return time.strftime("%H:%M:%S" if today else "%b %d %H:%M", time.localtime(moment))
