"""The config of a gateway or a revision, as a tree beside the selected entity."""

import asyncio
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from textual.app import ComposeResult
from textual.containers import Container

from engine.config.certificate import certificate_of, end_date, instead_of_pem, time_left
from engine.config.edit import is_disabled, termination_of
from engine.config.k8s import kubernetes_object
from engine.config.lookup import reference_to
from engine.config.model import Entity
from engine.errors import KongtuiError
from engine.history.ledger import Revision
from engine.sync.plan import Browsing
from engine.sync.words import count
from tui import outline, words
from tui.keys import key, keymap
from tui.outline import Node
from tui.screens.edit import ENTITY_KEYS, EditingPage, Selected
from tui.screens.overrides import override_lines
from tui.screens.page import SIDE_KEYS
from tui.text import Line, Span, join
from tui.widgets.changes import SIDEWAYS_KEYS
from tui.widgets.rows import Rows

if TYPE_CHECKING:
    from engine.sync.engine import Engine

SMALL = 200
"""A config with no more entities than this opens unfolded."""
_TARGETS: dict[str, Span] = {
    "HEALTHY": ("●", "good"),
    "UNHEALTHY": ("✗", "bad"),
    "DNS_ERROR": ("✗", "bad"),
}


def _health(state: str) -> Line:
    return words.said(_TARGETS.get(state.upper(), ("?", "dim")), state.lower().replace("_", " "))


def _yaml_line(text: str) -> Line:
    name, colon, value = text.partition(":")
    is_field = colon and value[:1] in ("", " ") and not name.lstrip().startswith("-")
    return [(name + colon, "info"), (value, "")] if is_field else [(text, "")]


def _certificate(entity: Entity, now: float) -> list[Line]:
    if not (found := certificate_of(entity)):
        return []
    facts = {
        "Names": ", ".join(found.names),
        "Issuer": found.issuer,
        "Ends": f"{end_date(found.ends)}, {time_left(found.ends, now)}",
    }
    lines: list[Line] = [[(f"{name:8}", "dim"), (text, "bold")] for name, text in facts.items()]
    return [*lines, []]


def _describe(browsing: Browsing, entity: Entity, _: "Engine") -> tuple[str, str, str]:
    """Its Kubernetes object, its YAML to copy, and that YAML to read."""
    from engine.config.export import to_yaml  # Kept from the first frame.

    made_from = kubernetes_object(browsing.config, entity) or ""
    fields = browsing.masker.fields(entity)
    brief = {name: instead_of_pem(value) for name, value in fields.items()}
    return browsing.masker.text(made_from), to_yaml(fields), to_yaml(brief)


class BrowserScreen(EditingPage):
    TITLE = "Config browser"
    BINDINGS = keymap(
        key("enter,space", "open", "fold", "Fold or unfold what is under the line.", show=True),
        *ENTITY_KEYS,
        *SIDE_KEYS,
        *SIDEWAYS_KEYS,
    )

    def __init__(self, reference: str) -> None:
        """`reference` is a gateway's name or a revision's number."""
        super().__init__()
        self._reference = reference
        self._browsing: Browsing | None = None
        self._sections: list[Node] = []
        self._opened: set[Node] = set()
        self._query = ""
        self._selected: Node | None = None
        self._yaml = ""
        self._parts: dict[str, list[Line]] = {}
        self._health: dict[tuple[str, str], str] = {}
        self.main = self._tree = Rows(self._line, id)
        self.side = self._entity = Rows[Line](lambda line: line)

    def body(self) -> ComposeResult:
        with Container(id="split"):
            with Container(id="left"):
                yield self._tree
            yield self._entity

    def on_mount(self) -> None:
        async def read(engine: "Engine") -> tuple[Browsing, list[Node]]:
            browsing = await engine.inspector.browse(self._reference)
            return browsing, await asyncio.to_thread(outline.outline, browsing)

        self._tree.name_as("Config")
        self._tree.show((), words.loading("Reading the config"))
        self.fetch("config", lambda: self.app.link.ask(read), self._read)

    def _read(self, result: tuple[Browsing, list[Node]] | KongtuiError) -> None:
        if isinstance(result, KongtuiError):
            self._tree.show((), words.failure(result))
            return
        self._browsing, self._sections = result
        size = len(self._browsing.config)
        self._tree.name_as(f"{self._browsing.title} · {count(size, 'entity', 'entities')}")
        self._opened = set(outline.found(self._sections, "") if size <= SMALL else ())
        self._list()

    def _list(self) -> None:
        query = self._query = self.wanted_text.strip()
        if not query:
            shown = list(outline.unfolded(self._sections, self._opened))
            self._tree.show(shown, words.empty("This config has no entities."))
            return

        def done(shown: list[Node] | KongtuiError) -> None:
            if isinstance(shown, list) and query == self._query:
                self._tree.show(shown, words.empty("Nothing matches."))

        sections, link = self._sections, self.app.link
        self.fetch("search", lambda: link.call(lambda _: outline.found(sections, query)), done)

    def _line(self, node: Node) -> Line:
        unfolded = node in self._opened or self._query
        arrow = " " if not node.children else "▾" if unfolded else "▸"
        fields = node.entity.fields if node.entity else {}
        health = self._health.get((str(fields.get("upstream")), str(fields.get("target"))))
        name: Line = [
            (f"{'  ' * node.depth}{arrow} ", "dim"),
            (f"{node.kind} " if node.depth > 1 else "", "dim"),
            (node.name, "bold" if node.depth < 2 else ""),
        ]
        return join(
            [name, [(node.about, "dim")] if node.about else [], _health(health) if health else []],
            "  ",
        )

    def draw(self) -> None:
        if self._browsing and self.wanted_text.strip() != self._query:
            self._list()
        node = self._tree.current
        if node is not self._selected:
            self._selected, self._parts, self._yaml = node, {}, ""
            self._entity.rewind()
            if node and node.entity and self._browsing:
                self._look_up(self._browsing, node, node.entity)
        selected = self.selected()
        self._parts["overrides"] = [
            line
            for override in self.snapshot.overrides
            if selected and override.reference == selected.reference
            for line in (*override_lines(override), [])
        ]
        order = ("overrides", "source", "certificate", "health", "fields", "history")
        lines = [line for name in order for line in self._parts.get(name, ())]
        self._entity.name_as(f"{node.kind} {node.name}" if node and node.entity else "")
        self._entity.show(
            lines, words.empty("Select an entity.") if node and not node.entity else []
        )

    def _look_up(self, browsing: Browsing, node: Node, entity: Entity) -> None:
        link = self.app.link
        self._parts["certificate"] = _certificate(entity, self.snapshot.time)

        def described(result: tuple[str, str, str] | KongtuiError) -> None:
            if node is self._selected and isinstance(result, tuple):
                source, self._yaml, brief = result
                made: Line = [("From Kubernetes: ", "dim"), (source, "bold")]
                self._parts["source"] = [made, []] if source else []
                self._parts["fields"] = [_yaml_line(line) for line in brief.splitlines()]

        def changed(result: list[tuple[Revision, str]] | KongtuiError) -> None:
            if node is self._selected:
                self._parts["history"] = [
                    [],
                    [("Revisions that changed it", "bold")],
                    *_history(result),
                ]

        self.fetch("entity", lambda: link.call(partial(_describe, browsing, entity)), described)
        self.fetch(
            "history",
            lambda: link.ask(lambda e: e.inspector.entity_history(entity.type, entity.key)),
            changed,
        )
        if entity.type in ("upstreams", "targets") and not self._reference.isdigit():
            self._read_health(node, str(entity.fields.get("upstream", entity.key)))

    def _read_health(self, node: Node, upstream: str) -> None:
        def done(result: Mapping[str, str] | KongtuiError) -> None:
            if isinstance(result, Mapping):
                self._health |= {(upstream, target): state for target, state in result.items()}
                self._tree.repaint()
            elif node is self._selected:
                self._parts["health"] = [[("Target health", "bold")], *words.failure(result), []]

        link, gateway = self.app.link, self._reference
        self.fetch(
            "health", lambda: link.ask(lambda e: e.inspector.target_health(gateway, upstream)), done
        )

    def selected(self) -> Selected | None:
        node = self._tree.current
        if not (node and node.entity and self._browsing) or self._reference.isdigit():
            return None
        entity, config = node.entity, self._browsing.config
        out = termination_of(config, entity) if entity.type == "routes" else is_disabled(entity)
        return Selected(entity.type, reference_to(entity), bool(out))

    def copied(self) -> str:
        return self._yaml

    def action_sideways(self, columns: int) -> None:
        self._entity.shift(columns)

    def action_open(self) -> None:
        node = self._tree.current
        if node and self._query:
            # Leave the search, and show the entity among its neighbours.
            above = self._tree.items[: self._tree.cursor + 1]
            self._opened |= set({n.depth: n for n in above if n.depth <= node.depth}.values())
            self.clear_filter()
        elif node:
            self._opened ^= {node}
        if node:
            self._list()
            self._tree.point_at(self._tree.items.index(node))


def _history(result: list[tuple[Revision, str]] | KongtuiError) -> list[Line]:
    if isinstance(result, KongtuiError):
        return words.failure(result)
    lines: list[Line] = [
        [
            (f"r{revision.number} ", "info"),
            (f"{action}d", ""),
            (f"  {words.clock(revision.time)}  {revision.outcome}  {revision.author}", "dim"),
        ]
        for revision, action in result
    ]
    return lines or words.empty("None in the history.")
