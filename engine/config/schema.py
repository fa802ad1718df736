"""Kong's schemas, as `GET /schemas/...` gives them, in a form that is quick to walk."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

RawSchema = Mapping[str, Any]

_LISTS = ("fields", "shorthand_fields", "entity_checks")


class Field:
    """One node of a schema. `rules` is Kong's own description: `one_of`, `default` and so on."""

    def __init__(self, rules: RawSchema) -> None:
        self.rules = rules
        self.type: str = rules.get("type", "record")
        self.fields = _named(rules.get("fields"))
        self.shorthands = _named(rules.get("shorthand_fields"))
        self.elements = Field(rules["elements"]) if "elements" in rules else None
        self.keys = Field(rules["keys"]) if "keys" in rules else None
        self.values = Field(rules["values"]) if "values" in rules else None
        self.default: Any = rules.get("default")
        self.variants = {
            name: Field(_laid_over(rules, own) | {"subschema_definitions": None})
            for name, own in (rules.get("subschema_definitions") or {}).items()
        }
        """For a record whose fields depend on one of them, such as a vault's `name`."""

    def variant(self, value: Any) -> "Field":
        """The record as it is for this value."""
        if self.variants and isinstance(value, Mapping):
            return self.variants.get(str(value.get(self.rules["subschema_key"])), self)
        return self

    @property
    def stands_for(self) -> list[tuple[str, ...]]:
        """For a shorthand, the paths that it sets, from the record that holds it."""
        replaced = self.rules.get("deprecation", {}).get("replaced_with") or ()
        paths = [item["path"] for item in replaced] or [self.rules.get("translate_backwards")]
        return [tuple(path) for path in paths if path]

    @property
    def replaced_by(self) -> tuple[str, ...] | None:
        """For a shorthand that sets one field, that field's path."""
        paths = self.stands_for
        return paths[0] if len(paths) == 1 else None


def _named(fields: list[Mapping[str, RawSchema]] | None) -> dict[str, Field]:
    return {name: Field(rules) for item in fields or () for name, rules in item.items()}


def _laid_over(base: RawSchema, own: RawSchema) -> dict[str, Any]:
    lists = {part: [*(base.get(part) or ()), *(own.get(part) or ())] for part in _LISTS}
    return {**base, **own, **lists}


@dataclass(frozen=True, eq=False)
class Schemas:
    entities: Mapping[str, RawSchema]
    plugins: Mapping[str, RawSchema]
    _compiled: dict[tuple[str, str | None], Field] = field(default_factory=dict, repr=False)

    def of(self, entity_type: str, plugin: str | None = None) -> Field | None:
        """An entity type's schema. For a known plugin, its own schema is laid over the base."""
        if entity_type not in self.entities:
            return None
        if entity_type != "plugins" or str(plugin) not in self.plugins:
            plugin = None
        if (entity_type, plugin) not in self._compiled:
            base, own = self.entities[entity_type], self.plugins[plugin] if plugin else {}
            self._compiled[entity_type, plugin] = Field(_laid_over(base, own))
        return self._compiled[entity_type, plugin]
