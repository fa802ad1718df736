"""A few lines of text that wrap."""

from collections.abc import Sequence

from textual.widgets import Static

from tui.text import Line, content
from tui.widgets.titled import Titled


class Prose(Static, Titled):
    def __init__(self, *lines: Line, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(content(*lines), markup=False, id=id, classes=classes)
        self.auto_links = False  # There are none, and looking for them slows each repaint.
        self._lines = list(lines)

    def show(self, lines: Sequence[Line]) -> None:
        """Repaint only for a change, and lay the screen out again only if the height may move."""
        if list(lines) != self._lines:
            self._lines = list(lines)
            self.update(content(*lines), layout=self.styles.is_auto_height)
