"""What isolation holds back: how it gets into history, and how it is told."""

from collections.abc import Iterator

from engine.history.held import held_names, held_summary
from engine.history.ledger import KEPT_HELD, Ledger, Revision
from engine.sync.plan import Plan
from engine.sync.views import Alert, Snapshot
from engine.sync.words import span

_KEPT_IN_A_REVISION = 5


def note_landing(ledger: Ledger, plan: Plan, revision: Revision) -> None:
    """Only the push of a source to the whole fleet holds anything, or releases it."""
    if plan.held is None or plan.trial or plan.repair:
        return
    ledger.held, ledger.held_count = plan.held[:KEPT_HELD], len(plan.held)
    ledger.amend(revision.number, files=plan.files.digest if plan.files else None)
    if plan.staged:
        first = plan.held[:_KEPT_IN_A_REVISION]
        ledger.amend(revision.number, held=first, held_count=len(plan.held))


def landing_event(before: Ledger, after: Ledger) -> tuple[str, str] | None:
    """The outcome and the text of the event to log, if what is held has changed."""
    if (before.held, before.held_count) == (after.held, after.held_count):
        return None
    if after.held:
        return "held", f"held back: {held_summary(after.held, after.held_count)}"
    return "done", f"released: {held_names(before.held, before.held_count)}"


def held_alerts(snapshot: Snapshot) -> Iterator[Alert]:
    if held := snapshot.held:
        since = span(snapshot.time - min(one.since for one in held))
        yield Alert(
            "error",
            f"Held back for {since}: {held_summary(held, snapshot.held_count)}",
            "conflicts",
        )
