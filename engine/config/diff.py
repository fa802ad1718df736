"""What differs between two configs, by entity and by field."""

import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from typing import Any, Literal

import msgspec

from engine.config.certificate import certificate_of, instead_of_pem
from engine.config.hashes import HASHED_FIELD, stored_form
from engine.config.k8s import kubernetes_object
from engine.config.kinds import KINDS, LONGEST_TTL, kind_of
from engine.config.mask import CHANGED_MASK, MASK
from engine.config.model import Config, Entity, Fields
from engine.config.references import as_written, readable, target_of
from engine.config.secrets import Masker
from engine.config.values import equal

Action = Literal["create", "update", "delete"]
Path = tuple[str, ...]

# Each gateway generates the other ids itself. These show in logs, metrics and upstream headers.
_STABLE_IDS = ("services", "routes", "consumers")
# An expiry time is worked out from the seconds left, at some moment of a read that may be slow.
_TTL_SLACK = 60
_READ_FIRST = {"routes": 0, "services": 1, "plugins": 2, "upstreams": 3, "targets": 4}
_ABSENT: Any = object()
_encode = msgspec.json.Encoder(order="sorted").encode


@dataclass(frozen=True)
class FieldChange:
    """Masked values. None is a field that is not there, and "null" one that is set to null."""

    path: str
    before: Any
    after: Any
    variables: tuple[str, ...] = ()
    """The DECK_ variables that either value came from."""


@dataclass(frozen=True)
class _Sides:
    before: Config
    after: Config
    ids: bool
    every_id: bool = False

    def pairs(self) -> Iterator[tuple[Entity | None, Entity | None]]:
        """The entities that differ, types in dependency order."""
        types = self.before.tables.keys() | self.after.tables.keys()
        for entity_type in [*(t for t in KINDS if t in types), *sorted(types - KINDS.keys())]:
            old, new = self.before.of(entity_type), self.after.of(entity_type)
            leftovers = {entity.id.lower(): entity for k, entity in old.items() if k not in new}
            paired = set()
            for key, entity in new.items():
                earlier = old.get(key)
                if earlier is None and leftovers:
                    earlier = leftovers.pop(entity.id.lower(), None)
                    paired.add(earlier.key if earlier else None)
                if earlier is None or not self._same(earlier, entity):
                    yield earlier, entity
            yield from ((e, None) for k, e in old.items() if k not in new and k not in paired)

    def _same(self, old: Entity, new: Entity) -> bool:
        if old.hashed == new.hashed and _equal(old.fields, new.fields):
            return not (self.every_id and any(self._new_parents(old, new)))
        return _equal(*self.comparable(old, new))

    def _new_parents(self, old: Entity, new: Entity) -> Iterator[tuple[str, str, str]]:
        """Each reference whose text is the same but whose id has changed, with both ids."""
        for name in kind_of(old.type).references:
            if name in old.fields and old.fields[name] == new.fields.get(name):
                was, now = target_of(self.before, old, name), target_of(self.after, new, name)
                # Under one key, ids differ only if a stated one does.
                if was and now and was.fields.get("id") != now.fields.get("id"):
                    yield name, was.id, now.id

    def comparable(self, old: Entity, new: Entity) -> tuple[Fields, Fields]:
        """Both entities' fields, without the differences that mean nothing."""
        a, b = dict(old.fields), dict(new.fields)
        a.pop("id", None)
        b.pop("id", None)
        counts = self.ids and old.type in _STABLE_IDS and old.named and new.named
        if (counts or self.every_id) and old.id.lower() != new.id.lower():
            a["id"], b["id"] = old.id, new.id
        for name in kind_of(old.type).references:
            if a.get(name) != b.get(name):
                for fields, config, entity in ((a, self.before, old), (b, self.after, new)):
                    if name in fields:
                        fields[name] = as_written(config, entity, name)
        for name, was, now in self._new_parents(old, new) if self.every_id else ():
            a[name], b[name] = {"id": was}, {"id": now}
        if old.hashed != new.hashed and old.type in HASHED_FIELD:
            name = HASHED_FIELD[old.type]
            plain, hashed, config = (b, old, self.before) if old.hashed else (a, new, self.after)
            if a.get(name) == b.get(name):
                a["hashed"], b["hashed"] = old.hashed, new.hashed
            elif stored_form(str(plain.get(name)), hashed, config) == hashed.fields.get(name):
                plain[name] = hashed.fields[name]
        if old.type == "keyauth_credentials" and _same_expiry(a.get("ttl"), b.get("ttl")):
            a["ttl"] = b["ttl"]
        return a, b


@dataclass(frozen=True)
class Change:
    action: Action
    type: str
    key: str = field(repr=False)
    """Not masked, unlike `name`."""
    before: Entity | None = field(repr=False)
    after: Entity | None = field(repr=False)
    _sides: _Sides = field(repr=False, compare=False)
    _masker: Masker = field(repr=False, compare=False)

    @cached_property
    def name(self) -> str:
        config = self._sides.after if self.after else self._sides.before
        return self._masker.text(config.name_of(config.of(self.type)[self.key]))

    @property
    def title(self) -> str:
        """As `name`, but a certificate is shown by its names and dates, not by its id."""
        certificate = certificate_of(self.after or self.before)
        return certificate.summary(time.time()) if certificate else self.name

    @property
    def fields_for_people(self) -> list[FieldChange]:
        """As `fields`, with a short line for a certificate's text, and its names after its id."""
        sides = (self._sides.before, self.before), (self._sides.after, self.after)

        def shown(path: str, value: Any, config: Config, entity: Entity | None) -> Any:
            refers = entity and value and path in kind_of(self.type).references
            if entity and refers and (found := certificate_of(target_of(config, entity, path))):
                return f"{value} ({found.title})"
            return instead_of_pem(value)

        def only_names_object(tags: FieldChange) -> bool:
            """`k8s_object` says that in fewer words."""
            listed = tags.after or tags.before
            return isinstance(listed, list) and all(str(tag).startswith("k8s-") for tag in listed)

        return [
            replace(
                f,
                before=shown(f.path, f.before, *sides[0]),
                after=shown(f.path, f.after, *sides[1]),
            )
            for f in self.fields
            if self.action == "update" or not (f.path == "tags" and only_names_object(f))
        ]

    @cached_property
    def k8s_object(self) -> str | None:
        """The Kubernetes object that the Ingress Controller made the entity from."""
        config = self._sides.after if self.after else self._sides.before
        found = kubernetes_object(config, config.of(self.type)[self.key])
        return found and self._masker.text(found)

    @cached_property
    def fields(self) -> list[FieldChange]:
        if self.before and self.after:
            old, new = self._sides.comparable(self.before, self.after)
            paths = _changed_paths(old, new)
        else:
            sides = (self._sides.before, self.before), (self._sides.after, self.after)
            old, new = (readable(config, e).fields if e else {} for config, e in sides)
            paths = {()}
        leaves = (leaf for path in paths for leaf in _leaves(path, _at(old, path), _at(new, path)))
        return sorted((self._shown(*leaf) for leaf in leaves), key=lambda change: change.path)

    def _shown(self, path: Path, old: Any, new: Any) -> FieldChange:
        before, after = self._masked(self.before, path, old), self._masked(self.after, path, new)
        variables = tuple(self._masker.variables([v for v in (new, old) if v is not _ABSENT]))
        shown = self._masker.path(".".join(path))
        return FieldChange(shown, before, _marked(before, after, old, new), variables)

    def _masked(self, entity: Entity | None, path: Path, value: Any) -> Any:
        if entity is None or value is _ABSENT:
            return None
        return "null" if value is None else self._masker.value(entity, path, value)


def diff(
    before: Config, after: Config, masker: Masker, *, ids: bool = True, every_id: bool = False
) -> list[Change]:
    """Both configs have had the defaults of one profile taken out.

    `every_id` is for two states of one database, where any change of an id is a write.
    """
    sides, changes = _Sides(before, after, ids, every_id), []
    for old, new in sides.pairs():
        action: Action = "update" if old and new else "create" if new else "delete"
        if entity := new or old:
            changes.append(Change(action, entity.type, entity.key, old, new, sides, masker))
    return changes


def reading_order(changes: Iterable[Change]) -> list[Change]:
    """Deletes first, as they break the most. Then what decides where traffic goes."""
    return sorted(changes, key=lambda c: (c.action != "delete", _READ_FIRST.get(c.type, 9)))


def same(before: Config, after: Config, *, ids: bool = True) -> bool:
    return len(before) == len(after) and not any(_Sides(before, after, ids).pairs())


def same_except_targets(before: Config, after: Config) -> bool:
    return same(*(c.with_entities(e for e in c if e.type != "targets") for c in (before, after)))


def _equal(a: Any, b: Any) -> bool:
    """As `equal`, but quicker in the common case."""
    return a is b or (a == b and (_encode(a) == _encode(b) or equal(a, b)))


def _same_expiry(a: object, b: object) -> bool:
    if not (isinstance(a, int | float) and isinstance(b, int | float)):
        return False
    return min(a, b) > LONGEST_TTL and abs(a - b) <= _TTL_SLACK


def _changed_paths(old: Fields, new: Fields) -> set[Path]:
    """Paths end at a list, which reads better whole than as changes at positions."""
    from deepdiff import DeepDiff  # Slow to import, and most runs never show a field.

    tree = DeepDiff(
        old,
        new,
        view="tree",
        threshold_to_diff_deeper=0,
        zip_ordered_iterables=True,
        ignore_private_variables=False,
    )
    steps = (level.path(output_format="list") for levels in tree.values() for level in levels)
    return {tuple(takewhile(lambda step: isinstance(step, str), path)) for path in steps}


def _at(value: Any, path: Path) -> Any:
    for name in path:
        value = value.get(name, _ABSENT)
    return value


def _leaves(path: Path, old: Any, new: Any) -> Iterator[tuple[Path, Any, Any]]:
    """A record that is on one side only is listed field by field."""
    a: Any = {} if old is _ABSENT else old
    b: Any = {} if new is _ABSENT else new
    if isinstance(a, Mapping) and isinstance(b, Mapping) and (a or b):
        for name in a.keys() | b.keys():
            yield from _leaves((*path, name), a.get(name, _ABSENT), b.get(name, _ABSENT))
    elif not _equal(old, new):
        yield path, old, new


def _marked(before: Any, after: Any, old: Any, new: Any) -> Any:
    """`after`, marked wherever `new` differs from `old` and the mask hides that it does."""
    if isinstance(before, list) and isinstance(after, list):
        if before == after:
            return list(map(_marked, before, after, old, new))
        was = {_encode(shown): item for shown, item in zip(before, old, strict=True)}
        kept = set(map(_encode, old))
        return [
            shown
            if _encode(item) in kept
            else _marked(shown, shown, was.get(_encode(shown), item), item)
            for shown, item in zip(after, new, strict=True)
        ]
    if before != after or _equal(old, new):
        return after
    if isinstance(after, dict):
        if not after.keys() == old.keys() == new.keys():
            return CHANGED_MASK
        return {name: _marked(shown, shown, old[name], new[name]) for name, shown in after.items()}
    return after.replace(MASK, CHANGED_MASK) if isinstance(after, str) else after
