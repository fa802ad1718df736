"""What every full screen has: the masthead, a list to move in, a filter and the key bar."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from textual import getters
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.screen import Screen
from textual.widgets import Input

from engine.errors import KongtuiError
from engine.sync.views import Snapshot
from engine.text import printable
from tui.base_app import BaseApp
from tui.keys import first_key, key, keymap
from tui.widgets.keybar import Hint, KeyBar
from tui.widgets.masthead import Masthead
from tui.widgets.prose import Prose
from tui.widgets.rows import Move, Rows

T = TypeVar("T")

SIDE_KEYS = [
    key("J", "side('page-down')", "scroll pane down", "Scroll the second pane down."),
    key("K", "side('page-up')", "scroll pane up", "Scroll the second pane up."),
]


class _Filter(Input):
    BINDINGS = keymap(key("enter", "screen.keep_filter", "done", "Keep the filter."))


class Page(Screen[None], inherit_bindings=False):
    TITLE = "Everywhere"
    AUTO_FOCUS = ""
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (120, "wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "short"), (32, "medium"), (48, "tall")]  # noqa: RUF012
    BINDINGS = keymap(
        key("j,down", "move('down')", "down", "Move down."),
        key("k,up", "move('up')", "up", "Move up."),
        key("g,home", "move('top')", "top", "Go to the first line."),
        key("G,end", "move('bottom')", "bottom", "Go to the last line."),
        key("ctrl+f,pagedown", "move('page-down')", "page down", "Move down a page."),
        key("ctrl+b,pageup", "move('page-up')", "page up", "Move up a page."),
        key("/", "filter", "filter", "Show lines with these words. !word hides lines.", show=True),
        key("C", "copy", "copy", "Copy what is selected to the clipboard."),
        key("escape", "back", "back", "Clear the filter or the marks, or else go back."),
        key(":,ctrl+p", "app.command_palette", "palette", "Find an action or a gateway by name."),
        key("T", "app.toggle_dark", "light or dark", "Switch between the light and dark themes."),
        key("?", "app.help", "help", "List the keys of this screen."),
        key("q,ctrl+c", "app.quit", "quit", "Quit. Asks first if a rollout is under way."),
    )
    if TYPE_CHECKING:
        app = getters.app(BaseApp)

    main: Rows[Any]
    """The list that the movement keys and the filter work on."""
    side: Rows[Any]

    def __init__(self) -> None:
        super().__init__()
        self.wanted_text = ""
        self._masthead = Masthead()
        self._keys = KeyBar(id="keys")
        self._demo_keys = KeyBar(id="demo-keys")
        self._filter = _Filter(compact=True, select_on_focus=False)
        self._filter_bar = Horizontal(Prose([("/", "key")]), self._filter, id="filter")

    @classmethod
    def own_keys(cls) -> Iterator[Binding]:
        """This screen's own bindings, without the ones that work everywhere."""
        return (binding for binding in cls.BINDINGS if isinstance(binding, Binding))

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def draw(self) -> None:
        """Bring the body up to date with the snapshot and the filter."""

    def why_not(self, action: str) -> str | None:
        """Why an action is not available now."""
        return None

    def offers(self, binding: Binding) -> bool:
        """Whether it belongs in the key bar now."""
        return binding.show

    def label(self, binding: Binding) -> str:
        """What the key bar calls it now."""
        return binding.description

    def copied(self) -> str:
        return ""

    def compose(self) -> ComposeResult:
        yield self._masthead
        with Vertical(id="body"):
            yield from self.body()
        yield self._filter_bar
        if self.app.demo:
            yield self._demo_keys
        yield self._keys

    def update(self) -> None:
        app = self.app
        self._masthead.draw(app.snapshot, read_only=app.options.read_only, simulated=bool(app.demo))
        self._update_below_masthead()

    def _update_below_masthead(self) -> None:
        self.draw()
        bindings = {b.action: b for b in [*self.own_keys(), *Page.own_keys()]}
        hints = {
            action: Hint(first_key(b), self.label(b), action, not self.why_not(action))
            for action, b in bindings.items()
            if self.offers(b) or action in ("back", "app.help", "app.quit")
        }
        back, helps, quits = (hints.pop(action) for action in ("back", "app.help", "app.quit"))
        self._keys.offer(list(hints.values()), [back, helps] if self.nested else [helps, quits])
        demo = [Hint(a.key, a.label, f"app.demo({i})") for i, a in enumerate(self.app.demo)]
        self._demo_keys.offer(demo, lead=[("try", "warn")])

    @property
    def nested(self) -> bool:
        return self in self.app.screen_stack[2:]

    def on_screen_resume(self) -> None:
        self.update()

    def on_resize(self) -> None:
        self.update()

    def on_moved(self) -> None:
        self._update_below_masthead()  # The masthead counts every gateway, and has no cursor.

    async def on_chosen(self) -> None:
        if any(binding.action == "open" for binding in self.own_keys()):
            self.app.call_later(self.app.run_action, "open", self)

    def fetch(
        self,
        name: str,
        work: Callable[[], Awaitable[T]],
        done: Callable[[T | KongtuiError], None],
    ) -> None:
        """Work in the background until the screen closes or the same `name` is fetched again."""

        async def fetching() -> None:
            try:
                result: T | KongtuiError = await work()
            except KongtuiError as error:
                result = error
            done(result)
            self.update()

        self.run_worker(fetching, group=name, exclusive=True)  # type: ignore[arg-type]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """While the filter is being typed, it gets the keys."""
        if self.focused is not self._filter:
            return True
        moves = action == "move" and parameters[0] not in ("top", "bottom")
        return moves or action in ("back", "keep_filter")

    def action_move(self, move: Move) -> None:
        self.main.move(move)

    def action_side(self, move: Move) -> None:
        self.side.move(move)

    def action_sideways(self, columns: int) -> None:
        self.main.shift(columns)

    def action_filter(self) -> None:
        self._filter_bar.display = True
        self.set_focus(self._filter)

    def on_input_changed(self) -> None:
        self._take_filter()

    def _take_filter(self) -> None:
        if self.wanted_text != self._filter.value:
            self.wanted_text = self._filter.value
            self.main.rewind()
            self.update()

    async def action_keep_filter(self) -> None:
        # The next key must find the list filtered, so let the field catch up with the typing.
        typed = asyncio.Event()
        self._filter.call_later(typed.set)
        await typed.wait()
        self._take_filter()
        self.set_focus(None)
        self._filter_bar.display = bool(self.wanted_text)

    def clear_filter(self) -> None:
        self.set_focus(None)
        self._filter_bar.display = False
        with self._filter.prevent(Input.Changed):
            self._filter.value = self.wanted_text = ""

    def action_back(self) -> None:
        if self._filter_bar.display:
            self.clear_filter()
            self.update()
        elif self.nested:
            self.app.pop_screen()

    def action_copy(self) -> None:
        lines = (self.get_selected_text() or self.copied()).split("\n")
        if not any(lines):
            self.app.tell("There is nothing here to copy.", severity="warning")
            return
        # Cleaned, as it will be pasted into a terminal.
        self.app.copy_to_clipboard("\n".join(map(printable, lines)))
        self.app.tell(f"Copied {lines[0][:60] if len(lines) == 1 else f'{len(lines):,} lines'}")


class FleetPage(Page):
    """A page that is only shown while a fleet is open."""

    def __init__(self) -> None:
        super().__init__()
        assert self.app.snapshot
        self.snapshot: Snapshot = self.app.snapshot

    def update(self) -> None:
        self.snapshot = self.app.snapshot or self.snapshot
        super().update()
