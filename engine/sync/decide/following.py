"""What auto-sync, in any process, has done with its source and will do next."""

from engine.history.ledger import Ledger
from engine.sync.decide.desired import is_unfinished


def last_handled(ledger: Ledger, source: str) -> str | None:
    """The digest of the source when auto-sync last dealt with it."""
    if ledger.following:
        return ledger.following.handled
    # An older kongtui keeps no such note.
    own = [r for r in ledger.revisions if r.pushed and r.origin == source]
    return own[-1].digest if len(own) and not is_unfinished(own[-1]) else None


def next_rollout(ledger: Ledger) -> str | None:
    """What starts when the fleet is resumed."""
    note = ledger.following
    if not note or not note.waiting:
        return None
    when = "when it starts again" if note.stopped else "as soon as the fleet is resumed"
    return f"Auto-sync by {note.who} rolls out {note.source} {when}: {note.waiting}."


def other_source(ledger: Ledger, source: str, digest: str | None) -> str | None:
    """A warning for a push of `source`, if auto-sync will replace it."""
    note = ledger.following
    if not note or note.stopped or digest == note.handled:
        return None
    which = "its own copy of " if note.source == source else "another source, "
    return (
        f"Auto-sync (`kongtui run`) by {note.who} follows {which}{note.source}. "
        "The next change there replaces this push, so make this change there too."
    )
