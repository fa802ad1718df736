"""A config as a tree to look through: routes under their service, plugins under their route."""

import time
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, field

from engine.config.certificate import certificate_of, time_left
from engine.config.edit import is_disabled, termination_of
from engine.config.k8s import kubernetes_object
from engine.config.kinds import kind_of
from engine.config.model import Entity
from engine.sync.plan import Browsing
from tui.text import matches

# An entity is listed under the first of these that it refers to.
_PARENTS = ("route", "service", "consumer", "upstream", "certificate", "set")
_SECTIONS = ("services", "routes", "plugins", "consumers", "upstreams")
_DESCRIBING_FIELDS = {
    "services": ("host", "port", "path"),
    "routes": ("methods", "hosts", "paths", "expression"),
    "upstreams": ("algorithm",),
    "consumers": ("custom_id",),
}


@dataclass(slots=True, eq=False)
class Node:
    """All of its text is masked. A section has no entity."""

    kind: str
    name: str
    about: str
    depth: int
    entity: Entity | None = None
    searchable: str = ""
    children: list["Node"] = field(default_factory=list)


def _flat(value: object) -> str:
    return " ".join(map(str, value)) if isinstance(value, list) else str(value)


def outline(browsing: Browsing) -> list[Node]:
    """The sections. This takes seconds for a large config."""
    config, masker = browsing.config, browsing.masker
    under: dict[tuple[str, str], list[Entity]] = defaultdict(list)
    roots: dict[str, list[Entity]] = {name: [] for name in _SECTIONS}
    for entity in config:
        references = kind_of(entity.type).references
        named = [(references[f], str(entity.fields.get(f))) for f in _PARENTS if f in references]
        parent = next((p for p in named if p[1] in config.of(p[0])), None)
        (under[parent] if parent else roots.setdefault(entity.type, [])).append(entity)

    def shown(entity: Entity, names: tuple[str, ...]) -> str:
        values = (
            masker.value(entity, (n,), entity.fields[n]) for n in names if entity.fields.get(n)
        )
        return " ".join(map(_flat, values))

    def node(entity: Entity, depth: int) -> Node:
        kind, full = kind_of(entity.type).singular, masker.text(config.name_of(entity))
        # The tree shows what it belongs to, so its name need not.
        name = (
            full if entity.named else f" {full}".partition(" on ")[0].partition(" of ")[0].strip()
        )
        about = shown(entity, _DESCRIBING_FIELDS.get(entity.type, ()))
        if certificate := certificate_of(entity):
            name, full = certificate.title, f"{full} {' '.join(certificate.names)}"
            about = f"issued by {certificate.issuer}, {time_left(certificate.ends, time.time())}"
        about += " drained" if entity.type == "targets" and is_disabled(entity) else ""
        about += (
            " answered by Kong"
            if entity.type == "routes" and termination_of(config, entity)
            else ""
        )
        about += " disabled" if entity.fields.get("enabled") is False else ""
        about += f" [{owner}]" if (owner := browsing.owner_of(entity)) else ""
        made_from = masker.text(kubernetes_object(config, entity) or "")
        searchable = f"{kind} {full} {about} {made_from} {shown(entity, ('tags',))}"
        children = [node(child, depth + 1) for child in under.get((entity.type, entity.key), ())]
        return Node(kind, name, about.strip(), depth, entity, searchable, children)

    return [
        Node(
            "",
            name.replace("_", " ").capitalize(),
            f"{len(entities):,}",
            0,
            None,
            "",
            [node(e, 1) for e in entities],
        )
        for name, entities in roots.items()
        if entities
    ]


def unfolded(nodes: list[Node], opened: Container[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        if node in opened:
            yield from unfolded(node.children, opened)


def found(nodes: list[Node], query: str) -> list[Node]:
    """The entities that match, each after its parents."""
    result: list[Node] = []
    for node in nodes:
        below = found(node.children, query) if node.children else []
        if below or (node.entity and matches(query, node.searchable)):
            result += [node, *below]
    return result
