"""Which revision a gateway should run."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import TypeVar

from engine.history.ledger import Ledger, Revision

T = TypeVar("T", bound=Hashable)


def most(values: Iterable[T]) -> T | None:
    """The value that is more common than any other."""
    first, second, *_ = [*Counter(values).most_common(2), (None, 0), (None, 0)]
    return first[0] if first[1] > second[1] else None


def majority(values: Sequence[T]) -> T | None:
    """The value that more than half have."""
    value = most(values)
    return value if 2 * values.count(value) > len(values) else None


def is_bad(revision: Revision) -> bool:
    return revision.outcome in ("rejected", "reverted")


def known_bad(ledger: Ledger, digest: str | None) -> Revision | None:
    """The revision that keeps this content from being sent unasked: its last verdict, if bad."""
    judged = [r for r in ledger.with_digest(digest) if r.outcome != "observed"]
    last = max(judged, key=lambda r: r.judged, default=None)
    return last if last and is_bad(last) else None


def desired_revisions(ledger: Ledger, database: str | None) -> list[Revision]:
    """What a gateway should run: the first of these that it can."""
    if pinned := ledger.get(ledger.pins.get(database or "")):
        return [pinned]
    earlier = sorted((r for r in ledger.revisions if r.outcome == "valid"), key=lambda r: -r.landed)
    chosen = [ledger.get(ledger.wanted), ledger.get(ledger.last_valid)]
    found: dict[str | None, Revision] = {}
    for revision in [*chosen, *(r for r in earlier if not known_bad(ledger, r.digest))]:
        if revision and not is_bad(revision) and revision.fits(database):
            # What was only seen on DB-less gateways never goes into a database unasked.
            if not database or revision.outcome == "valid":
                found.setdefault(revision.digest, revision)
    return list(found.values()) if any(chosen) else []


def revision_of(ledger: Ledger, digest: str | None, database: str | None = None) -> Revision | None:
    """The revision to name a running config by."""
    current = (ledger.intent.revision if ledger.intent else None, ledger.wanted, ledger.last_valid)
    return max(
        ledger.with_digest(digest),
        key=lambda r: (
            r.fits(database),
            r.outcome != "rejected",
            r.number in current,
            r.number,
        ),
        default=None,
    )


def is_earlier(ledger: Ledger, digest: str | None) -> bool:
    """Whether a gateway on this content is behind, rather than changed by someone."""
    last_valid = ledger.get(ledger.last_valid)
    latest = last_valid.landed if last_valid else 0
    return any(r.pushed or 0 < r.landed <= latest for r in ledger.with_digest(digest))


def is_familiar(ledger: Ledger, digest: str | None) -> bool:
    """Whether history knew this content when the fleet was last written to."""
    # An attempt that was blocked wrote nothing, so it proves nothing.
    sent = (r.number for r in ledger.revisions if r.pushed and r.outcome != "rejected")
    written = max(sent, default=ledger.last_valid or 0)
    return any(r.pushed or r.number <= written for r in ledger.with_digest(digest))


def is_unfinished(revision: Revision) -> bool:
    """A trial, or a rollout that was stopped or is still under way."""
    return revision.pushed and revision.outcome == "observed" and not revision.landed
