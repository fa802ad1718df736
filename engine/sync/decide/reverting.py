"""Which revision a revert undoes, and which one it goes to."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from engine.history.ledger import Ledger, Revision
from engine.sync.decide.desired import is_bad, is_unfinished, known_bad


def most_run(ledger: Ledger, running: Sequence[Revision]) -> Revision | None:
    """What the fleet is on. In a tie it is the newest, and with nothing running, the last valid."""
    counts = Counter(revision.number for revision in running)
    usual = max(counts, key=lambda number: (counts[number], number), default=ledger.last_valid)
    return ledger.get(usual)


def failed_attempt(ledger: Ledger, running: Collection[Revision]) -> Revision | None:
    """The newest change, if it never became the fleet's config. A trial ends once put back."""
    for revision in reversed(ledger.revisions):
        if revision.number <= (ledger.wanted or 0):
            break
        if is_unfinished(revision) and (not revision.trial or revision in running):
            return revision
    wanted = ledger.get(ledger.wanted)
    return wanted if wanted and wanted.outcome == "rejected" else None


def revert_aim(
    ledger: Ledger, database: str | None, target: Revision | None, undone: Revision | None
) -> Revision | None:
    """A database goes back to what it held itself, unless a pushed revision covers it."""
    own = own_revision(ledger, database, undone) if undone else None
    if target and target.databases:
        return own if undone else target if target.fits(database) else None
    return target if target and target.pushed else own or target


def with_head(ledger: Ledger, revision: Revision | None) -> list[Revision | None]:
    """With the real change, if it only has other upstream targets than that."""
    return [revision, ledger.get(revision.series) if revision else None]


def left_behind(target: Revision, revisions: Iterable[Revision | None]) -> tuple[int, ...]:
    """Those that a revert to `target` marks as reverted."""
    left = {r.number for r in revisions if r and r.digest != target.digest and not is_bad(r)}
    return tuple(sorted(left))


def revert_choices(ledger: Ledger, current: Revision) -> list[Revision]:
    """Where a revert from `current` may go, best first."""
    return sorted(
        (
            r
            for r in ledger.revisions
            if r.number < current.number
            and r.landed
            and not r.databases
            and not is_bad(r)
            and not known_bad(ledger, r.digest)
            and r.head != current.head
        ),
        key=lambda r: -r.landed,
    )


def own_revision(ledger: Ledger, database: str | None, before: Revision) -> Revision | None:
    """What a database was seen to hold before that revision."""
    own = [
        r
        for r in ledger.revisions
        if database in r.databases
        and r.number < before.number
        and not is_bad(r)
        and r.head != before.head
    ]
    return own[-1] if own else None
