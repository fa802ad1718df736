"""The matrix: a row for each finding, a column for each profile."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from textual.app import ComposeResult

from engine.config.finding import SEVERITIES, Finding
from engine.sync.views import GatewayView
from engine.sync.words import count
from tui import words
from tui.keys import keymap
from tui.screens.operations import OperatingPage, write_keys
from tui.text import Line, Span, fit, join, matches, plain
from tui.widgets.fleet_table import SORTS
from tui.widgets.prose import Prose
from tui.widgets.table import Column, Table

_VERDICTS: dict[str, Span] = {
    "refused": ("✗", "bad"),
    "held": ("✗", "bad"),
    "affected": ("▲", "warn"),
    "rewritten": ("≈", "info"),
    "not checked": ("?", "warn"),
    "ok": ("✓", "dim"),
}
_EFFECTS = {
    "no-effect": "ignored",
    "route-tie": "tie",
    "generated-value": "random",
    "certificate-expiry": "expiry",
    "upgrade": "changed",
}
"""What happens on an affected profile, by rule."""
_VALUE_WIDTH = 20


@dataclass(frozen=True)
class Profile:
    title: str
    names: frozenset[str]
    known: bool


def _profiles(gateways: Sequence[GatewayView]) -> list[Profile]:
    groups: dict[str | None, list[GatewayView]] = defaultdict(list)
    for gateway in gateways:
        groups[gateway.profile].append(gateway)

    def order(members: list[GatewayView]) -> tuple[list[str], bool, str]:
        first = members[0]
        return (
            SORTS["VERSION"](first) if first.profile else [],
            first.dbmode == "off",
            first.profile or "",
        )

    return [
        Profile(name or "unknown", frozenset(g.name for g in members), bool(name))
        for name, members in sorted(groups.items(), key=lambda group: order(group[1]), reverse=True)
    ]


def _verdict(profile: Profile, finding: Finding) -> str:
    if finding.gateways and profile.names.isdisjoint(finding.gateways):
        return "ok" if profile.known else "not checked"
    if finding.severity == "error":
        return "held" if finding.rule == "held" else "refused"
    if finding.rule in ("rewritten", "not-checked"):
        return finding.rule.replace("-", " ")
    return "affected"


def _value(profile: Profile, finding: Finding) -> str | None:
    found = (value for value, names in finding.values if not profile.names.isdisjoint(names))
    return next(found, "not there") if finding.values and profile.known else None


def _cell(profile: Profile, brief: bool, finding: Finding) -> Line:
    verdict = _verdict(profile, finding)
    sign, tone = _VERDICTS[verdict]
    if finding.severity == "note" and verdict == "affected":
        tone = "dim"
    if value := _value(profile, finding):
        widest = max(len(profile.title), 10) if brief else _VALUE_WIDTH
        return fit([(value, tone)], min(len(value), widest))
    word = _EFFECTS.get(finding.rule, verdict) if verdict == "affected" else verdict
    return [(f"  {sign}" if brief else f"{sign} {word}", tone)]


def _title(finding: Finding) -> Line:
    return words.said(words.LEVELS[finding.severity], words.subject(finding) or finding.message, "")


def _searchable(f: Finding) -> str:
    return f"{f.severity} {f.rule} {words.subject(f)} {f.message} {f.place}"


def _in_full(finding: Finding) -> list[Line]:
    lines: list[Line] = [words.finding_line(finding)]
    lines += [[("fix ", "key"), (finding.hint, "")]] if finding.hint else []
    return [*lines, [(f"on  {words.some(finding.gateways, 6) or 'every gateway'}", "dim")]]


class ConflictsScreen(OperatingPage):
    TITLE = "Check"
    BINDINGS = keymap(*write_keys("the fleet")[:2])

    def __init__(self) -> None:
        super().__init__()
        self.main = self._table = Table[Finding](lambda f: (f.rule, f.entity, f.field, f.message))
        self._legend = Prose(id="legend")
        self._detail = Prose(id="detail", classes="pane")
        self._listed: tuple[Sequence[Finding], str] | None = None
        self._shown: list[Finding] = []

    def body(self) -> ComposeResult:
        yield self._table
        yield self._legend
        yield self._detail

    def draw(self) -> None:
        snapshot, query = self.snapshot, self.wanted_text
        profiles = _profiles(snapshot.gateways)
        brief = self.size.width < 44 + 14 * len(profiles)
        self._table.columns = [
            Column("FINDING", _title, least=24, prose=True),
            *(Column(p.title, partial(_cell, p, brief)) for p in profiles),
            Column(
                "WHERE", lambda f: [(f.place, "info")] if f.place else [], spare=1, optional=True
            ),
            Column("WHAT", lambda f: [(f.message, "dim")], least=60, spare=2, prose=True),
        ]
        if self._listed != (snapshot.findings, query):
            self._listed = snapshot.findings, query
            self._shown = [f for f in snapshot.findings if matches(query, _searchable(f))]
        if snapshot.checked is None:
            notice = words.loading("Waiting for the check")
        elif snapshot.findings:
            notice = words.empty("No finding matches the filter.")
        else:
            notice = [words.said(("✓", "good"), f"No findings in {snapshot.checked}.")]
        self._table.show(self._shown, notice)
        counts = Counter(finding.severity for finding in self._shown)
        tally = [count(counts[level], level) for level in SEVERITIES if counts[level]]
        about = f"Findings in {snapshot.checked}" if snapshot.checked else "Findings"
        self._table.name_as(" · ".join([about, *tally]))
        signs = [words.said(sign, name, "dim") for name, sign in _VERDICTS.items()]
        self._legend.show([join(signs, "  ")] if brief and self._shown else [])
        finding = self._table.current
        self._detail.name_as(f"{finding.severity} · {finding.rule}" if finding else "")
        self._detail.show(_in_full(finding) if finding else [])

    def copied(self) -> str:
        return "\n".join(map(plain, _in_full(self._table.current))) if self._table.current else ""
