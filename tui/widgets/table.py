"""Rows in columns that fit the width that there is."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Generic, Literal, TypeVar

from textual import events
from textual.message import Message

from tui.text import Line, fit, join, width_of
from tui.widgets.rows import Rows

T = TypeVar("T")


@dataclass(frozen=True)
class Column(Generic[T]):
    title: str
    cell: Callable[[T], Line]
    least: int | None = None
    """How far it may be squeezed. None means not at all."""
    spare: int = 0
    """Columns with the highest number are the first to go when there is no room. 0 never goes."""
    optional: bool = False
    """Left out while no line in view has anything in it."""
    keep: Literal["start", "end"] = "start"
    prose: bool = False
    """It gets the width that the other columns leave. They try to leave `least`."""


@dataclass
class TitleClicked(Message):
    title: str


class Table(Rows[T]):
    HEADING_LINES = 1

    def __init__(self, identify: Callable[[T], Hashable], *, id: str | None = None) -> None:
        super().__init__(lambda item: [], identify, id=id)
        self.columns: Sequence[Column[T]] = ()
        self.sorted_by: tuple[str, bool] | None = None
        """A column's title, and whether the order is reversed."""
        self._widest: dict[str, int] = {}
        self._cells: dict[int, dict[str, Line]] = {}
        self._edges: list[tuple[int, str]] = []

    def remeasure(self) -> None:
        """Columns only grow, so that they do not jump. This lets them shrink."""
        self._widest.clear()
        self.repaint()

    def repaint(self) -> None:
        self._cells.clear()
        super().repaint()

    def _cells_of(self, item: T) -> dict[str, Line]:
        """Kept until the next repaint, so that scrolling makes only the lines that are new."""
        if id(item) not in self._cells:
            cells = self._cells[id(item)] = {c.title: c.cell(item) for c in self.columns}
            for title, cell in cells.items():
                self._widest[title] = max(self._widest.get(title, 0), width_of(cell))
        return self._cells[id(item)]

    def lines(self, items: Sequence[T], width: int) -> list[Line]:
        rows = [self._cells_of(item) for item in items]
        wanted = [c for c in self.columns if not c.optional or any(row[c.title] for row in rows)]
        sizes, gap = self._lay_out(wanted, width)
        shown = [(column, sizes[column.title]) for column in wanted if sizes.get(column.title)]
        edges = accumulate(size + len(gap) for _, size in shown)
        self._edges = [(edge, column.title) for edge, (column, _) in zip(edges, shown, strict=True)]
        heading: dict[str, Line] = {c.title: [(self._title(c), "dim")] for c in wanted}
        return [
            join((fit(row[column.title], size, column.keep) for column, size in shown), gap)
            for row in (heading, *rows)
        ]

    def _title(self, column: Column[T]) -> str:
        if self.sorted_by and self.sorted_by[0] == column.title:
            return column.title + "↑↓"[self.sorted_by[1]]
        return column.title

    def _lay_out(self, columns: list[Column[T]], width: int) -> tuple[dict[str, int], str]:
        whole = {c.title: max(self._widest.get(c.title, 0), len(self._title(c))) for c in columns}
        sizes = {c.title: min(whole[c.title], c.least or 0) for c in columns if c.prose}
        sizes = whole | sizes

        def excess(gap: int) -> int:
            return sum(sizes.values()) + gap * (len(sizes) - 1) - width

        for column in sorted(columns, key=lambda c: -c.spare):
            if column.spare and excess(2) > 0:
                del sizes[column.title]
        gap = 2 if excess(2) <= 0 else 1
        for column in columns:
            if column.least is not None and column.title in sizes:
                size = sizes[column.title] - excess(gap)
                least = 1 if column.prose else column.least
                sizes[column.title] = min(whole[column.title], max(least, size))
        return sizes, " " * gap

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset and offset.y == 0:
            title = next((title for edge, title in self._edges if offset.x <= edge), None)
            if title:
                self.post_message(TitleClicked(title))

    def on_resize(self) -> None:
        self.remeasure()
