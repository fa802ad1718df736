"""How a rollout moves the ledger. A store may run these again, so they do nothing else."""

from collections.abc import Mapping

from msgspec.structs import replace

from engine.history.ledger import Intent, Ledger, Pause, Revision
from engine.sync.decide import desired
from engine.sync.decide.held import note_landing
from engine.sync.decide.overrides import is_same
from engine.sync.decide.reverting import own_revision
from engine.sync.plan import Plan


def begin(
    ledger: Ledger, plan: Plan, databases: Mapping[str, str], own_pause: Pause, message: str
) -> Revision:
    """Record the intent, before the first write. `databases` maps gateways to their databases.

    A staged push moves what is wanted only when it ends, so keeping the fleet undoes one that
    crashed. A revert moves it first, so keeping the fleet finishes one.
    """
    assert plan.revision
    numbered = {plan.revision: _numbered(ledger, plan.revision, plan, message)}
    for step in plan.steps:
        if step.desired and step.desired.revision not in numbered:
            numbered[step.desired.revision] = _numbered(
                ledger, step.desired.revision, plan, message
            )
    revision = numbered[plan.revision]
    ledger.intent = Intent(revision.number, own_pause.who, own_pause.time)
    meant = {step.name for step in plan.steps if step.desired}
    ledger.synced = {}
    ledger.drifted = {name: key for name, key in ledger.drifted.items() if name not in meant}
    for sent in numbered.values():
        ledger.refusals.pop(sent.digest or "", None)
    if plan.trial:
        free = [
            s.name
            for s in plan.steps
            if s.desired and not ledger.gateway_pause(s.name, own_pause.time)
        ]
        ledger.gateway_pauses |= dict.fromkeys(free, own_pause)
    elif plan.staged:
        ledger.wanted = ledger.wanted or ledger.last_valid
        for step in plan.steps:
            database = databases.get(step.name)
            own = database and own_revision(ledger, database, revision)
            if database and own and not desired.desired_revisions(ledger, database):
                ledger.pins[database] = own.number
    elif not plan.repair:
        for number in plan.leaving:
            ledger.judge(number, "reverted")
        ledger.pins = {
            databases[step.name]: numbered[step.desired.revision].number
            for step in plan.steps
            if step.desired and step.name in databases
            if step.desired.revision.databases
            or (plan.kind == "revert" and step.desired.revision != plan.revision)
        }
        if revision.databases:
            ledger.wanted, ledger.last_valid = revision.number, None
        else:
            ledger.settle_on(revision.number)
    return revision


def _numbered(ledger: Ledger, revision: Revision, plan: Plan, message: str) -> Revision:
    if revision.number:
        return revision
    overrides = tuple(
        replace(o, why=message) if o.time == revision.time else o for o in revision.overrides
    )
    revision = replace(revision, message=message, trial=plan.trial, overrides=overrides)
    newest = ledger.revisions[-1] if ledger.revisions else None
    # Going on with an attempt that was cut short is not a new attempt.
    if newest and desired.is_unfinished(newest) and is_same(newest, revision):
        if newest.trial == plan.trial:
            ledger.amend(newest.number, problem="")
            return newest
    return ledger.add(revision)


def land(ledger: Ledger, plan: Plan, revision: Revision) -> None:
    ledger.intent = None
    note_landing(ledger, plan, revision)
    if plan.staged and not plan.trial:
        ledger.settle_on(revision.number)
        ledger.pins = {}
        on_it = {step.name for step in plan.steps if step.action == "unchanged"}
        pauses = ledger.gateway_pauses.items()
        ledger.gateway_pauses = {n: p for n, p in pauses if not (p.trial and n in on_it)}


def reject(ledger: Ledger, plan: Plan, revision: Revision, problem: str) -> None:
    ledger.intent = None
    ledger.judge(revision.number, "rejected", problem=problem)
    if not plan.trial:
        ledger.wanted = revision.number


def take_back(ledger: Ledger, before: Ledger) -> None:
    """Undo what `begin` moved, for a revert that no gateway would take."""
    ledger.wanted, ledger.last_valid, ledger.pins = before.wanted, before.last_valid, before.pins
    ledger.revisions = [before.get(r.number) or r for r in ledger.revisions]


def block(ledger: Ledger, plan: Plan, problem: str, message: str) -> Revision:
    """An attempt that the check stopped. Nothing was sent."""
    assert plan.revision
    if plan.revision.number:
        return plan.revision
    revision = ledger.add(replace(plan.revision, message=message, trial=plan.trial))
    intent = ledger.intent
    reject(ledger, plan, revision, problem)
    ledger.intent = intent
    return revision


def leave_unfinished(ledger: Ledger, revision: int, problem: str) -> None:
    ledger.intent = None
    if (found := ledger.get(revision)) and desired.is_unfinished(found):
        ledger.amend(revision, problem=problem)


def lift(ledger: Ledger, names: list[str], pause: Pause) -> None:
    """End the pauses that a trial put on gateways which it did not change after all."""
    for name in names:
        if ledger.gateway_pauses.get(name) == pause:
            del ledger.gateway_pauses[name]
