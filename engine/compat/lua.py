"""Lua patterns, which Kong's schemas use for text, as Python regexes over UTF-8 bytes."""

import re
import string
from functools import cache

_CLASSES = {
    "a": string.ascii_letters,
    "c": "".join(map(chr, (*range(32), 127))),
    "d": string.digits,
    "g": "".join(map(chr, range(33, 127))),
    "l": string.ascii_lowercase,
    "p": string.punctuation,
    "s": string.whitespace,
    "u": string.ascii_uppercase,
    "w": string.ascii_letters + string.digits,
    "x": string.hexdigits,
    "z": "\0",
}
_BYTES = frozenset(map(chr, range(256)))
_ITEM = re.compile(r"([()])|(%.|\[\^?(?:%.|[^%])(?:%.|[^%\]])*\]|[^%\[])([*+?-]?)", re.DOTALL)
_MEMBER = re.compile(r"%(.)|(.)-(.)|(.)", re.DOTALL)


@cache
def pattern(lua: str) -> re.Pattern[bytes] | None:
    """None for the few that have no plain equal: `%b`, `%f` and back-references."""
    text = lua.encode().decode("latin-1")
    at = int(text.startswith("^"))
    parts = [r"\A"] * at
    while at < len(text):
        item = _ITEM.match(text, at)
        if not item or re.fullmatch(r"%[bf\d]", item[2] or ""):
            return None
        at = item.end()
        if item[0] == "$" and at == len(text):
            parts.append(r"\Z")
        elif item[2]:
            members = "".join(map(re.escape, sorted(_members(item[2]))))
            parts.append((f"[{members}]" if members else "(?:(?!))") + item[3].replace("-", "*?"))
    return re.compile("".join(parts).encode("latin-1"))


def _members(item: str) -> frozenset[str]:
    if item == ".":
        return _BYTES
    if item.startswith("%"):
        return _escaped(item[1])
    if not item.startswith("["):
        return frozenset(item)
    negated = item[1] == "^"
    members: set[str] = set()
    for escaped, low, high, single in _MEMBER.findall(item[1 + negated : -1]):
        if low:
            members.update(map(chr, range(ord(low), ord(high) + 1)))
        else:
            members.update(_escaped(escaped) if escaped else single)
    return _BYTES - members if negated else frozenset(members)


def _escaped(letter: str) -> frozenset[str]:
    if letter.lower() not in _CLASSES:
        return frozenset(letter)
    members = frozenset(_CLASSES[letter.lower()])
    return members if letter.islower() else _BYTES - members
