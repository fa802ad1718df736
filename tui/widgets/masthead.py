"""The top of every screen: which fleet this is, how it is, and what kongtui is doing to it."""

import time

from engine.sync.views import Mode, Snapshot
from engine.sync.words import count
from tui.text import Line, Span, Tone, join, spread, width_of
from tui.widgets.prose import Prose
from tui.words import span_of

MODES: dict[Mode, tuple[Tone, str]] = {
    "read-only": ("info-badge", "kongtui changes nothing. It sends only GET requests."),
    "managed": ("warn-badge", "A controller writes this fleet's config, and kongtui does not."),
    "standby": ("badge", "Another kongtui is the leader. This one waits."),
    "manual": ("badge", "Nothing is written until you confirm it."),
    "auto-refill": ("good-badge", "Empty and pending gateways get their config automatically."),
    "auto-sync": ("good-badge", "As AUTO-REFILL, and each change of the source rolls out."),
}
FROZEN_SECONDS = 5


def _badge(text: str, tone: Tone) -> Line:
    return [(f" {text} ", tone)]


def _tally(snapshot: Snapshot) -> Line:
    total = len(snapshot.gateways)
    known = [g for g in snapshot.gateways if not g.waiting and not g.stale]
    healthy = sum(g.health == "healthy" for g in known)
    in_sync = sum(g.sync == "in-sync" for g in known)

    def share(number: int, text: str) -> Span:
        return (f"{number:,} {text}", "good" if number == total > 0 else "warn")

    gateways: Span = (f"{count(total, 'gateway')}: ", "")
    synced, valid = share(in_sync, "in sync"), snapshot.last_valid
    # After a rollback nothing runs the wanted revision, and that is as it should be.
    if valid and not in_sync:
        if back := sum(g.sync == "fallback" and g.revision == valid.number for g in known):
            synced = share(back, f"on r{valid.number}")
    return [gateways, share(healthy, "healthy"), (", ", ""), synced]


def _revisions(snapshot: Snapshot) -> list[Line]:
    wanted, valid = snapshot.wanted, snapshot.last_valid
    bad: Line = [(" ✗", "bad")] if wanted and wanted.outcome == "rejected" else []
    return [
        [("wanted ", "dim"), (f"r{wanted.number}", "bold") if wanted else ("none", "dim"), *bad],
        [("last valid ", "dim"), (f"r{valid.number}", "bold") if valid else ("none", "dim")],
    ]


class Masthead(Prose):
    def draw(self, snapshot: Snapshot | None, *, read_only: bool, simulated: bool) -> None:
        width = self.app.size.width - 2
        name: Line = [("kongtui", "key")]
        badges = [_badge("SIMULATED", "warn-badge")] if simulated else []
        if snapshot is None:
            badges += [_badge("READ-ONLY", MODES["read-only"][0])] if read_only else []
            self.show([spread(name, join(badges, " "), width)])
            return
        if (age := time.time() - snapshot.time) > FROZEN_SECONDS:
            badges.append(_badge(f"STALE {span_of(age)}", "bad-badge"))
        elif snapshot.fleet.stale:
            badges.append(_badge("CLUSTER STALE", "warn-badge"))
        if snapshot.overrides:
            badges.append(_badge(count(len(snapshot.overrides), "override").upper(), "info-badge"))
        if snapshot.pause:
            badges.append(_badge("PAUSED", "warn-badge"))
        badges.append(_badge(snapshot.mode.upper(), MODES[snapshot.mode][0]))
        fleet = snapshot.fleet
        context = f"{fleet.context} / " if fleet.context else ""
        left = join([name, [(context, ""), (fleet.title, "bold")]], "  ")
        right = join(badges, " ")
        facts = join([_tally(snapshot), *_revisions(snapshot)])
        if snapshot.source and width_of(facts) + 20 <= width:
            facts += [("   source ", "dim"), (snapshot.source, "")]
        # The margin lets a badge come and go without moving the whole screen.
        if width_of(left) + width_of(facts) + max(45, width_of(right) + 6) <= width:
            self.show([spread(join([left, facts], "    "), right, width)])
        else:
            self.show([spread(left, right, width), spread(facts, [], width)])
