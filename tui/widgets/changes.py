"""A diff by entity and field. The first lines show at once, and the rest arrive behind them."""

import json
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from engine.config.diff import Action, Change, reading_order
from engine.config.kinds import kind_of
from engine.config.owners import Others
from engine.routing.effects import Impact
from engine.sync.plan import ChangeSet
from tui import journeys, words
from tui.keys import key
from tui.link import Link
from tui.text import Line, Span, Tone, join, matches, plain
from tui.widgets.rows import Rows

SIDEWAYS_KEYS = [
    key("right", "sideways(40)", "right", "Scroll long lines to the right."),
    key("left", "sideways(-40)", "left", "Scroll long lines to the left."),
]
BATCH_SECONDS = 0.01
_ACTIONS: dict[Action, Span] = {
    "create": ("+", "good"),
    "update": ("~", "warn"),
    "delete": ("-", "bad"),
}
_DONE = {"create": "added", "update": "changed", "delete": "removed"}

Block = tuple[str | None, Sequence[Line]]
"""What the filter looks in (None to be always shown), and its lines."""


def _value(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _in_name(value: object, change: Change) -> bool:
    return value in change.name.replace(",", " ").split()


def _change(change: Change, owner: str | None) -> Block:
    sign, tone = _ACTIONS[change.action]
    shape = kind_of(change.type)
    kind = shape.singular
    # For an added or removed entity, these fields only repeat its name.
    said = () if change.action == "update" else ("name", "target", shape.name, *shape.references)
    # Tuples, because the garbage collector stops tracking them.
    whose = f"  [{change.k8s_object or owner}]" if change.k8s_object or owner else ""
    lines: list[Line] = [((f"{sign} {kind} ", tone), (change.title, "bold"), (whose, "info"))]
    for field in change.fields_for_people:
        sides: tuple[tuple[str, Tone, object], ...]
        sides = ("-", "bad", field.before), ("+", "good", field.after)
        for mark, side, value in sides:
            if value is not None and not (field.path in said and _in_name(value, change)):
                line: Line
                line = (f"    {mark} ", side), (f"{field.path}: ", ""), (_value(value), side)
                if field.variables and (mark == "+" or field.after is None):
                    line = (*line, (f"  from {', '.join(field.variables)}", "dim"))
                lines.append(line)
    return (
        f"{change.action} {_DONE[change.action]} {kind} {change.name} {change.title}{whose}",
        tuple(lines),
    )


def _heading(changes: ChangeSet) -> Line:
    actions = Counter(change.action for change in changes.changes)
    tally: list[Line] = [
        [(f"{sign}{actions[action]:,} {_DONE[action]}", tone)]
        for action, (sign, tone) in _ACTIONS.items()
        if actions[action]
    ]
    where: Line = [(f"on {words.some(changes.gateways, 2)}", "dim")] if changes.gateways else []
    return join([*(tally or [[("= no differences", "bold")]]), where], "  ")


def _blocks(sets: Sequence[ChangeSet], others: Sequence[Others]) -> Iterator[Block]:
    for index, changes in enumerate(sorted(sets, key=lambda s: not s.changes)):
        yield None, [[], _heading(changes)] if index else [_heading(changes)]
        for change in reading_order(changes.changes):
            yield _change(change, changes.owner_of(change))
    if others and not sets:
        yield None, [[("= no differences in what kongtui owns", "bold")]]
    for group in others:
        yield None, [[], [(f"Not compared: {len(group):,} more that kongtui does not own", "bold")]]
        for other in group:
            text = f"{kind_of(other.type).singular} {other.name}"
            yield f"{text} {other.owner}", [((f"  {text}", ""), (f"  [{other.owner}]", "dim"))]


def _batch(blocks: Iterator[Block], _: object) -> list[Block]:
    """As many as can be worked out without holding up the engine's polls."""
    deadline, batch = time.monotonic() + BATCH_SECONDS, []
    for block in blocks:
        batch.append(block)
        if time.monotonic() > deadline:
            break
    return batch


class Changes(Rows[Line]):
    def __init__(self) -> None:
        super().__init__(lambda line: line)
        self._blocks: list[Block] = []
        self._shown: list[Line] = []
        self._query = ""
        self.impact = Impact()

    def say(self, notice: Sequence[Line]) -> None:
        self.workers.cancel_group(self, "diff")
        self._blocks, self._shown, self.impact = [], [], Impact()
        self.rewind()
        self.show(self._shown, notice)

    def load(
        self,
        link: Link,
        sets: Sequence[ChangeSet],
        preface: Sequence[Line] = (),
        others: Sequence[Others] = (),
        impact: Impact | None = None,
    ) -> None:
        self.say(words.loading("Comparing"))
        if impact and (sets or not impact.complete):
            self.impact = impact
            width, has_key = (
                self.size.width or self.app.size.width,
                hasattr(self.screen, "action_impact"),
            )
            lines = journeys.impact_lines(impact, width - 4, with_key=has_key)
            self._add([(None, [*lines, []])])
        if preface:
            self._add([(None, [*preface, []])])

        async def fill() -> None:
            blocks = _blocks(sets, others)
            while batch := await link.call(partial(_batch, blocks)):
                self._add(batch)
            if not self._blocks:
                self.show((), words.empty("= no differences"))

        self.run_worker(fill, group="diff")  # type: ignore[arg-type]

    def _add(self, blocks: Sequence[Block]) -> None:
        self._blocks += blocks
        self._extend(blocks)

    def _extend(self, blocks: Sequence[Block]) -> None:
        for about, lines in blocks:
            if about is None or not self._query or matches(self._query, about):
                self._shown += lines
        self.show(self._shown)

    def narrow(self, query: str) -> None:
        """Keep the entities whose action, type, name or Kubernetes object match."""
        if query != self._query:
            self._query = query
            if self._blocks:
                self._shown = []
                self._extend(self._blocks)

    def text(self) -> str:
        return "\n".join(map(plain, self._shown))
