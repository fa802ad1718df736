"""Keeps secrets off the screen and out of findings, diffs, exports and logs."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any
from urllib.parse import quote

from engine.config.finding import Finding
from engine.config.hashes import basic_auth_hash
from engine.config.mask import (
    MASK,
    inline_secrets,
    is_reference,
    is_secret_header,
    is_secret_name,
)
from engine.config.model import Config, Entity, Fields
from engine.config.shapes import Shape, Shapes

__all__ = ["MASK", "Masker", "basic_auth_hash"]

Span = tuple[int, int]

# Shorter secrets occur in ordinary text by chance, so they are looked for with more care.
_IN_QUOTES_BELOW = 4
_AS_A_WORD_BELOW = 8
_QUOTED = re.compile(r"""(?<=(["'`]))[^"'`]{1,3}(?=\\?\1)""")
# Kong lets these come from a vault too, which otherwise marks a field as secret.
_PUBLIC = re.compile(r"(name|host|endpoint|ur[il]|cert(_alt)?|public_key)$")
_UNMARKED = {("licenses", "payload")}


class Masker:
    def __init__(self, shapes: Shapes, configs: Iterable[Config], *, show: bool = False) -> None:
        self.show = show
        self._shapes = shapes
        self._configs = tuple(configs)
        self._roots: dict[Shape, _Place] = {}

    def text(self, text: str) -> str:
        """Any text, without the configs' secrets and without what looks like a secret."""
        if self.show:
            return text
        return _hide(text, [*self._known.find(text), *inline_secrets(text)])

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

    def _masked(self, value: Any, place: "_Place") -> Any:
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
            return _hide(value, [*place.spans(value), *self._known_in_field(value)])
        if value is None or isinstance(value, bool):
            return value
        return MASK if place.hides_numbers or str(value) in self._from_env.values else value

    def _known_in_field(self, text: str) -> Iterator[Span]:
        """A short password may well equal a username or a plugin's name, which are not secret."""
        yield from self._from_env.find(text)
        yield from ((a, b) for a, b in self._known.find(text) if b - a >= _AS_A_WORD_BELOW)

    def _root(self, entity: Entity) -> "_Place":
        shape = self._shapes.of(entity.type, entity.fields.get("name"))
        if shape not in self._roots:
            self._roots[shape] = _Place(shape, (entity.type,), secret=False)
        return self._roots[shape]

    @cached_property
    def _from_env(self) -> "_Finder":
        values = {value for config in self._configs for value in config.from_env}
        return _Finder(value for value in values if value.lower() not in ("true", "false"))

    @cached_property
    def _known(self) -> "_Finder":
        found = set(self._from_env.values)
        done: Config | None = None
        for config in self._configs:
            for entity_type, table in config.tables.items():
                seen = done.of(entity_type) if done else {}
                for key, entity in table.items():
                    if key not in seen or seen[key].fields != entity.fields:
                        _collect(entity.fields, self._root(entity), found.add)
            done = config
        return _Finder(found)


class _Place:
    """A position in an entity, and whether what stands there is secret."""

    def __init__(self, shape: Shape, path: tuple[str, ...], *, secret: bool) -> None:
        self._shape, self._path, self.secret = shape, path, secret
        self.children: dict[str, _Place] = {}
        self.is_free = not shape.fields and len(path) > 1
        """Its keys are the user's own words."""
        self.hides_numbers = secret and shape.type not in ("integer", "number")
        # Transformers write a header, query argument or body field as `name:value`.
        self.has_pairs = path[1:2] == ("config",) and "rename" not in path

    def child(self, name: str) -> "_Place":
        if name not in self.children:
            shape, path = self._shape.child(name), (*self._path, name)
            in_headers = self._path[-1].endswith("headers")
            named = is_secret_header(name) if in_headers else is_secret_name(name)
            secret = (
                shape.encrypted
                or path in _UNMARKED
                or (self.secret and not self._shape.fields)
                or (named and not name.endswith("public_key") and not shape.fields)
                or (shape.referenceable and (in_headers or not _PUBLIC.search(name)))
            )
            self.children[name] = _Place(shape, path, secret=secret)
        return self.children[name]

    @cached_property
    def element(self) -> "_Place":
        shape = self._shape.elements
        marked = shape.encrypted or (shape.referenceable and not _PUBLIC.search(self._path[-1]))
        secret = self.secret or shape.encrypted or (marked and not self.has_pairs)
        return _Place(shape, self._path, secret=secret)

    def spans(self, text: str) -> Iterator[Span]:
        if self.secret:
            yield 0, len(text)
        elif self.has_pairs:
            name, colon, value = text.partition(":")
            value = value.lstrip()
            is_template = value.startswith("$(") and value.endswith(")")
            if (
                colon
                and is_secret_header(name.strip())
                and not (is_template or is_reference(value))
            ):
                yield len(text) - len(value), len(text)
        yield from inline_secrets(text)


def _collect(value: Any, place: _Place, add: Callable[[str], None]) -> None:
    if type(value) is dict:
        children = place.children
        for name, item in value.items():
            child = children.get(name) or place.child(name)
            form = type(item)
            if form is dict or form is list or child.secret or (form is str and _may_hide(item)):
                _collect(item, child, add)
    elif type(value) is list:
        element = place.element
        for item in value:
            if type(item) is not str or element.secret or _may_hide(item):
                _collect(item, element, add)
    elif type(value) is str:
        if not is_reference(value):
            for start, end in place.spans(value):
                add(value[start:end])
    elif place.hides_numbers and type(value) in (int, float):
        add(str(value))


_may_hide = re.compile(r"[:=\s]").search


class _Finder:
    """Finds any of many strings in a text. One regex of 20,000 would take seconds to compile."""

    def __init__(self, values: Iterable[str]) -> None:
        self.values = {spelling for value in values for spelling in _spellings(value) if spelling}
        self._lengths: dict[str, set[int]] = {}
        for value in self.values:
            if len(value) >= _IN_QUOTES_BELOW:
                self._lengths.setdefault(value[:_IN_QUOTES_BELOW], set()).add(len(value))

    def hide(self, text: str) -> str:
        return _hide(text, list(self.find(text)))

    def find(self, text: str) -> Iterator[Span]:
        if not self.values:
            return
        if text in self.values:
            yield 0, len(text)
            return
        yield from (found.span() for found in _QUOTED.finditer(text) if found[0] in self.values)
        for start in range(len(text) - _IN_QUOTES_BELOW + 1):
            for length in self._lengths.get(text[start : start + _IN_QUOTES_BELOW], ()):
                end = start + length
                if end <= len(text) and text[start:end] in self.values:
                    around = text[start - 1 : start] + text[end : end + 1]
                    if length >= _AS_A_WORD_BELOW or not any(map(str.isalnum, around)):
                        yield start, end


def _spellings(value: str) -> Iterator[str]:
    """A value as it is, and as JSON, Lua, Python or a URL would quote it."""
    yield value
    if re.fullmatch(r"[\w.~-]*", value, re.ASCII):
        return
    in_json = json.dumps(value, ensure_ascii=False)[1:-1]
    in_lua = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\\n")
    for quoted in (value, in_json, in_lua):
        again = json.dumps(quoted, ensure_ascii=False)[1:-1]
        yield from (quoted, again, again.replace("/", "\\/"))
    yield from (json.dumps(value)[1:-1], repr(value)[1:-1], quote(value, "", errors="replace"))
    if "\n" in value:
        lines = map(str.strip, value.splitlines())
        yield from (line for line in lines if len(line) >= 16 and not line.startswith("-----"))


def _hide(text: str, spans: list[Span]) -> str:
    parts, done = list[str](), 0
    for start, end in sorted(spans):
        if end > start >= done:
            parts += text[done:start], MASK
        done = max(done, end) if end > start else done
    return "".join([*parts, text[done:]]) if parts else text
