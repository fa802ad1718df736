"""Which fields of an entity hold secrets, judged by its schema and by the fields' names."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from engine.config.mask import Span, inline_secrets, is_reference, is_secret_header, is_secret_name
from engine.config.shapes import Shape

# Kong lets these come from a vault too, which otherwise marks a field as secret.
_PUBLIC = re.compile(r"(name|host|endpoint|ur[il]|cert(_alt)?|public_key)$")
_MAY_HOLD_ONE = re.compile(r"[:=\s]")
# Secret also where no schema says so, as with Enterprise's fields when there is no gateway.
_UNMARKED = {
    ("licenses", "payload"),
    *(("account_key", name) for name in ("key_id", "key_set")),
    ("config", "introspection_headers_values"),
    *(("auth", name) for name in ("header_value", "param_value", "value")),
    *(("cloud_authentication", f"aws_{name}") for name in ("assume_role_arn", "role_session_name")),
    *(("cloud_authentication", f"azure_{name}") for name in ("client_id", "tenant_id")),
}


class Place:
    """A position in an entity, and whether the value there is secret."""

    def __init__(self, shape: Shape, path: tuple[str, ...], *, secret: bool) -> None:
        self._shape, self._path, self.secret = shape, path, secret
        self._children: dict[str, Place] = {}
        self.is_free = not shape.fields and len(path) > 1
        """The user chooses its keys."""
        self.hides_numbers = secret and shape.type not in ("integer", "number")
        # Transformers write a header, query argument or body field as `name:value`.
        self._has_pairs = path[1:2] == ("config",) and "rename" not in path

    def child(self, name: str) -> "Place":
        if name not in self._children:
            shape, path = self._shape.child(name), (*self._path, name)
            in_headers = self._path[-1].endswith("headers")
            named = is_secret_header(name) if in_headers else is_secret_name(name)
            secret = (
                shape.encrypted
                or path[-2:] in _UNMARKED
                or (self.secret and not self._shape.fields)
                or (named and not name.endswith("public_key") and not shape.fields)
                or (shape.referenceable and (in_headers or not _PUBLIC.search(name)))
            )
            self._children[name] = Place(shape, path, secret=secret)
        return self._children[name]

    @cached_property
    def element(self) -> "Place":
        shape = self._shape.elements
        marked = shape.encrypted or (shape.referenceable and not _PUBLIC.search(self._path[-1]))
        secret = self.secret or shape.encrypted or (marked and not self._has_pairs)
        return Place(shape, self._path, secret=secret)

    def spans(self, text: str) -> Iterator[Span]:
        if self.secret:
            yield 0, len(text)
        elif self._has_pairs:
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

    @cached_property
    def harmless(self) -> frozenset[str]:
        """An entity's own fields that cannot hold a secret, and need no search."""
        return frozenset(
            name
            for name, shape in self._shape.fields.items()
            if len(self._path) == 1
            and not self.child(name).secret
            and not {shape.type, shape.elements.type} & {"record", "map", "json"}
        )

    def collect(self, value: Any, add: Callable[[str], None]) -> None:
        """Calls `add` with each secret in a value at this position."""
        if isinstance(value, dict):
            for name in value.keys() - self.harmless:
                self.child(name).collect(value[name], add)
        elif isinstance(value, str):
            if (self.secret or _MAY_HOLD_ONE.search(value)) and not is_reference(value):
                for start, end in self.spans(value):
                    add(value[start:end])
        elif isinstance(value, list):
            for item in value:
                self.element.collect(item, add)
        elif self.hides_numbers and type(value) in (int, float):
            add(str(value))
