"""Finding and opening a fleet: what shows until there is one, and the switcher."""

from functools import partial

from textual.app import ComposeResult

from engine.errors import KongtuiError, NoKubeconfig
from engine.fleet import Fleet
from engine.options import KnownFleet
from engine.sync.words import count
from tui import words
from tui.base_app import Destination
from tui.keys import key, keymap
from tui.screens.dialogs import Chooser
from tui.screens.overview import OverviewScreen
from tui.screens.page import Page
from tui.text import Line, join
from tui.widgets.rows import Rows


def _fleet_line(fleet: Fleet, current: Fleet | None) -> Line:
    facts = [count(len(fleet.targets), "gateway")]
    facts += [f"managed by {fleet.controller.name}"] if fleet.controller else []
    facts += ["open now"] if current and current.id == fleet.id else []
    name = current.label if current and current.id == fleet.id and not fleet.context else None
    return join([[("fleet    ", "dim"), (name or fleet.name, "bold")], [(", ".join(facts), "dim")]])


class OpeningScreen(Page):
    TITLE = "Opening a fleet"
    BINDINGS = keymap(
        key("r", "retry", "retry", "Try again.", show=True),
        key("f", "switch", "fleets", "Choose another fleet or context.", show=True),
        key("F", "overview", "all fleets", "See every fleet at once.", show=True),
    )

    def __init__(self) -> None:
        super().__init__()
        self.main = Rows[Line](lambda line: line)
        self._destination: Destination = None
        self._first = True
        self._busy = True

    def body(self) -> ComposeResult:
        yield self.main

    def on_mount(self) -> None:
        if self.app.options.all_fleets:
            self._first = self._busy = False
            self.action_overview()
        else:
            self.go(None)
        if warning := self.app.options.warning:
            self.app.tell(warning, severity="warning")

    def why_not(self, action: str) -> str | None:
        if action in ("retry", "switch", "overview") and self._busy:
            return "Still looking."
        return "There is nothing to filter." if action == "filter" else super().why_not(action)

    def go(self, destination: Destination) -> None:
        self._destination, self._busy = destination, True
        if isinstance(destination, Fleet):
            self.main.show((), words.loading(f"Opening {words.fleet_name(destination)}"))
        elif isinstance(destination, KnownFleet):
            self.main.show((), words.loading(f"Opening {destination.name}"))
        else:
            where = f" in context {destination}" if destination else ""
            self.main.show((), words.loading(f"Looking for gateways{where}"))
        self.fetch("open", partial(self._open, destination), self._opened)

    async def _open(self, destination: Destination) -> None:
        link = self.app.link
        if isinstance(destination, KnownFleet):
            fleet = await link.find_known(destination)
        else:
            fleet = destination if isinstance(destination, Fleet) else await link.find(destination)
        if fleet:
            await link.open(fleet)
            await self.app.show_fleet(await link.snapshot())
        else:
            self.main.show((), words.empty("There are several fleets here. Choose one with f."))
            await self.offer_choices()

    def _opened(self, result: KongtuiError | None) -> None:
        options = self.app.options
        # With a source, the operator meant one fleet, and must be told that it was not found.
        named = options.fleet or options.name or options.sources or options.sync
        if isinstance(result, NoKubeconfig) and self._first and options.known and not named:
            self.action_overview()
        elif result and self._first:
            self.app.exit(result)
        elif result:
            self.main.show((), words.failure(result))
        self._first = self._busy = False

    async def offer_choices(self) -> None:
        fleets, contexts, unbound = await self.app.link.choices()
        current = self.app.snapshot.fleet if self.app.snapshot else None
        choices: list[tuple[Line, Fleet | KnownFleet | str]] = [
            (_fleet_line(f, current), f) for f in fleets
        ]
        options, title = self.app.options, "Fleets and contexts"
        if not (unbound and (options.sources or options.sync)):
            others = [k for k in options.known if not current or k.name != current.label]
            choices += [([("settings ", "dim"), (k.name, "bold")], k) for k in others]
        choices += [([("context  ", "dim"), (name, "")], name) for name in contexts]

        def chosen(choice: Destination) -> None:
            if choice:
                self.app.leave_for(choice)

        if unbound and options.sync:
            title = f"Which fleet gets auto-sync of {', '.join(options.sources) or 'its revision'}?"
        elif unbound and options.sources:
            title = f"Which fleet is {', '.join(options.sources)} for?"
        await self.app.push_screen(Chooser(title, choices), chosen)

    def action_overview(self) -> None:
        self.app.push_screen(OverviewScreen())

    def action_retry(self) -> None:
        self.go(self._destination)

    def action_switch(self) -> None:
        self.app.attempt(self.offer_choices())
