"""Finds known secrets in any text, however Kong or a log has quoted them."""

import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote

from engine.config.mask import Span, hide

# Shorter secrets occur in ordinary text by chance, so they are looked for with more care.
_IN_QUOTES_BELOW = 4
AS_A_WORD_BELOW = 8
_QUOTED = re.compile(r"""(?<=(["'`]))[^"'`]{1,3}(?=\\?\1)""")
_UNCHANGED_BY_QUOTING = re.compile(r"[\w.~-]*", re.ASCII)


class Finder:
    """Finds any of many strings in a text. One regex of 20,000 would take seconds to compile."""

    def __init__(self, values: Iterable[str]) -> None:
        self.values = {spelling for value in values for spelling in _spellings(value) if spelling}
        self._lengths: dict[str, set[int]] = {}
        for value in self.values:
            if len(value) >= _IN_QUOTES_BELOW:
                self._lengths.setdefault(value[:_IN_QUOTES_BELOW], set()).add(len(value))

    def hide(self, text: str) -> str:
        return hide(text, list(self.find(text)))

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
                    if length >= AS_A_WORD_BELOW or not any(map(str.isalnum, around)):
                        yield start, end


def _spellings(value: str) -> Iterator[str]:
    """A value as it is, and as JSON, Lua, Python or a URL would quote it."""
    yield value
    if _UNCHANGED_BY_QUOTING.fullmatch(value):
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
