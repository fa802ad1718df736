"""A config as one flat, canonical set of entities."""

import hashlib
import json
import uuid
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, Protocol

from engine.config.finding import Finding, Severity
from engine.config.kinds import MEMBERSHIPS, OPEN_SOURCE, PLUGIN_DEFINITIONS, kind_of

Fields = dict[str, Any]

DEFAULT_OWNER = ("managed-by-kongtui",)
_KONG_NAMESPACE = uuid.UUID("fd02801f-0957-4a15-a55a-c8d9606f30b5")

# Stored digests depend on these exact bytes.
canonical_json = json.JSONEncoder(sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode


@cache
def _namespace(entity_type: str) -> bytes:
    return uuid.uuid5(_KONG_NAMESPACE, entity_type).bytes


def derive_id(entity_type: str, text: str) -> str:
    """The UUIDv5 that DB-less Kong gives a named entity. `uuid.uuid5` is three times slower."""
    h = hashlib.sha1(_namespace(entity_type) + text.encode()).hexdigest()
    return f"{h[:8]}-{h[8:12]}-5{h[13:16]}-{'89ab'[int(h[16], 16) & 3]}{h[17:20]}-{h[20:32]}"


class Origin(Protocol):
    """Where in a file an entity was written."""

    @property
    def file(self) -> str: ...

    def line_of(self, path: str | None) -> int:
        """The line of a dotted field path, or of the nearest thing around it."""


@dataclass(slots=True)
class Entity:
    """One entity, in the newest spelling. Shared between configs, so never changed in place."""

    type: str
    key: str
    """Its name or, if it has none, a UUID derived from the kind's `identity` fields."""
    fields: Fields
    """References hold the other entity's key. `id` is here only if it is not the derived one."""
    hashed: bool = False
    """Its password or secret is the hash that Kong stores, not what a client sends."""
    origin: Origin | None = field(default=None, compare=False, repr=False)

    @property
    def named(self) -> bool:
        return kind_of(self.type).name in self.fields

    @property
    def id(self) -> str:
        if stated := self.fields.get("id"):
            return str(stated)
        return derive_id(self.type, self.key) if self.named else self.key


class Config:
    """Entities by type and key, both in a fixed order, so that equal configs have equal bytes."""

    def __init__(
        self,
        entities: Iterable[Entity] = (),
        *,
        owner: tuple[str, ...] = DEFAULT_OWNER,
        from_env: Mapping[str, str] | None = None,
    ) -> None:
        grouped: dict[str, dict[str, Entity]] = {}
        for entity in entities:
            grouped.setdefault(entity.type, {})[entity.key] = entity
        # Stored digests depend on this order.
        types = [t for t in OPEN_SOURCE if t in grouped] + sorted(grouped.keys() - OPEN_SOURCE)
        self.tables: Mapping[str, Mapping[str, Entity]] = {
            t: {key: grouped[t][key] for key in sorted(grouped[t])} for t in types
        }
        self.owner = owner
        """The tags that mark what is ours in a database."""
        self.from_env = dict(from_env or {})
        """Each value from the environment -> its variable. With no variable, only a gateway's
        schema marks it as secret.

        They are stored with the config, so that they stay masked after the process ends.
        """

    def __iter__(self) -> Iterator[Entity]:
        for table in self.tables.values():
            yield from table.values()

    def __len__(self) -> int:
        return sum(map(len, self.tables.values()))

    def of(self, entity_type: str) -> Mapping[str, Entity]:
        return self.tables.get(entity_type, {})

    def with_entities(self, entities: Iterable[Entity]) -> "Config":
        return Config(entities, owner=self.owner, from_env=self.from_env)

    @cached_property
    def plugin_names(self) -> frozenset[str]:
        return frozenset(str(p.fields.get("name")) for p in self.of("plugins").values())

    @cached_property
    def defined_plugins(self) -> frozenset[str]:
        definitions = (entity for name in PLUGIN_DEFINITIONS for entity in self.of(name).values())
        return frozenset(str(entity.fields.get("name")) for entity in definitions)

    @cached_property
    def password_hash(self) -> str | None:
        """The longest of its basic-auth hashes, which shows the algorithm that Kong uses."""
        credentials = self.of("basicauth_credentials").values()
        hashes = (str(entity.fields.get("password")) for entity in credentials if entity.hashed)
        return max(hashes, key=len, default=None)

    def name_of(self, entity: Entity) -> str:
        """What a person calls it. Never holds a credential's key."""
        fields = entity.fields
        if entity.named:
            return entity.key
        parents = [
            (kind_of(parent.type).singular, self.name_of(parent))
            for name, parent_type in kind_of(entity.type).references.items()
            if (parent := self.of(parent_type).get(str(fields.get(name))))
        ]
        if entity.type == MEMBERSHIPS:
            names = fields | dict(parents)
            return f"{names.get('consumer')} of {names.get('consumer_group')}"
        if entity.type == "plugins":
            scope = ", ".join(f"{kind} {name}" for kind, name in parents)
            plugin = fields.get("name") or "with no name"
            return f"{plugin} on {scope}" if scope else f"{plugin} (global)"
        own = next((fields[name] for name in _DESCRIBING_FIELDS if fields.get(name)), None)
        if isinstance(own, list):
            own = own[0]
        if not parents:
            return str(own or entity.id)
        return f"{own} of {parents[0][1]}" if own else f"of {parents[0][1]}"

    def label(self, entity: Entity) -> str:
        return f"{kind_of(entity.type).singular} {self.name_of(entity)}"

    def finding(
        self,
        severity: Severity,
        rule: str,
        entity: Entity,
        path: str | None,
        message: str,
        hint: str = "",
    ) -> Finding:
        """A finding that points at an entity's field, and at its line if it came from a file."""
        origin = entity.origin
        file, line = (origin.file, origin.line_of(path)) if origin else (None, None)
        return Finding(severity, rule, message, hint, (), self.label(entity), path, file, line)

    @cached_property
    def _content(self) -> bytes:
        # A line for each entity: one large dump would hold the interpreter lock for too long.
        lines = [canonical_json([e.type, e.key, e.fields, e.hashed]) for e in self]
        return "\n".join([canonical_json(self.owner), *lines]).encode()

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self._content).hexdigest()

    def to_bytes(self) -> bytes:
        """The stored form: JSON lines of the environment's values, the owner, then entities."""
        return canonical_json(self.from_env).encode() + b"\n" + self._content

    @classmethod
    def from_bytes(cls, data: bytes) -> "Config":
        from_env, owner, *rows = map(json.loads, data.decode().split("\n"))
        if isinstance(from_env, list):  # Earlier versions kept no names.
            from_env = dict.fromkeys(from_env, "")
        return cls((Entity(*row) for row in rows), owner=tuple(owner), from_env=from_env)


_DESCRIBING_FIELDS = (
    *("name", "username", "custom_id", "group", "target", "kid", "paths", "host"),
    "subject_name",
)
