"""Runs a route's regex on a request, with a limit on the work."""

import re
from functools import lru_cache
from typing import Any

import pcre2

from engine.routing.regex import syntax

# The limit of Kong's traditional router.
_LIMIT = "(*LIMIT_MATCH=10000)"
_BRACED_BYTE = re.compile(r"(?<!\\)\\x\{0*([0-7]?[0-9a-fA-F])\}")
# The binding reads these as JavaScript does, and Kong does not.
_READ_OTHERWISE = re.compile(r"\\(?:x\{|[uU])")
# Rust reads these in its own way: class operators, word edges, stacked repeats and flags.
_RUST_DIFFERS = re.compile(
    r"&&|~~|\[[^\]]*(?:--|\[(?!:))|\\[<>v]|\\b\{|(?<!\\)[*+?}]\+|\(\?[a-zA-Z-]*[xRu]"
)


class Unknown(Exception):
    """What Kong's engine would say cannot be found out here."""


@lru_cache(maxsize=20_000)
def _compiled(pattern: str, *, rust: bool, unicode: bool) -> Any:
    if rust and (syntax.of_octets(pattern, anchored=True).pcre_only):
        return None
    pattern = _BRACED_BYTE.sub(lambda found: f"\\x{found[1]:0>2}", pattern)
    if _READ_OTHERWISE.search(pattern) or (rust and _RUST_DIFFERS.search(pattern)):
        return None
    source = (_LIMIT + pattern).encode("latin-1")
    try:
        return pcre2.compile(source.decode() if unicode else source, jit=False)
    except (pcre2.LibraryError, UnicodeDecodeError):
        return None


def rust_length(pattern: str, text: str) -> int | None:
    """How many octets the later routers' engine matches, anywhere in the text."""
    unicode = not (text.isascii() and pattern.isascii())
    compiled = _compiled(pattern, rust=True, unicode=unicode)
    if compiled is None or "\n" in text:
        raise Unknown
    subject = text.encode("latin-1")
    try:
        found = compiled.search(subject.decode() if unicode else subject)
    except (pcre2.LibraryError, UnicodeDecodeError):
        raise Unknown from None
    if found is None:
        return None
    return len(found[0].encode() if unicode else found[0])


def _pcre(pattern: str, text: str, *, anchored: bool) -> Any:
    compiled = _compiled(pattern, rust=False, unicode=False)
    if compiled is None:
        raise Unknown
    try:
        return (compiled.match if anchored else compiled.search)(text.encode("latin-1"))
    except pcre2.LibraryError:
        raise Unknown from None


def pcre_finds(pattern: str, text: str) -> bool:
    return _pcre(pattern, text, anchored=False) is not None


def pcre_length(pattern: str, path: str) -> int | None:
    """How many octets the traditional router strips from the start of a path."""
    found = _pcre(pattern + "(?<uri_postfix>.*)", path, anchored=True)
    if found is None:
        return None
    if "\n" in path:
        raise Unknown
    # Kong adds that group without brackets, so in `/a|/b` only the last branch has it.
    rest = found["uri_postfix"]
    return 1 if rest is None else len(path) - len(rest)
