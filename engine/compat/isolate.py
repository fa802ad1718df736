"""What to hold back of a config with errors, so that the rest can be pushed.

A held entity stays as it is in the last valid config. If it is new, it stays out.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property

from engine.config.dependencies import Dependencies, Ref, parents_of, ref_of
from engine.config.file_index import FileIndex
from engine.config.finding import Finding
from engine.config.kinds import MEMBERSHIPS, kind_of
from engine.config.model import Config, Entity, canonical_json
from engine.routing.plugins import catalog

_HARMLESS = catalog.PASSING | {"cors", "request-transformer", "request-size-limiting"}
# These change what their parent does, so the parent must not change without them.
# Type -> its parent fields. The first one that is set counts.
_PART_OF = {
    "plugins": ("consumer", "consumer_group", "route", "service"),
    "filter_chains": ("route", "service"),
    "targets": ("upstream",),
    "acls": ("consumer",),
    MEMBERSHIPS: ("consumer",),
}


class CannotIsolate(Exception):
    """Its text says why the rest cannot be pushed safely."""


@dataclass(frozen=True)
class HeldEntity:
    type: str
    name: str
    in_last_valid: bool
    because: str


class Names:
    """Finds the entities that findings name. `hide` masks a name as the findings do."""

    def __init__(self, configs: Iterable[Config], hide: Callable[[str], str]) -> None:
        self._named: dict[str | None, list[Entity]] = defaultdict(list)
        for config in configs:
            for entity in config:
                self._named[hide(config.label(entity))].append(entity)

    def by(self, finding: Finding) -> list[Entity]:
        """Several can have one name, such as the keys of a consumer. Then the line decides."""
        entities = self._named.get(finding.entity, [])
        return [entity for entity in entities if _is_at(entity, finding)] or entities


class Isolation:
    def __init__(self, source: Config, last: Config, index: FileIndex | None = None) -> None:
        """`source` may have errors. `index` is of `last`."""
        self.source, self.last = Dependencies(source), Dependencies(last)
        self._index = index or FileIndex()
        self.reasons: dict[Ref, str] = {}
        """All that is held, also where the two configs agree."""
        self._faulty: set[Ref] = set()
        self._has_changed = cache(self._service_differs)
        self.config = source
        """What can be pushed."""

    def hold_errors(self, errors: Iterable[Finding], hide: Callable[[str], str] = str) -> bool:
        """Whether that holds anything more."""
        names = Names(dict.fromkeys((self.source.config, self.config, self.last.config)), hide)
        faults = {}
        for error in errors:
            if not (entities := names.by(error)):
                raise CannotIsolate(f"this error is not about one entity: {error.message}")
            for entity in entities:
                faults[ref_of(entity)] = f"{error.place}: " * bool(error.place) + error.message
        before = len(self.reasons)
        for ref in faults:
            if (written := self.source.get(ref)) and _may_guard_everything(written):
                raise CannotIsolate(f"{self.label(ref)} has an error, and it may guard every route")
        self._faulty.update(faults)
        self.hold(faults)
        return len(self.reasons) > before

    def hold(self, reasons: Mapping[Ref, str], *, with_parents: bool = True) -> None:
        """Holds these, and all that must be held with them."""
        waiting = [(ref, why, with_parents) for ref, why in reasons.items()]
        while waiting:
            widened: set[Ref] = set()
            for ref, why, widens in waiting:  # It grows meanwhile.
                if ref not in self.reasons:
                    self.reasons[ref] = why
                    waiting += self._consequences(ref)
                if widens and ref not in widened:
                    widened.add(ref)
                    waiting += self._surroundings(ref)
            shipped = (e for e in self.source.config if ref_of(e) not in self.reasons)
            kept = filter(None, map(self.last.get, self.reasons))
            source, last = self.source.config, self.last.config
            secret = source.from_env | last.from_env
            self.config = Config([*shipped, *kept], owner=source.owner, from_env=secret)
            waiting = [(ref, why, True) for ref, why in self._clashes()]

    def held(self) -> list[HeldEntity]:
        """Those with an error come first. One that the source leaves as it is, is not listed."""
        listed = [ref for ref in self.reasons if self.differs(ref)] or [*self._faulty]
        return [
            HeldEntity(ref[0], self._name(ref), bool(self.last.get(ref)), self.reasons[ref])
            for ref in sorted(listed, key=lambda ref: ref not in self._faulty)
        ]

    def differs(self, ref: Ref) -> bool:
        return self.source.get(ref) != self.last.get(ref)

    def label(self, ref: Ref) -> str:
        return f"{kind_of(ref[0]).singular} {self._name(ref)}"

    def _name(self, ref: Ref) -> str:
        side = self.last if self.last.get(ref) else self.source
        entity = side.get(ref)
        return side.config.name_of(entity) if entity else ref[1]

    def file_of(self, ref: Ref) -> str | None:
        entity = self.source.get(ref)
        return (
            entity.origin.file if entity and entity.origin else self._index.file_of(ref, self.last)
        )

    def _consequences(self, ref: Ref) -> Iterator[tuple[Ref, str, bool]]:
        label, old = self.label(ref), self.last.get(ref)
        for child in (*self.source.children(ref), *self.last.children(ref)):
            yield child, f"it depends on {label}", False
        if not old:
            yield from ((user, f"it needs {label}", True) for user in self.source.users(ref))
            return
        for needed in self.last.needs(old):
            # The requests of a held route must still meet the same service and plugins.
            serves = (ref[0], needed[0]) == ("routes", "services") and self._has_changed(needed)
            if serves or not self.source.get(needed):
                yield needed, f"{label} needs it", False

    def _service_differs(self, service: Ref) -> bool:
        children = (*self.source.children(service), *self.last.children(service))
        return any(self.differs(ref) for ref in (service, *children) if ref[0] != "routes")

    def _surroundings(self, ref: Ref) -> Iterator[tuple[Ref, str, bool]]:
        label, new = self.label(ref), self.source.get(ref)
        for entity in filter(None, (new, self.last.get(ref))):
            name = next((n for n in _PART_OF.get(ref[0], ()) if entity.fields.get(n)), None)
            parent = (kind_of(ref[0]).references[name], str(entity.fields[name])) if name else None
            if parent and (self.source.get(parent) or self.last.get(parent)):
                yield parent, f"its {label} is held", True
        if new and not self.last.get(ref):
            for old in self._deleted[ref[0]]:
                if self._may_replace(new, old):
                    yield ref_of(old), f"{label} may be meant to replace it", True

    @cached_property
    def _deleted(self) -> dict[str, list[Entity]]:
        deleted = defaultdict(list)
        for entity in self.last.config:
            if not self.source.get(ref_of(entity)):
                deleted[entity.type].append(entity)
        return deleted

    def _may_replace(self, new: Entity, old: Entity) -> bool:
        """A typo in a name, or in a nameless route's path, makes an old entity look new."""
        parents = parents_of(new)
        if (parents or new.type == "plugins") and all(map(self.last.get, parents)):
            return parents == parents_of(old)
        return self.file_of(ref_of(old)) in (None, self.file_of(ref_of(new)))

    def _clashes(self) -> Iterator[tuple[Ref, str]]:
        """Entities that would take an id or a unique value from a held one."""
        for entity_type in {entity_type for entity_type, _ in self.reasons}:
            held = (ref for ref in self.reasons if ref[0] == entity_type)
            versions = [e for ref in held for e in (self.last.get(ref), self.source.get(ref)) if e]
            holders = {claim: ref_of(entity) for entity in versions for claim in _claims(entity)}
            for entity in self.config.of(entity_type).values():
                other = next(filter(None, map(holders.get, _claims(entity))), None)
                if other and ref_of(entity) not in self.reasons:
                    yield ref_of(entity), f"it clashes with {self.label(other)}"


def _claims(entity: Entity) -> Iterator[str]:
    yield entity.id.lower()
    for group in kind_of(entity.type).unique:
        if any(values := [entity.fields.get(name) for name in group]):
            yield canonical_json([group, values])


def _is_at(entity: Entity, error: Finding) -> bool:
    origin = entity.origin
    return bool(origin and (origin.file, origin.line_of(error.field)) == (error.file, error.line))


def _may_guard_everything(entity: Entity) -> bool:
    is_global = entity.type == "plugins" and not parents_of(entity)
    return is_global and str(entity.fields.get("name")) not in _HARMLESS
