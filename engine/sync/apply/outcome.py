"""How a rollout ended, in history's terms and in words."""

from dataclasses import dataclass

from engine.history.ledger import Revision
from engine.history.timeline import ON_TRIAL
from engine.sync.apply.rollout import Rollout
from engine.sync.plan import Plan
from engine.sync.words import some


@dataclass(frozen=True)
class Outcome:
    name: str
    """What the event says: done, partial, stopped, failed or rejected."""
    summary: str
    cut_short: str | None
    """Why the revision neither landed nor was rejected."""
    took: list[str]
    missed: list[str]


def outcome_of(plan: Plan, revision: Revision, rollout: Rollout) -> Outcome:
    progress, label = rollout.progress, f"r{revision.number}"
    took = progress.names("applied", "unchanged")
    missed = progress.names("skipped", "failed", "rejected", "rolled-back")
    stopped = progress.stopped if missed or plan.staged else None
    cut_short = stopped or (None if took else _why_none_took(rollout))
    if progress.failure:
        name, summary = "rejected", f"{label} was rejected. {progress.failure}"
    elif cut_short:
        name, summary = "stopped" if stopped else "failed", f"{label} did not land: {cut_short}"
    elif plan.kind != "revert" and not (plan.trial or missed or progress.names("applied")):
        everyone = "the gateway" if len(took) == 1 else "every gateway"
        return Outcome("done", f"Nothing to do: {everyone} already runs {label}", None, took, [])
    else:
        done = f"Reverted to {label}" if plan.kind == "revert" else f"{label} landed"
        name = "partial" if missed else "done"
        summary = f"{label} {ON_TRIAL}" if plan.trial else done
    summary += f" ({progress.tally()})" if plan.steps else ""
    return Outcome(name, summary, cut_short, took, missed)


def _why_none_took(rollout: Rollout) -> str:
    progress = rollout.progress
    begun = [
        gateway
        for gateway in rollout.sender.configs
        if progress.state(gateway) == "failed" and progress.attempts[gateway.name].begun
    ]
    if half_written := [gateway.name for gateway in begun if gateway.has_database]:
        return f"it is partly written to the database of {some(half_written)}"
    return "no gateway confirmed that it took it" if begun else "no gateway took it"
