"""A list that costs the same to draw whether it has ten items or a million."""

from collections.abc import Callable, Hashable, Sequence
from typing import Generic, Literal, TypeVar

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.cache import LRUCache
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from engine.text import printable
from tui.text import LONGEST, STYLES, Line, Tone, fit, wrap
from tui.widgets.titled import Titled

T = TypeVar("T")
Move = Literal["down", "up", "top", "bottom", "page-down", "page-up"]


class Moved(Message):
    """The cursor is on another item."""


class Chosen(Message):
    """An item was double-clicked."""


class Rows(ScrollView, Titled, Generic[T], can_focus=False, inherit_bindings=False):
    """Only the lines in view are ever made, and only those that changed are repainted.

    With `identify` there is a cursor, which stays on its item when the list changes. The screen
    owns the keys.
    """

    ALLOW_SELECT = False
    COMPONENT_CLASSES = {"rows--cursor"}  # noqa: RUF012
    HEADING_LINES = 0

    def __init__(
        self,
        draw: Callable[[T], Line],
        identify: Callable[[T], Hashable] | None = None,
        *,
        id: str | None = None,
    ) -> None:
        super().__init__(id=id)
        self.auto_links = False
        self.items: Sequence[T] = ()
        self.cursor = 0
        self._draw = draw
        self._identify = identify
        self._steered = False
        self._notice: Sequence[Line] = ()
        self._shift = 0
        self._frame: list[tuple[Line, bool]] = []
        self._made: list[Line] = []
        self._made_for: tuple[int, Size] | None = None
        self._strips: LRUCache[Hashable, Strip] = LRUCache(256)
        self._tones: dict[tuple[Tone, bool], Style] = {}

    @property
    def current(self) -> T | None:
        return self.items[self.cursor] if self.items else None

    @property
    def page(self) -> int:
        return max(1, self.size.height - self.HEADING_LINES)

    def show(self, items: Sequence[T], notice: Sequence[Line] = ()) -> None:
        """`notice` is shown if the list is empty. An untouched cursor stays on the first item."""
        was, identify = self.current, self._identify
        self.items, self._notice = items, notice
        cursor = self.cursor = max(0, min(self.cursor, len(items) - 1))
        if identify and was is not None and self._steered and items:
            name = identify(was)
            if identify(items[cursor]) != name:
                self.cursor = next((i for i, x in enumerate(items) if identify(x) == name), cursor)
        self.virtual_size = Size(0, len(items) + self.HEADING_LINES)
        if self.cursor != cursor:
            self._reveal()
        self.repaint()

    def rewind(self) -> None:
        self.cursor, self._steered, self._shift = 0, False, 0
        self.scroll_to(y=0, animate=False)

    def move(self, move: Move) -> None:
        everything = len(self.items)
        step = {"down": 1, "page-down": self.page, "bottom": everything}
        step |= {"up": -1, "page-up": -self.page, "top": -everything}
        if self._identify:
            self.point_at(self.cursor + step[move])
        else:
            self.scroll_to(y=self.scroll_offset.y + step[move], animate=False)

    def shift(self, columns: int) -> None:
        """Scroll sideways."""
        self._shift = max(0, min(LONGEST, self._shift + columns))
        self.refresh()

    def point_at(self, index: int) -> None:
        self.cursor, self._steered = max(0, min(index, len(self.items) - 1)), True
        self._reveal()
        self._paint()
        self.post_message(Moved())

    def _reveal(self) -> None:
        top = max(self.cursor - self.page + 1, min(self.scroll_offset.y, self.cursor))
        # Forced, as a list that has just grown has no scrollbar yet.
        self.scroll_to(y=top, animate=False, force=True)

    def lines(self, items: Sequence[T], width: int) -> list[Line]:
        """The heading, if there is one, and a line for each item in view."""
        return [self._draw(item) for item in items]

    def repaint(self) -> None:
        """Draw the items in view again. Their text may have changed."""
        self._made_for = None
        self._paint()

    def _paint(self) -> None:
        if self.size:
            self._make_frame()

    def _make_frame(self) -> None:
        """Bring the frame up to date, and mark the lines that differ for the next repaint."""
        top, size = self.scroll_offset.y, self.scrollable_content_region.size
        if self._made_for != (top, size):
            self._made_for = top, size
            if self.items:
                self._made = self.lines(self.items[top : top + self.page], size.width - 2)
            else:
                self._made = [line for text in self._notice for line in wrap(text, size.width - 2)]
        chosen = self.cursor - top if self._identify and self.items else -1
        frame = [(line, 0 <= chosen == y - self.HEADING_LINES) for y, line in enumerate(self._made)]
        before, self._frame = self._frame, frame
        for y in range(max(len(before), len(frame))):
            if before[y : y + 1] != frame[y : y + 1]:
                self.refresh(Region(0, y, self.size.width, 1))

    def render_lines(self, crop: Region) -> list[Strip]:
        if self._made_for != (self.scroll_offset.y, self.scrollable_content_region.size):
            self._make_frame()
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        line, here = self._frame[y] if y < len(self._frame) else ([], False)
        width = self.scrollable_content_region.width + self._shift
        key = tuple(line), here, width, self._shift
        if (strip := self._strips.get(key)) is None:
            spans = fit([("▌" if here else " ", "info"), *line], width)
            segments = [Segment(printable(text), self._style(tone, here)) for text, tone in spans]
            strip = self._strips[key] = Strip(segments).simplify().crop(self._shift, width)
        return strip

    def _style(self, tone: Tone, here: bool) -> Style:
        if (tone, here) not in self._tones:
            ground = self.get_visual_style("rows--cursor") if here else self.visual_style
            style = ground + self.app.stylesheet.parse_style(STYLES[tone]) if tone else ground
            self._tones[tone, here] = style.rich_style
        return self._tones[tone, here]

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._tones.clear()
        self._strips.clear()

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is None or not self._identify or offset.y < self.HEADING_LINES:
            return
        index = offset.y - self.HEADING_LINES + self.scroll_offset.y
        if index < len(self.items):
            self.point_at(index)
            if event.chain == 2:
                self.post_message(Chosen())
