"""YAML and JSON as a tree that remembers its lines, built from the events of PyYAML's C parser."""

import re
import sys
from collections.abc import Iterator
from typing import Any

import yaml
from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent

from engine.config.kinds import CHILDREN
from engine.config.problem import (
    MAX_DEPTH,
    MAX_ENTITIES,
    MAX_PROBLEMS,
    Problem,
    encoding_problem,
    syntax_problems,
    too_deep,
    too_many,
)
from engine.config.scalars import read_plain

MAX_ALIAS_TEXT = 32_000_000

_CORE_TAG = "tag:yaml.org,2002:"
_TEXT_TAGS = ("!", f"{_CORE_TAG}str")
_KNOWN_TAGS = {
    *_TEXT_TAGS,
    *(_CORE_TAG + t for t in ("int", "float", "bool", "null", "map", "seq")),
}
_QUOTE_IT = "If it is part of a value, put the value in quotes."
_MERGE = "\0merge"
_NESTED = frozenset(child for children in CHILDREN.values() for child in children)


class Map(dict[str, Any]):
    """`lines` has the line of each key, in order, and `line` its own. Both count from 0."""

    __slots__ = ("line", "lines")
    line: int
    lines: list[int]

    def line_of(self, key: str) -> int:
        return self.lines[list(self).index(key)] if key in self else self.line


class Seq(list[Any]):
    __slots__ = ("lines",)
    lines: list[int]


class _Plain(dict[str, Any]):
    """Reads each distinct text once, and shares the result."""

    def __missing__(self, text: str) -> Any:
        self[text] = value = read_plain(text)
        return value


class TreeReader:
    """Reads the files of one source, which share the limits on aliases and entities."""

    def __init__(self) -> None:
        self._plain = _Plain()
        self._alias_text = 0
        self._entities = 0
        self._key = ""
        self._deepest = 0
        self._closed: Any = None
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._problems: list[Problem] = []

    def read(self, text: str) -> tuple[list[tuple[int, Any]], list[Problem]]:
        """The documents that are not empty, each with its first line, and what is wrong."""
        data = text.encode(errors="surrogatepass")
        self._next: Any = yaml.CBaseLoader(data).get_event
        self._problems, documents = [], []
        try:
            for event in iter(self._next, None):
                if isinstance(event, yaml.NodeEvent):
                    self._anchors = {}
                    if (root := self._node(event, 0)) is not None:
                        documents.append((_line(event), root))
        except Problem as problem:
            self._problems.append(problem)
        except yaml.MarkedYAMLError as error:
            self._problems.extend(syntax_problems(error, text))
            documents = [(line, root) for line, root in documents if isinstance(root, Map)]
        except yaml.reader.ReaderError as error:
            self._problems.append(encoding_problem(error.reason, data[: error.position]))
        return documents, self._problems

    def _node(self, event: Any, depth: int) -> Any:
        if type(event) is AliasEvent:
            return self._alias(event, depth)
        if event.anchor is not None:
            return self._anchored(event, depth)
        if event.tag is not None and event.tag not in _KNOWN_TAGS:
            self._note("syntax", event, "`!` starts a YAML tag, which Kong ignores.", _QUOTE_IT)
        if type(event) is ScalarEvent:
            quoted = event.style or event.tag in _TEXT_TAGS
            return event.value if quoted else self._plain[event.value]
        self._reach(depth + 1, event)
        if type(event) is MappingStartEvent:
            return self._mapping(event, depth + 1)
        return self._sequence(depth + 1)

    def _mapping(self, start: Any, depth: int) -> Map:
        node, read, plain = Map(), self._next, self._plain
        merged: list[Map] = []
        node.line, node.lines = start.start_mark.line, []
        while type(event := read()) is not MappingEndEvent:
            if type(event) is ScalarEvent and event.anchor is None and event.value != "<<":
                key = sys.intern(event.value)
            else:
                key = self._unusual_key(event, depth)
            item = read()
            # Nearly every value is a simple scalar, and a call for each would double the time.
            if type(item) is ScalarEvent and item.anchor is None and item.tag is None:
                value = item.value if item.style else plain[item.value]
            else:
                self._key = key
                value = self._node(item, depth)
            if key is _MERGE:
                merged += self._merged(value, event)
            elif key in node:
                self._repeated(key, event, node)
            else:
                node[key] = value
                node.lines.append(event.start_mark.line)
        self._closed = event
        for other in merged:
            for (key, value), line in zip(other.items(), other.lines, strict=True):
                if key not in node:
                    node[key] = value
                    node.lines.append(line)
        return node

    def _sequence(self, depth: int) -> Seq:
        node, read = Seq(), self._next
        node.lines = []
        # Counted here, or a file far past the limit would take minutes and gigabytes to refuse.
        key, self._key = self._key, ""
        is_table = not key.startswith(("_", "x-")) if depth == 2 else key in _NESTED
        while type(event := read()) is not SequenceEndEvent:
            self._entities += is_table and type(event) is MappingStartEvent
            if self._entities > MAX_ENTITIES or len(node) >= MAX_ENTITIES:
                raise too_many(_line(event), entities=is_table)
            node.append(self._node(event, depth))
            node.lines.append(event.start_mark.line)
        self._closed = event
        return node

    def _unusual_key(self, event: Any, depth: int) -> str:
        if type(event) is ScalarEvent and event.value == "<<":
            return "<<" if event.style else _MERGE
        key = self._node(event, depth)
        if key is None or isinstance(key, Map | Seq):
            message = (
                "A key must be text. Unquoted, YAML reads `{{...}}` as a mapping in a mapping."
            )
            self._note("syntax", event, message, "Fill in the placeholder, or put it in quotes.")
            return f"\0{event.start_mark.index}"
        return key if isinstance(key, str) else str(key.text)

    def _merged(self, value: Any, event: Any) -> list[Map]:
        others = value if isinstance(value, Seq) else [] if value is None else [value]
        if all(isinstance(other, Map) for other in others):
            return others
        message = "`<<` takes a mapping or a list of mappings."
        self._note("syntax", event, message, "Write `<<: *name`, where `&name` marks a mapping.")
        return []

    def _repeated(self, key: str, event: Any, node: Map) -> None:
        name = f"`{key}`" if re.fullmatch(r"(oauth2)?[A-Za-z_-]{1,40}", key) else "A key"
        message = f"{name} is given twice, first on line {{line}}."
        hint = "Keep one of the two, or add the `-` that starts a new list item."
        self._note("duplicate-key", event, message, hint, node.line_of(key))

    def _anchored(self, event: Any, depth: int) -> Any:
        """Reads a node, and notes how much text and depth an alias of it will add."""
        name, event.anchor = event.anchor, None
        self._anchors.pop(name, None)
        deepest, self._deepest, aliased = self._deepest, depth, self._alias_text
        value = self._node(event, depth)
        if value is None and not event.value:
            self._note("syntax", event, "`&` starts an anchor that marks nothing.", _QUOTE_IT)
        end: Any = event if type(event) is ScalarEvent else self._closed
        size = end.end_mark.index - event.start_mark.index + self._alias_text - aliased
        self._anchors[name] = value, size, self._deepest - depth
        self._deepest = max(deepest, self._deepest)
        return value

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            message = "`*` starts an alias, and no finished anchor above it has that name."
            hint = f"An anchor must come first, in the same file and document. {_QUOTE_IT}"
            self._note("syntax", event, message, hint)
            return None
        value, size, height = self._anchors[event.anchor]
        self._reach(depth + height, event)
        self._alias_text += size
        if self._alias_text > MAX_ALIAS_TEXT:
            message = f"Aliases expand to more than {MAX_ALIAS_TEXT // 10**6} MB."
            raise Problem("limit", _line(event), message, "Use fewer aliases inside aliases.")
        return value

    def _reach(self, depth: int, event: Any) -> None:
        if depth > self._deepest:
            if depth > MAX_DEPTH:
                raise too_deep(_line(event))
            self._deepest = depth

    def _note(
        self, rule: str, event: Any, message: str, hint: str, earlier_line: int | None = None
    ) -> None:
        if len(self._problems) >= MAX_PROBLEMS:
            message = f"Reading stopped here, after {MAX_PROBLEMS} problems."
            raise Problem("limit", _line(event), message, "Fix these, then try again.")
        self._problems.append(Problem(rule, _line(event), message, hint, earlier_line))


def _line(event: Any) -> int:
    return int(event.start_mark.line)


def strings(node: Any, line: int = 0) -> Iterator[tuple[int, str]]:
    """Every value in a tree that is text, with its line."""
    if isinstance(node, Map | Seq):
        for item, at in zip(
            node.values() if isinstance(node, Map) else node, node.lines, strict=True
        ):
            yield from strings(item, at)
    elif node is not None:
        yield line, node if isinstance(node, str) else node.text
