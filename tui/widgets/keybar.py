"""The line of keys at the foot of a screen."""

from collections.abc import Sequence
from typing import NamedTuple

from textual import events

from tui.text import Line, join, width_of
from tui.widgets.prose import Prose


class Hint(NamedTuple):
    key: str
    label: str
    action: str
    available: bool = True

    @property
    def line(self) -> Line:
        if self.available:
            return [(self.key, "key"), (f" {self.label}", "")]
        # Brackets, so that it is not told by colour alone.
        return [(f"({self.key} {self.label})", "dim")]


class KeyBar(Prose):
    ALLOW_SELECT = False
    _edges: Sequence[tuple[int, str]] = ()

    def offer(self, hints: Sequence[Hint], always: Sequence[Hint] = (), lead: Line = ()) -> None:
        """Show as many of `hints` as fit, then `always`."""
        shown = list(hints)

        def line(some: Sequence[Hint], gap: str) -> Line:
            return join([lead, *(hint.line for hint in some)], gap)

        room = self.app.size.width - 2
        gap = "   " if width_of(line([*shown, *always], "   ")) <= room else "  "
        while shown and width_of(line([*shown, *always], gap)) > room:
            shown.pop()
        shown += always
        self._edges = [(width_of(line(shown[: i + 1], gap)), h.action) for i, h in enumerate(shown)]
        self.show([line(shown, gap)])

    def on_click(self, event: events.Click) -> None:
        if action := next((action for edge, action in self._edges if event.x <= edge), None):
            self.app.call_later(self.app.run_action, action, self.screen)
