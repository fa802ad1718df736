"""The keys of a screen, read from its bindings."""

from collections.abc import Iterable

from textual.app import ComposeResult
from textual.binding import Binding

from tui.keys import key, keymap
from tui.screens.dialogs import Dialog
from tui.screens.page import Page
from tui.text import Line, Tone, fit, wrap
from tui.widgets.gateway_cells import HEALTH, SYNC
from tui.widgets.keybar import Hint
from tui.widgets.masthead import MODES
from tui.widgets.rows import Move, Rows

KEY_WIDTH = 17


def _legend() -> list[Line]:
    entries: list[tuple[str, Tone, str]] = [
        *((f"{sign} {name}", tone, text) for name, ((sign, tone), text) in HEALTH.items()),
        ("? stale", "warn", "The last successful poll is too old."),
        *((name, tone, text) for name, (tone, text) in SYNC.items()),
        ("~hash", "", "kongtui computed this hash. A database gateway reports none."),
        *((mode.upper(), "bold", text) for mode, (_, text) in MODES.items()),
    ]
    lines: list[Line] = [[*fit([(n, tone)], KEY_WIDTH), (text, "")] for n, tone, text in entries]
    return [[("States and badges", "bold")], *lines]


class Help(Dialog[None]):
    BINDINGS = keymap(
        key("?,q", "cancel", "close", "Close the help."),
        *(binding for binding in Page.own_keys() if binding.action.startswith("move")),
    )

    def __init__(self, page: Page) -> None:
        hints = Hint("j k", "scroll", "move('page-down')"), Hint("esc", "close", "cancel")
        super().__init__("Help", *hints)
        self._page = page
        self._list: Rows[Line] = Rows(lambda line: line)

    def body(self) -> ComposeResult:
        yield self._list

    def _section(self, title: str, bindings: Iterable[Binding]) -> list[Line]:
        lines: list[Line] = [[(title, "bold")]]
        for binding in bindings:
            keys = fit([(binding.key_display or binding.key, "key")], KEY_WIDTH)
            if reason := self._page.why_not(binding.action):
                lines.append([*keys, (f"{binding.tooltip} Not now: {reason}", "dim")])
            else:
                lines.append([*keys, (binding.tooltip, "")])
        return [*lines, []]

    def on_resize(self) -> None:
        page = self._page
        lines = self._section(str(page.TITLE), page.own_keys())
        if demo := page.app.demo:
            lines += self._section("Demo", (key(a.key, "demo", a.label, a.tooltip) for a in demo))
        lines += self._section(str(Page.TITLE), Page.own_keys()) + _legend()
        width = min(self.size.width, 110) - 10
        self._list.show([part for line in lines for part in wrap(line, width, KEY_WIDTH)])

    def action_move(self, move: Move) -> None:
        self._list.move(move)
