"""A pane with a name on its border."""

from textual.widget import Widget

from tui.text import content


class Titled(Widget):
    _called = ""

    def name_as(self, title: str) -> None:
        # Setting a title repaints the whole pane, even if it is the same one.
        if title != self._called:
            self._called = title
            self.border_title = content([(f" {title} ", "")]) if title else None
