"""Questions, from a single key to typed text."""

from collections.abc import Sequence
from typing import Generic, TypeVar

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Input

from tui.keys import key, keymap
from tui.text import Line, content, matches, plain
from tui.widgets.keybar import Hint, KeyBar
from tui.widgets.prose import Prose
from tui.widgets.rows import Move, Rows
from tui.words import empty

T = TypeVar("T")
CANCEL = Hint("esc", "cancel", "cancel")


class Dialog(ModalScreen[T | None], inherit_bindings=False):
    """Gives None if it is cancelled."""

    AUTO_FOCUS = ""
    BINDINGS = keymap(key("escape,ctrl+c", "cancel", "cancel", "Close and change nothing."))

    def __init__(self, title: str, *hints: Hint) -> None:
        super().__init__()
        self._heading = title
        self._hints = hints

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        with Vertical(id="dialog") as box:
            box.border_title = content([(self._heading, "")])
            yield from self.body()
            yield KeyBar()

    def on_mount(self) -> None:
        self.query_one(KeyBar).offer([], self._hints)
        for field in self.query(Input):
            self.set_focus(field)

    def action_cancel(self) -> None:
        self.dismiss(None)


class Confirm(Dialog[bool]):
    BINDINGS = keymap(key("y", "yes", "yes", "Go ahead."), key("n", "cancel", "no", "Cancel."))

    def __init__(self, title: str, *lines: Line) -> None:
        super().__init__(title, Hint("y", "yes", "yes"), CANCEL)
        self._lines = lines

    def body(self) -> ComposeResult:
        yield Prose(*self._lines)

    def action_yes(self) -> None:
        self.dismiss(True)


class Prompt(Dialog[str]):
    def __init__(self, title: str, *lines: Line, value: str = "") -> None:
        super().__init__(title, Hint("enter", "done", "submit"), CANCEL)
        self._lines = lines
        self.field = Input(value, compact=True)

    def body(self) -> ComposeResult:
        yield Prose(*self._lines)
        yield self.field

    def on_input_submitted(self) -> None:
        self.action_submit()

    def action_submit(self) -> None:
        self.dismiss(self.field.value.strip())


class TypedConfirm(Prompt):
    """For what is hard to undo: only `phrase` goes ahead."""

    def __init__(self, title: str, phrase: str, *lines: Line) -> None:
        ask: Line = [("Type ", ""), (phrase, "key"), (" to continue.", "")]
        super().__init__(title, *lines, [], ask)
        self._phrase = phrase
        self._mistake = Prose()

    def body(self) -> ComposeResult:
        yield from super().body()
        yield self._mistake

    def action_submit(self) -> None:
        if self.field.value.strip() == self._phrase:
            self.dismiss(self._phrase)
        else:
            self._mistake.show([[("✗ That does not match. Nothing was done.", "bad")]])


class PauseDialog(Dialog[tuple[str, float | None]]):
    """Gives the reason and the seconds."""

    LENGTHS = (("until resumed", None), ("15m", 900.0), ("1h", 3600.0), ("8h", 28800.0))
    BINDINGS = keymap(key("tab", "length", "how long", "Choose how long the pause lasts."))

    def __init__(self, *lines: Line) -> None:
        hints = Hint("enter", "pause", "submit"), Hint("tab", "how long", "length"), CANCEL
        super().__init__("Pause", *hints)
        self._lines = lines
        self._length = 0
        self._field = Input(
            placeholder="Why? The next person on call will read this.", compact=True
        )
        self._lengths = Prose(self._choices())

    def _choices(self) -> Line:
        return [
            (f" {name} ", "info-badge" if i == self._length else "dim")
            for i, (name, _) in enumerate(self.LENGTHS)
        ]

    def body(self) -> ComposeResult:
        yield Prose(*self._lines)
        yield self._field
        yield self._lengths

    def action_length(self) -> None:
        self._length = (self._length + 1) % len(self.LENGTHS)
        self._lengths.show([self._choices()])

    def on_input_submitted(self) -> None:
        self.action_submit()

    def action_submit(self) -> None:
        self.dismiss((self._field.value.strip(), self.LENGTHS[self._length][1]))


class Chooser(Dialog[T], Generic[T]):
    """Pick from a list. Typing narrows it."""

    BINDINGS = keymap(
        key("down", "move('down')", "down", "Move down."),
        key("up", "move('up')", "up", "Move up."),
    )

    def __init__(self, title: str, choices: Sequence[tuple[Line, T]]) -> None:
        super().__init__(title, Hint("enter", "choose", "submit"), CANCEL)
        self._choices = choices
        self._list: Rows[tuple[Line, T]] = Rows(lambda choice: choice[0], id)

    def body(self) -> ComposeResult:
        yield Input(placeholder="Type to narrow the list", compact=True)
        yield self._list

    def on_mount(self) -> None:
        self._list.styles.height = max(1, min(len(self._choices), 12))
        self._list.show(self._choices, empty("There is nothing to choose from."))

    def on_input_changed(self, event: Input.Changed) -> None:
        self._list.rewind()
        found = [choice for choice in self._choices if matches(event.value, plain(choice[0]))]
        self._list.show(found, empty("Nothing matches."))

    def action_move(self, move: Move) -> None:
        self._list.move(move)

    def on_input_submitted(self) -> None:
        self.action_submit()

    def on_chosen(self) -> None:
        self.action_submit()

    def action_submit(self) -> None:
        if choice := self._list.current:
            self.dismiss(choice[1])
