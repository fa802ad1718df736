"""Which revision came before which, and which one a fleet ran at a given time."""

from collections.abc import Iterable, Iterator, Sequence

from engine.history.ledger import Event, Ledger, Revision

ON_TRIAL = "is on trial"
"""Only these words tell the event of a trial from that of a rollout."""


def parent_of(revisions: Sequence[Revision], revision: Revision) -> Revision | None:
    """The revision that this one changed, or else the nearest that history still has."""
    earlier = [r for r in revisions if r.number < revision.number and r.digest]
    if revision.of_others:
        before = [r for r in earlier if set(r.databases) & set(revision.databases)]
    else:
        ran = [r for r in earlier if not r.of_others and (r.landed or r.databases)]
        before = [r for r in earlier if r.number == revision.parent] or ran
    return max(before, key=lambda r: r.number, default=None)


def reverts_by_revision(events: Iterable[Event]) -> dict[int, list[Event]]:
    """A revert makes no revision, so only events tell when the fleet went back to one."""
    found: dict[int, list[Event]] = {}
    for event in events:
        if event.action == "revert" and event.revision and _has_landed(event):
            found.setdefault(event.revision, []).append(event)
    return found


def running_at(ledger: Ledger, events: Iterable[Event], time: float) -> Revision | None:
    """The last revision to become the fleet's config by then."""
    running = None
    for _, revision, is_refill in sorted(
        (step for step in _steps(ledger, events) if step[0] <= time), key=lambda step: step[0]
    ):
        # A refill tells something new only where it ends someone's change.
        if not is_refill or (running and not running.pushed):
            running = revision
    return running


def others_at(ledger: Ledger, time: float) -> Revision | None:
    """The last record of what others own in a database."""
    return next((r for r in reversed(ledger.revisions) if r.of_others and r.time <= time), None)


def _steps(
    ledger: Ledger, events: Iterable[Event]
) -> Iterator[tuple[float, Revision | None, bool]]:
    """Each time at which a revision became the fleet's config, and whether by a refill."""
    told = set()
    for event in events:
        if (
            event.revision
            and _has_landed(event)
            and event.action in ("push", "edit", "revert", "refill")
        ):
            if event.action in ("push", "edit"):
                told.add(event.revision)
            yield event.time, ledger.get(event.revision), event.action == "refill"
    for revision in ledger.revisions:
        seen = revision.databases and not revision.of_others
        if (revision.landed or seen) and not (revision.pushed and revision.number in told):
            yield revision.time, revision, False


def _has_landed(event: Event) -> bool:
    return event.outcome in ("done", "partial") and ON_TRIAL not in event.text
