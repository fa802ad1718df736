"""Every reason to refuse a write. No write reaches a gateway unless `admit` lets it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from engine.errors import Refused, read_only_refusal
from engine.history import store
from engine.history.ledger import Ledger, Pause
from engine.routing.effects import Effect
from engine.sync.decide import desired
from engine.sync.decide.state import FleetState, LiveState
from engine.sync.plan import Plan
from engine.sync.words import paused_by

Stage = Literal["start", "send", "undo", "restore"]
"""Before a rollout starts, and before each write: its own, its rollback's, and one that restores
a database after a sync that stopped half-way."""

UNRECOGNISED = "The gateways run only configs that this fleet's history has never seen."


class Skipped(Refused):
    """Only this gateway is refused. The rest of the rollout goes on."""


class HeldBack(Refused):
    """Trying again will not help. The source must change, or a person must confirm it."""


@dataclass(frozen=True, kw_only=True)
class Write:
    """A plan, who wants it applied, and how far it has got."""

    plan: Plan
    message: str = ""
    unasked: bool = False
    """It is a refill or auto-sync: no person confirmed it."""
    resume: bool = False
    keep_paused: bool = False
    """It lands in a paused fleet, which stays paused."""
    allow_deletes: bool = False
    force: bool = False
    traffic_gate: bool | None = None
    """None goes by the options."""
    seen: tuple[Effect, ...] = ()
    """The impact that a person was shown, and accepted."""

    stage: Stage = "start"
    start: Ledger | None = None
    """History when the rollout started."""
    own_pause: Pause | None = None
    """What a trial puts on its gateways."""
    lock_lost: Refused | None = None
    gateway: LiveState | None = None
    """The gateway that is about to be written to."""


def admit(write: Write, fleet: FleetState) -> Refused | None:
    """Why the write must not go on, or None if it may."""
    for rule, stages in RULES.items():
        if write.stage in stages and (refusal := rule(write, fleet)):
            return refusal
    return None


def admit_any(fleet: FleetState, *, force: bool) -> Refused | None:
    """Why an operator can write nothing at all."""
    nothing = Plan(kind="push", title="", revision=None, config=None)
    return admit(Write(plan=nothing, force=force, stage="send", start=fleet.ledger), fleet)


def pause_on(gateway: LiveState, fleet: FleetState) -> tuple[str, Pause] | None:
    """The pause that a write to this gateway would break, and the gateway that has it.

    Nodes of one database change together, so the pause of one holds them all.
    """
    address = gateway.database_address
    sharing = (other for other in fleet.paused if address and other.database_address == address)
    for holder in (gateway, *sharing):
        if pause := fleet.ledger.gateway_pause(holder.name, fleet.now):
            return holder.name, pause
    return None


def lock_lost(write: Write, fleet: FleetState) -> Refused | None:
    return write.lock_lost


def read_only(write: Write, fleet: FleetState) -> Refused | None:
    return read_only_refusal() if fleet.mode == "read-only" else None


def history_moved(write: Write, fleet: FleetState) -> Refused | None:
    return store.history_moved() if fleet.superseded else None


def managed(write: Write, fleet: FleetState) -> Refused | None:
    controller = fleet.fleet.controller
    if not controller or not controller.running or write.force:
        return None
    way = "Stop it with `kongtui pause --controller`, or give"
    if controller.kind == "external":
        way = "Its tags are on the entities. Change the Kubernetes objects, or give"
    elif controller.kind != "deployment":
        way = f"It cannot be paused ({controller.kind}): change the Kubernetes objects, or give"
    return Refused(
        f"{controller.name} manages this fleet, and overwrites it at its next change.",
        f"{way} --force for a write that will not hold.",
    )


def not_in_charge(write: Write, fleet: FleetState) -> Refused | None:
    if not write.unasked or fleet.mode in ("auto-refill", "auto-sync"):
        return None
    if fleet.mode == "manual" and write.plan.kind == "refill" and fleet.pushing:
        return None
    return Refused(f"kongtui is now in {fleet.mode} mode")


def unrecognised(write: Write, fleet: FleetState) -> Refused | None:
    """Addresses get reused, so gateways that run nothing of this fleet's may be another's."""
    if not write.unasked or fleet.recognised:
        return None
    return Refused(UNRECOGNISED, "If they are this fleet's, a confirmed push writes to them.")


def deletes_too_much(write: Write, fleet: FleetState) -> Refused | None:
    guards = write.plan.guards
    if not guards or write.plan.blocked or write.allow_deletes:
        return None
    return HeldBack(f"Refused: {guards[0].message}.", guards[0].hint)


def denied(write: Write, fleet: FleetState) -> Refused | None:
    denial = write.plan.denial
    return HeldBack(denial.message, denial.hint) if denial else None


def paused(write: Write, fleet: FleetState) -> Refused | None:
    plan = write.plan
    # A freeze holds the source back. An edit is how to fix something meanwhile.
    pause = fleet.ledger.fleet_pause(fleet.now) if plan.staged and plan.kind != "edit" else None
    if pause and not (pause in plan.lifts and (write.resume or write.keep_paused)):
        hint = "Give --keep-paused to land this and leave the pause, or --resume to end it."
        return Refused(f"The fleet is {paused_by(pause)}.", hint)
    if any(lift != plan.pause for lift in plan.lifts) and not write.resume:
        return Refused("A chosen gateway is paused.", "Give --resume to end that pause and go on.")
    return None


def plan_outdated(write: Write, fleet: FleetState) -> Refused | None:
    if write.plan.kind == "refill" or fleet.ledger.generation == write.plan.generation:
        return None
    message = "Another push or revert landed after this plan was made."
    return Refused(message, "Nothing was sent. Ask again, for a new plan.")


def content_known_bad(write: Write, fleet: FleetState) -> Refused | None:
    bad = write.plan.known_bad
    if not write.unasked or not bad:
        return None
    return HeldBack(f"The source means the same as r{bad.number}, which was {bad.outcome}.")


def content_rejected(write: Write, fleet: FleetState) -> Refused | None:
    plan = write.plan
    digest = plan.revision.digest if plan.staged and plan.revision else None
    bad = desired.known_bad(fleet.ledger, digest)
    if not bad or plan.known_bad:
        return None
    message = f"r{bad.number} has this content, and was {bad.outcome} after this plan was made."
    return Refused(message, "Nothing was sent. Push again if you still want it.")


def paused_since_start(write: Write, fleet: FleetState) -> Refused | None:
    """A paused fleet is still refilled."""
    pause = fleet.ledger.fleet_pause(fleet.now)
    if write.plan.kind == "refill" or not pause or (write.start and pause == write.start.pause):
        return None
    return Refused(paused_by(pause))


def refill_outdated(write: Write, fleet: FleetState) -> Refused | None:
    plan, gateway = write.plan, write.gateway
    if plan.kind != "refill" or not gateway or not write.start:
        return None
    then, now = (
        desired.desired_revisions(ledger, gateway.database)[:1]
        for ledger in (write.start, fleet.ledger)
    )
    if then != now:
        return Refused("what it should run has changed")
    in_a_rollout = fleet.ledger.intent and plan.refills != "empty"
    if in_a_rollout or gateway.config_key != plan.steps[0].config_key:
        return Refused("it has changed")
    return None


def gateway_paused(write: Write, fleet: FleetState) -> Refused | None:
    found = pause_on(write.gateway, fleet) if write.gateway else None
    return Skipped(paused_by(found[1])) if found and found[1] != write.own_pause else None


RULES: dict[Callable[[Write, FleetState], Refused | None], tuple[Stage, ...]] = {
    lock_lost: ("start", "send", "undo", "restore"),
    read_only: ("start", "send"),
    history_moved: ("start", "send"),
    managed: ("start", "send"),
    not_in_charge: ("start", "send"),
    unrecognised: ("start", "send"),
    denied: ("start",),
    deletes_too_much: ("start",),
    content_known_bad: ("start",),
    paused: ("start",),
    plan_outdated: ("start",),
    content_rejected: ("start",),
    paused_since_start: ("send",),
    refill_outdated: ("send",),
    gateway_paused: ("send", "undo"),
}
"""The first rule that refuses gives the reason."""
