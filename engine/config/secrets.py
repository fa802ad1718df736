"""Keeps secrets off the screen and out of findings, diffs, exports and logs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from engine.config.finder import AS_A_WORD_BELOW, Finder
from engine.config.finding import Finding
from engine.config.mask import MASK, Span, hide, inline_secrets, is_reference
from engine.config.model import Config, Entity, Fields
from engine.config.secret_fields import Place
from engine.config.shapes import Shape, Shapes
from engine.config.variables import merge_variables, plain_values


class Masker:
    def __init__(self, shapes: Shapes, configs: Iterable[Config], *, show: bool = False) -> None:
        self.show = show
        self.shapes = shapes
        self._configs = tuple(configs)
        self._roots: dict[Shape, Place] = {}

    def text(self, text: str) -> str:
        """Any text, without the configs' secrets and without what looks like a secret."""
        if self.show:
            return text
        return hide(text, [*self._known.find(text), *inline_secrets(text)])

    @property
    def secrets(self) -> frozenset[str]:
        return frozenset(self._known.values)

    def fields(self, entity: Entity) -> Fields:
        masked: Fields = self.value(entity, (), entity.fields)
        return masked

    def value(self, entity: Entity, path: Sequence[str], value: Any) -> Any:
        """A masked copy of what the entity holds at a path of field names."""
        if self.show:
            return value
        place = self._root(entity)
        for name in path:
            place = place.child(name)
        return self._masked(value, place)

    def finding(self, finding: Finding) -> Finding:
        return replace(
            finding,
            message=self.text(finding.message),
            hint=self.text(finding.hint),
            entity=finding.entity and self.text(finding.entity),
            field=finding.field and self.path(finding.field),
        )

    def path(self, path: str) -> str:
        """A field path. Only a variable can have put a secret into one."""
        return path if self.show else self._from_env.hide(path)

    def variables(self, value: Any) -> list[str]:
        """The DECK_ variables whose values appear in a field's value."""
        if isinstance(value, dict | list):
            items = value.values() if isinstance(value, dict) else value
            return list(dict.fromkeys(name for item in items for name in self.variables(item)))
        text = str(value)
        names = (self._variables.get(text[start:end]) for start, end in self._named.find(text))
        return list(dict.fromkeys(filter(None, names)))

    def _masked(self, value: Any, place: Place) -> Any:
        if isinstance(value, dict):
            masked = {name: self._masked(item, place.child(name)) for name, item in value.items()}
            return (
                {self.path(name): item for name, item in masked.items()}
                if place.is_free
                else masked
            )
        if isinstance(value, list):
            return [self._masked(item, place.element) for item in value]
        if isinstance(value, str):
            if is_reference(value):
                return value
            return hide(value, [*place.spans(value), *self._known_in_field(value)])
        if value is None or isinstance(value, bool):
            return value
        return MASK if place.hides_numbers or str(value) in self._from_env.values else value

    def _known_in_field(self, text: str) -> Iterator[Span]:
        """A short password may well equal a username or a plugin's name, which are not secret."""
        yield from self._from_env.find(text)
        yield from ((a, b) for a, b in self._known.find(text) if b - a >= AS_A_WORD_BELOW)

    def _root(self, entity: Entity) -> Place:
        shape = self.shapes.of(entity.type, entity.fields.get("name"))
        if shape not in self._roots:
            self._roots[shape] = Place(shape, (entity.type,), secret=False)
        return self._roots[shape]

    @cached_property
    def _variables(self) -> dict[str, str]:
        merged = merge_variables(config.from_env for config in self._configs)
        return {v: name for v, name in merged.items() if v.lower() not in ("true", "false")}

    @cached_property
    def _named(self) -> Finder:
        return Finder(value for value, name in self._variables.items() if name)

    @cached_property
    def _from_env(self) -> Finder:
        """The values of variables that are masked wherever they appear."""
        plain = plain_values(self._variables, self._configs)
        return Finder(self._variables.keys() - (plain and plain - self._in_secret_fields))

    @cached_property
    def _known(self) -> Finder:
        found = self._in_secret_fields | self._from_env.values
        # A JWT's key names its issuer, and is often the consumer's name, which must stay readable.
        for config in self._configs:
            for jwt in config.of("jwt_secrets").values():
                if (name := jwt.fields.get("consumer")) == jwt.fields.get("key"):
                    found -= {str(name)} - self._from_env.values
        return Finder(found)

    @cached_property
    def _in_secret_fields(self) -> set[str]:
        found: set[str] = set()
        done: Config | None = None
        for config in self._configs:
            for entity_type, table in config.tables.items():
                seen = done.of(entity_type) if done else {}
                for key, entity in table.items():
                    if key not in seen or seen[key].fields != entity.fields:
                        self._root(entity).collect(entity.fields, found.add)
            done = config
        return found
