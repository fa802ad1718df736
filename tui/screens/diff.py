"""A gateway against its peers, a revision, another gateway or the source."""

from textual.app import ComposeResult

from engine.errors import KongtuiError
from engine.sync.plan import Comparison
from tui import words
from tui.keys import key, keymap
from tui.screens.dialogs import Chooser
from tui.screens.impact import IMPACT_KEY, show_impact
from tui.screens.operations import OperatingPage, write_keys
from tui.text import Line, join
from tui.widgets.changes import SIDEWAYS_KEYS, Changes
from tui.widgets.prose import Prose


def label(reference: str) -> str:
    return f"r{reference}" if reference.isdigit() else reference


def show_comparison(page: "OperatingPage", view: Changes, before: str, after: str) -> None:
    def done(result: Comparison | KongtuiError) -> None:
        if isinstance(result, KongtuiError):
            view.say(words.failure(result))
            return
        unread = f"Could not be compared: {words.some(result.unknown)}"
        preface = [words.said(words.LEVELS["warning"], unread)] if result.unknown else []
        view.load(link, result.sets, preface, result.others, result.impact)

    link = page.app.link
    view.say(words.loading("Comparing"))
    page.fetch("compare", lambda: link.ask(lambda e: e.inspector.compare(before, after)), done)


class DiffScreen(OperatingPage):
    TITLE = "Diff"
    BINDINGS = keymap(
        key("tab", "next", "next", "Switch to the next comparison in the top row.", show=True),
        key("a", "against", "against", "Compare with any revision or gateway.", show=True),
        write_keys("the gateway, or the fleet, being compared")[0],
        key("ctrl+r", "compare", "refresh", "Read the configs again, and compare them."),
        IMPACT_KEY,
        *SIDEWAYS_KEYS,
    )

    def __init__(self, gateway: str | None) -> None:
        """Without a gateway, it is the whole fleet."""
        super().__init__()
        snapshot = self.snapshot
        self._gateway = gateway
        settled = all(g.sync == "in-sync" for g in snapshot.gateways if g.name == gateway)
        peers = ["peers"] if gateway and len(snapshot.gateways) > 1 else []
        source = ["source"] if snapshot.source else []
        revisions = [
            str(r.number) for r in (snapshot.wanted, snapshot.last_valid) if r and r.digest
        ]
        # A gateway that differs is compared with its peers first.
        others = [*source, *peers] if settled else [*peers, *source]
        self._others = list(dict.fromkeys([*others, *revisions])) or ["peers"]
        self._other = self._others[0]
        self._tabs = Prose(id="tabs")
        self.main = self._changes = Changes()

    def body(self) -> ComposeResult:
        yield self._tabs
        yield self._changes

    def targets(self) -> tuple[str, ...]:
        return (self._gateway,) if self._gateway else ()

    def on_mount(self) -> None:
        self.action_compare()

    def action_compare(self) -> None:
        subject = self._gateway or "fleet"
        # Against the source it shows what a push would do; otherwise, how the gateway differs.
        ahead = self._other == "source" or not self._gateway
        before, after = (subject, self._other) if ahead else (self._other, subject)
        self._changes.name_as(f"- {label(before)}   + {label(after)}")
        show_comparison(self, self._changes, before, after)

    def draw(self) -> None:
        self._changes.narrow(self.wanted_text)
        tabs: list[Line] = [
            [(f" {label(other)} ", "info-badge" if other == self._other else "dim")]
            for other in self._others
        ]
        subject: Line = [(self._gateway or "The fleet", "bold"), (" against", "")]
        self._tabs.show([join([subject, *tabs], " ")])

    def copied(self) -> str:
        return self._changes.text()

    async def action_impact(self) -> None:
        await show_impact(self, self._changes.impact)

    def _turn_to(self, other: str | None) -> None:
        if other:
            self._others += [] if other in self._others else [other]
            self._other = other
            self.action_compare()
            self.update()

    def action_next(self) -> None:
        self._turn_to(self._others[(self._others.index(self._other) + 1) % len(self._others)])

    async def action_against(self) -> None:
        choices: list[tuple[Line, str]] = [
            ([(f"r{r.number}", "bold"), (f"  {r.outcome}  {r.message}", "dim")], str(r.number))
            for r in self.snapshot.revisions
            if r.digest
        ]
        choices += [
            ([(g.name, "bold"), (f"  {g.sync}", "dim")], g.name)
            for g in self.snapshot.gateways
            if g.name != self._gateway
        ]
        await self.app.push_screen(Chooser("Compare with", choices), self._turn_to)
