"""Entities on their way to the canonical form, from a file or from a gateway."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from engine.config.kinds import KINDS, MEMBERSHIPS
from engine.config.model import Entity, Fields
from engine.config.origin import Written
from engine.config.shapes import Shape
from engine.config.spelling import full_target, migrated_path
from engine.config.values import Clashes, canonical

_BOOKKEEPING = frozenset(("created_at", "updated_at", "ws_id", "_comment", "_ignore"))
ALL_TAGS = "all_tags"
"""Where a reader keeps a CA's real tags, when it shows one workspace's view of them."""
# These types also have a field that Kong, or the reader of a database, works out for itself.
_LEFT_OUT = {
    "ca_certificates": _BOOKKEEPING | {"cert_digest", ALL_TAGS},
    "certificates": _BOOKKEEPING | {"snis"},
    "consumer_groups": _BOOKKEEPING | {"consumers_count"},
    MEMBERSHIPS: _BOOKKEEPING | {"id", "tags"},
}


@dataclass(slots=True, eq=False)
class Row:
    """Its references hold a name or an id until they are linked."""

    type: str
    fields: Fields
    hashed: bool = False
    origin: Written | None = None
    parent: "Row | None" = None
    """The entity that it was written inside."""
    key: str = ""

    def entity(self) -> Entity:
        return Entity(self.type, self.key, self.fields, self.hashed, self.origin)


def tidy(
    entity_type: str, raw: Mapping[str, Any], shape: Shape, clashes: Clashes, *, legacy_paths: bool
) -> Fields:
    """The steps that are the same wherever an entity comes from."""
    left_out, known = _LEFT_OUT.get(entity_type, _BOOKKEEPING), shape.fields
    # A null counts only where it overrides a default. With no schema, any null might.
    keeps_nulls = not shape.type and entity_type not in KINDS
    kept = {
        name: value
        for name, value in raw.items()
        if name not in left_out
        and (value is not None or keeps_nulls or (name in known and known[name].has_default))
    }
    fields: Fields = canonical(kept, shape, clashes)
    if fields.get("tags") == []:
        del fields["tags"]
    if entity_type == "routes":
        if legacy_paths and isinstance(paths := fields.get("paths"), list):
            fields["paths"] = [migrated_path(p) if isinstance(p, str) else p for p in paths]
    elif entity_type == "targets" and isinstance(fields.get("target"), str):
        fields["target"] = full_target(fields["target"])
    return fields


def holds_hash(entity_type: str, fields: Fields) -> bool:
    """Whether Kong stores only a hash of this credential's secret."""
    if entity_type == "oauth2_credentials":
        return fields.get("hash_secret") is True and "client_secret" in fields
    return entity_type == "basicauth_credentials" and "password" in fields
