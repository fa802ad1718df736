"""What most gateways run, and how that moves the ledger. A store may run these again."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from engine.history.ledger import Ledger, Revision
from engine.sync.decide import desired


def usual(contents: Sequence[str], ledger: Ledger) -> str | None:
    """The most common config. In a tie it is the one that the fleet was last seen to agree on."""
    counts = Counter(contents)
    most = max(counts.values(), default=0)

    def standing(content: str) -> tuple[int, bool]:
        revisions = ledger.with_digest(content)
        landed = max((revision.landed for revision in revisions), default=0)
        latest = landed == max((r.landed for r in ledger.revisions), default=0)
        return landed if latest else 0, any(revision.from_controller for revision in revisions)

    tied = [content for content, number in counts.items() if number == most]
    if len(tied) < 2:
        return next(iter(tied), None)
    first, second, *_ = sorted(tied, key=standing, reverse=True)
    return first if standing(first) > standing(second) else None


def seen_again(ledger: Ledger, digest: str, now: float, who: str) -> Revision | None:
    """The new revision for a config that the fleet ran earlier, if it is one."""
    revision = desired.revision_of(ledger, digest)
    latest = max(ledger.revisions, key=lambda r: r.landed, default=None)
    if not revision or not latest:
        return None
    if not ((revision.landed and latest.digest != digest) or desired.is_bad(revision)):
        return None
    # Upstream targets may come back to what they were, and that is no real change either.
    churn = latest.head == revision.head and latest.outcome == revision.outcome == "observed"
    again = replace(revision, outcome="observed", time=now, origin="seen again", problem="")
    again = replace(again, author="unknown", noticed_by=who, landed=0, pushed=False)
    return replace(again, number=0, series=revision.head if churn else None)


def note_majority(
    ledger: Ledger, digest: str, again: Revision | None, *, managed: bool, booted: bool
) -> None:
    """What most gateways run is somewhere to revert to, and last valid if nothing else is."""
    # With nothing of ours to go by, the fleet's own changes are the timeline.
    leads = managed or ledger.wanted is None
    revision = desired.revision_of(ledger, digest)
    if not revision or revision.databases or ledger.intent:
        return
    last_valid = ledger.get(ledger.last_valid)
    if not leads and (desired.known_bad(ledger, digest) or revision.outcome != "observed"):
        return
    if leads:
        if seen_again(ledger, digest, 0, ""):  # Unless another process has added it since.
            if not again:
                return
            revision = ledger.add(again)
    elif last_valid and (booted or revision.pushed):
        return
    if not revision.landed:
        ledger.land(revision.number)
    if managed and revision.outcome == "observed":
        give_way(ledger)
    if not last_valid or (ledger.wanted is None and not revision.returns):
        ledger.last_valid = revision.number


def give_way(ledger: Ledger) -> None:
    """The controller has overwritten what kongtui wrote, and has the last word."""
    if ledger.wanted and ledger.pause and ledger.pause.revert:
        ledger.pause = None
    ledger.wanted, ledger.pins = None, {}
