"""What has moved on since an earlier revision: time, and the addresses of upstream targets."""

import time

from engine.config.diff import same
from engine.config.finding import Finding
from engine.config.model import Config
from engine.config.spelling import is_address
from engine.history.ledger import Ledger, Revision
from engine.sync.words import count, gap_before, span

_OLD = 86400


def take_targets(old: Config, now: Config) -> Config:
    """Upstreams that are gone now keep their old targets."""
    shared = old.of("upstreams").keys() & now.of("upstreams").keys()
    kept = [e for e in old if e.type != "targets" or e.fields.get("upstream") not in shared]
    taken = [e for e in now.of("targets").values() if e.fields.get("upstream") in shared]
    return old.with_entities([*kept, *taken])


def same_targets(old: Config, now: Config) -> bool:
    both = (old, take_targets(old, now))
    return same(*(Config(config.of("targets").values()) for config in both))


def age_warning(target: Revision) -> list[Finding]:
    age = time.time() - target.time
    if age < _OLD:
        return []
    hint = "Read the diff: all that was added since then goes too."
    return [Finding("warning", "old-revision", f"r{target.number} is {span(age)} old", hint)]


def gap_warning(ledger: Ledger, target: Revision, current: Revision | None) -> list[Finding]:
    last = current.number if current else 0
    gaps = [r for r in ledger.revisions if r.gap and target.number < r.number <= last]
    if not gaps:
        return []
    message = f"history has a gap: {gap_before(gaps[0])}"
    hint = f"The fleet may have run a newer good config than r{target.number}. Read the diff."
    return [Finding("warning", "history-gap", message, hint)]


def stale_targets_warning(old: Config, now: Config) -> list[Finding]:
    gone = [
        str(target.fields.get("target"))
        for key, target in old.of("targets").items()
        if key not in now.of("targets") and is_address(str(target.fields.get("target")))
    ]
    if not gone:
        return []
    listed = ", ".join(gone[:3]) + (", ..." if len(gone) > 3 else "")
    message = (
        f"this brings back {count(len(gone), 'IP target')} that the fleet no longer has: {listed}"
    )
    hint = "They may be pods that are gone. --keep-targets keeps the current ones."
    return [Finding("warning", "stale-target", message, hint)]
