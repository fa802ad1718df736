"""The impact of a change, as text for a terminal and as Markdown for a pull request."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import click

from engine.config.diff import Change
from engine.config.kinds import kind_of
from engine.errors import Refused
from engine.routing import summary
from engine.routing.effects import SEVERE, Impact
from engine.sync.plan import Comparison
from engine.sync.words import count, some
from engine.text import printable
from kongtui.call import Call
from kongtui.output import print_json, say

ROWS_IN_A_PLAN = 20
ROWS_IN_A_DIFF = 200
_ROWS_IN_MARKDOWN = 50
_CHANGE_LINES = 300
_LONGEST_LINE = 140
"""With these limits, the Markdown stays within the 65,536 characters of a comment on GitHub."""


def _gateways(impact: Impact, rows: Sequence[summary.Row]) -> list[str]:
    """For each row. They are named only if some gateways with an effect do not have this one."""
    affected = len({name for group in {e.gateways for e in impact.effects} for name in group})
    groups = (row.effect.gateways for row in rows)
    return [f"on {some(group)}" if 0 < len(group) < affected else "" for group in groups]


def show(impact: Impact, most: int = ROWS_IN_A_PLAN, *, err: bool = False) -> None:
    rows, left_out = summary.rows(impact, most)
    if rows:
        say(f"Impact on requests: {summary.tally(impact)}", err=err)
    elif impact.complete:
        say("Impact on requests: none.", err=err)
    widths = [
        min(50, max((len(getattr(r, n)) for r in rows), default=0)) for n in ("request", "before")
    ]
    for row, where in zip(rows, _gateways(impact, rows), strict=True):
        notes = ", ".join(filter(None, (row.note, where)))
        cells = row.label.ljust(12), row.request.ljust(widths[0]), row.before.ljust(widths[1])
        text = "  ".join((*cells, "->", row.after))
        tone = "error" if row.kind in SEVERE else ""
        say(f" {text}" + (f"  ({notes})" if notes else ""), tone=tone, err=err)
    if left_out:
        say(f"   ... and {left_out:,} more; `-o json` lists all.", err=err)
    for gap in impact.gaps:
        say(f"The impact is not complete. {impact.hide(gap)}.", tone="warning", err=err)


def refuse(call: Call, denial: Refused, data: dict[str, Any]) -> NoReturn:
    """The JSON of the refusal also holds `data`, so that a script can see what was denied."""
    if not call.json:
        raise denial
    print_json({"findings": [], **data, "error": denial.message, "hint": denial.hint, "ok": False})
    call.exit(denial.exit_code)


def _code(text: str) -> str:
    """Text as a table's cell, in which nothing is read as Markdown."""
    text = printable(text[:_LONGEST_LINE]).replace("|", "\\|")
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def markdown(comparison: Comparison, refusal: Refused | None) -> None:
    click.echo("\n".join(_markdown(comparison, refusal)))


def _markdown(comparison: Comparison, refusal: Refused | None) -> Iterator[str]:
    impact = comparison.impact
    nothing = "none" if impact.complete else "not known"
    yield from (f"### Impact on requests: {summary.tally(impact) or nothing}", "")
    if refusal:
        yield from ("> [!CAUTION]", f"> {refusal.message}", "")
    rows, left_out = summary.rows(impact, _ROWS_IN_MARKDOWN)
    if rows:
        yield from ("| Kind | Example request | Before | After | |", "|---|---|---|---|---|")
    for row, where in zip(rows, _gateways(impact, rows), strict=True):
        kind = f"**{row.kind.upper()}**" if row.kind in SEVERE else row.kind
        notes = ", ".join(filter(None, (row.note, where and _code(where))))
        cells = " | ".join(map(_code, (row.request, row.before, row.after)))
        yield f"| {kind} | {cells} | {notes} |"
    yield from [f"\nAnd {left_out:,} more."] if left_out else []
    for gap in impact.gaps:
        yield f"\n**The impact is not complete:** {_code(impact.hide(gap))}"
    for finding in comparison.obstacles[:20]:
        place = f" at {_code(finding.place)}" if finding.place else ""
        yield f"\n**Error**{place}: {_code(finding.message)}"
    if comparison.unknown:
        yield f"\n**Could not be compared:** {_code(', '.join(comparison.unknown))}"
    room = _CHANGE_LINES // max(1, len(comparison.sets))
    for group in comparison.sets:
        lines = [line for change in group.changes[:room] for line in _change_lines(change)]
        cut = ["# and more; `kongtui diff` lists all"] * (
            max(len(lines), len(group.changes)) > room
        )
        title = count(len(group.changes), "entity changes", "entities change")
        yield f"\n<details><summary>{title}</summary>\n\n```diff"
        yield from [f"# on {printable(some(group.gateways))}"] if len(comparison.sets) > 1 else []
        yield from (printable(line[:_LONGEST_LINE]) for line in [*lines[:room], *cut])
        yield "```\n\n</details>"
    if not comparison.sets and not comparison.unknown:
        yield "\nNo differences."


def _change_lines(change: Change) -> Iterator[str]:
    """Each starts with a sign, so that none can close the block."""
    sign = {"create": "+", "update": "!", "delete": "-"}[change.action]
    yield f"{sign} {kind_of(change.type).singular} {change.name}"
    for field in change.fields if change.action != "delete" else ():
        for mark, value in (("-", field.before), ("+", field.after)):
            if value is not None:
                yield f"{mark}     {field.path}: {json.dumps(value, ensure_ascii=False)}"
