"""The command palette: this screen's actions, the themes, and the gateways by name."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from rich.text import Text
from textual.command import DiscoveryHit, Hit, Hits, Provider

from engine.text import printable
from tui.keys import first_key
from tui.screens.gateway import GatewayScreen
from tui.screens.page import Page
from tui.text import matches

MOST_HITS = 40


class Actions(Provider):
    """Hits are `Text`, as the palette would take a `str` as markup."""

    def _actions(self) -> Iterator[tuple[str, str, Callable[[], Any]]]:
        page = self.screen
        if not isinstance(page, Page):
            return
        for binding in [*page.own_keys(), *Page.own_keys()]:
            if not binding.action.startswith(("move", "side", "app.command_palette")):
                reason = page.why_not(binding.action)
                yield (
                    f"{binding.description.capitalize()} ({first_key(binding)})",
                    f"Not now: {reason}" if reason else binding.tooltip,
                    partial(self.app.run_action, binding.action, page),
                )
        for action in page.app.demo:
            run = partial(page.app.action_demo, page.app.demo.index(action))
            yield f"Demo: {action.label} ({action.key})", action.tooltip, run
        yield "Theme", "Choose among all themes.", self.app.search_themes

    def _gateways(self) -> Iterator[tuple[str, str, Callable[[], Any]]]:
        page = self.screen
        if isinstance(page, Page) and page.app.snapshot:
            for gateway in page.app.snapshot.gateways:
                yield (
                    gateway.name,
                    f"{gateway.health}, {gateway.sync}",
                    partial(self._go, gateway.name),
                )

    def _go(self, name: str) -> None:
        self.app.push_screen(GatewayScreen(name))

    async def discover(self) -> Hits:
        for name, about, run in self._actions():
            yield DiscoveryHit(_prompt(name, about), run)

    async def search(self, query: str) -> Hits:
        entries = [*self._actions(), *self._gateways()]
        found = (entry for entry in entries if matches(query, f"{entry[0]} {entry[1]}"))
        for name, about, run in islice(found, MOST_HITS):
            yield Hit(1.0 if matches(query, name) else 0.5, _prompt(name, about), run)


def _prompt(name: str, about: str) -> Text:
    return Text.assemble(printable(name), "  ", (printable(about), "not bold dim"))
