"""One request, and its way through each gateway to a backend."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from textual.app import ComposeResult
from textual.binding import Binding

from engine.errors import KongtuiError
from engine.routing.request import Request
from engine.routing.summary import change_of
from engine.sync.explanation import Explanation, SharedAnswer, Turn
from tui import journeys, words
from tui.keys import key, keymap
from tui.screens.dialogs import Prompt
from tui.screens.page import FleetPage
from tui.screens.plan import RevertScreen
from tui.text import Line, join, matches, plain, wrap
from tui.widgets.prose import Prose
from tui.widgets.rows import Rows

if TYPE_CHECKING:
    from engine.sync.engine import Engine

_ASK: list[Line] = [
    [("Type or paste a URL or a curl command. Nothing is sent.", "")],
    [("POST https://shop.example/orders; X-Beta: 1 as alice", "dim")],
]


class ExplainScreen(FleetPage):
    TITLE = "Explain"
    BINDINGS = keymap(
        key("x,enter", "ask", "request", "Change the request, or type another.", show=True),
        key("tab", "next", "next", "Switch to the next config in the top row.", show=True),
        key("h", "history", "history", "List the revisions that changed the answer.", show=True),
        key("r", "revert", "revert", "Plan to undo the revision that gave this answer.", show=True),
        key("s", "send", "send", "Send it to a gateway too: GET, HEAD or OPTIONS.", show=True),
        key("ctrl+r", "explain", "refresh", "Read the configs again, and explain it."),
    )

    def __init__(self, request: Request | str | None = None, *, route: str | None = None) -> None:
        """With `route`, it explains a request that this route gets. With neither, it asks."""
        super().__init__()
        self._asked, self._route = request, route
        snapshot = self.snapshot
        revisions = (r for r in (snapshot.wanted, snapshot.last_valid) if r and r.digest)
        source = ["source"] if snapshot.source else []
        self._subjects = ["", *source, *dict.fromkeys(f"r{r.number}" for r in revisions)]
        self._subject, self._history = "", False
        self._result: Explanation | KongtuiError | None = None
        self._tabs = Prose(id="tabs")
        self.main = self._way = Rows[Line](lambda line: line)

    def body(self) -> ComposeResult:
        yield self._tabs
        yield self._way

    async def on_mount(self) -> None:
        if self._asked or self._route:
            self.action_explain()
        else:
            await self.action_ask()

    async def action_ask(self) -> None:
        def answered(text: str | None) -> None:
            if text:
                self._asked, self._route = self._asked if text == last else text, None
                self.action_explain()
            elif not (self._asked or self._route):
                self.app.pop_screen()

        # A request that holds a secret is offered masked, and is kept if it is not changed.
        result = self._result
        last = self._asked if isinstance(self._asked, str) else ""
        if isinstance(result, Explanation) and (not last or result.request.secrets):
            last, self._asked = result.hide(str(result.request)), result.request
        await self.app.push_screen(Prompt("Explain a request", *_ASK, value=last), answered)

    def action_explain(self, *, send: bool = False) -> None:
        asked, route, subject, history = self._asked, self._route, self._subject, self._history

        async def there(engine: "Engine") -> Explanation:
            from engine.routing.reading import parse

            explainer = engine.explainer
            request = await explainer.request_for(route) if route else asked or ""
            requests = [parse(request) if isinstance(request, str) else request]
            found = await explainer.explain(requests, subject or None, history=history, send=send)
            return found[0]

        def done(result: Explanation | KongtuiError) -> None:
            self._result = result

        self._result = None
        self._way.rewind()
        self.fetch("explain", lambda: self.app.link.ask(there), done)
        self.update()

    def action_next(self) -> None:
        at = self._subjects.index(self._subject) + 1
        self._subject = self._subjects[at % len(self._subjects)]
        self.action_explain()

    def action_history(self) -> None:
        self._history = not self._history
        self.action_explain()

    def action_send(self) -> None:
        self.action_explain(send=True)

    @property
    def _culprit(self) -> Turn | None:
        return self._result.culprit if isinstance(self._result, Explanation) else None

    async def action_revert(self) -> None:
        if self._culprit:
            await self.app.push_screen(RevertScreen(self._culprit.undo, ()))

    def why_not(self, action: str) -> str | None:
        if action == "revert":
            unknown = "Press h first, to find the revision that gave this answer."
            return self.snapshot.write_refusal or (None if self._culprit else unknown)
        if action == "send":
            if not isinstance(self._result, Explanation):
                return "There is no request to send."
            safe = self._result.request.method in ("GET", "HEAD", "OPTIONS")
            return None if safe else "Only GET, HEAD and OPTIONS are sent."
        return super().why_not(action)

    def offers(self, binding: Binding) -> bool:
        return bool(self._culprit) if binding.action == "revert" else binding.show

    def draw(self) -> None:
        tabs: list[Line] = [
            [(f" {name or 'what runs now'} ", "info-badge" if name == self._subject else "dim")]
            for name in self._subjects
        ]
        self._tabs.show([join([[("Config:", "bold")], *tabs], " ")])
        result = self._result
        if isinstance(result, Explanation):
            self._way.name_as(result.hide(str(result.request)))
            lines = _lines(result, self.size.width - 4)
            self._way.show([line for line in lines if matches(self.wanted_text, plain(line))])
            return
        self._way.name_as("Explain")
        waiting = words.loading("Reading the configs") if self._asked or self._route else []
        self._way.show((), words.failure(result) if result else waiting)

    def copied(self) -> str:
        return "\n".join(map(plain, self._way.items))


def _lines(explanation: Explanation, width: int) -> Iterator[Line]:
    if len(explanation.answers) > 1:
        text = f"The gateways give {len(explanation.answers)} different answers."
        yield from (words.said(words.LEVELS["error"], text), [])
    if explanation.unknown:
        text = f"Not known for {words.some(explanation.unknown)}, which could not be read."
        yield from (*wrap(words.said(words.LEVELS["warning"], text), width), [])
    for shared in explanation.answers:
        yield from _answer(shared, explanation, width)
    if explanation.history is not None:
        yield [("History, newest first" if explanation.history else "No revision yet", "bold")]
        for turn in explanation.history:
            yield from wrap(_turn(turn, explanation), width, 8)


def _answer(shared: SharedAnswer, explanation: Explanation, width: int) -> Iterator[Line]:
    yield from wrap([("On ", ""), (words.some(shared.gateways, 4), "bold")], width)
    yield from journeys.stop_lines(shared.stops, explanation.hide, width)
    if sent := shared.sent:
        verdict = (
            "" if sent.status is None else ", as expected" if sent.agrees else ", NOT as expected"
        )
        text = f"{sent.gateway}: {explanation.hide(sent.text)}{verdict}"
        yield from wrap(
            [(f"  {'sent':<13}", "dim"), (text, "good" if sent.agrees else "bad")], width, 15
        )
    yield []


def _turn(turn: Turn, explanation: Explanation) -> Line:
    revision = turn.revision
    change = " → ".join(change_of(turn.before, turn.after)) if turn.before else turn.after.outcome
    reverted = "reverted" * (revision.outcome == "reverted")
    remarks = ", ".join(filter(None, (revision.message, reverted)))
    undo: Line = [("r", "key"), (f" revert to r{turn.undo}", "")]
    parts: list[Line] = [
        [(f"  r{revision.number}", "bold")],
        [(f"{words.clock(revision.time)}  {revision.by}", "dim")],
        [(explanation.hide(change), "")],
        [(remarks, "dim")] if remarks else [],
        undo if turn is explanation.culprit else [],
    ]
    return join(parts, "  ")
