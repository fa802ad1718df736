"""Reads a route's regex: whether Kong's two engines accept it, and which paths it matches.

Kong checks a regex with PCRE, and the default 3.x router then runs it with Rust's regex crate.
This module reasons about a regex. `running` runs one on a request.
"""

import re
import string
from functools import cached_property, lru_cache

from engine.routing.regex.automaton import ANY_BYTE, AT_END, AT_START, Machine, Node, Repeat
from engine.routing.uri import octets

_MAX_DEPTH = 100


def _bits(text: str) -> int:
    return sum(1 << ord(char) for char in set(text))


_CLASSES = {
    "d": _bits(string.digits),
    "w": _bits(string.ascii_letters + string.digits + "_"),
    "s": _bits(string.whitespace),
}
_CLASSES |= {letter.upper(): ANY_BYTE ^ bits for letter, bits in _CLASSES.items()}
_UPPER = _bits(string.ascii_uppercase)
_CONTROLS = dict(zip("afnrt", "\a\f\n\r\t", strict=True))

_ESCAPE = r"\\Q.*?(?:\\E|\Z)|\\[xpPgko]\{[^}]*\}|\\x[\da-fA-F]{2}|\\[pPc].|\\."
_TOKEN = re.compile(
    rf"""(?P<text>[^\\\[(){{|*+?.^$]+(?![*+?{{])|[^\\\[(){{|*+?.^$])
    |(?P<escape>{_ESCAPE})
    |(?P<set>\[\^?+\]?+(?:\[:\^?\w+:\]|\\.|[^\]\\])*+\])
    |(?P<repeat>(?:[*+?]|\{{\d{{1,9}}(?:,\d{{0,9}})?\}})[?+]?)
    |(?P<special>\(\?\#[^)]*\)|\(\?(?:P[=>]\w+|&\w+|R|[+-]?\d+)\)|\(\*[A-Z][^)]*\)|\(\?[a-zA-Z^-]*\))
    |(?P<open>\((?:\?(?:P?<\w+>|'\w+'|<?[=!]|[>|]|[a-zA-Z^-]*:|\([^?)][^)]*\)|(?=\()))?)
    |(?P<other>.)""",
    re.VERBOSE | re.DOTALL,
)
_MEMBER = re.compile(rf"(\[:\^?\w+:\]|{_ESCAPE}|.)(?:-(?=.)({_ESCAPE}|.))?", re.DOTALL)


class _Broken(Exception):
    pass


class Regex:
    """A regex as Kong runs it on a path: anchored at the start, and open at the end. In octets."""

    def __init__(self, text: str) -> None:
        self.broken = ""
        """Why no engine can read it."""
        self.pcre_only = ""
        """What it uses that Rust's engine lacks."""
        self.exact = True
        """False if it has parts that are taken to match more than they do."""
        self._tree: list[list[Node]] = [[]]
        try:
            self._parse(text)
        except _Broken as why:
            self.broken, self._tree = str(why), [[0]]

    @property
    def prefix(self) -> str:
        """Text that every match starts with."""
        first = self._tree[0][:1] if len(self._tree) == 1 else []
        return first[0] if first and isinstance(first[0], str) else ""

    @property
    def has_branches(self) -> bool:
        return len(self._tree) > 1

    def overlaps(self, other: "Regex") -> bool:
        """Whether some path matches both."""
        mine, theirs = self.machine, other.machine
        seen, waiting = {(0, 0)}, [(0, 0)]
        while waiting:
            (a_steps, a_ends), (b_steps, b_ends) = map(
                Machine.closure, (mine, theirs), waiting.pop()
            )
            if a_ends and b_ends:
                return True
            reached = {(a, b) for x, a in a_steps for y, b in b_steps if x & y} - seen
            seen |= reached
            waiting += reached
        return False

    @cached_property
    def machine(self) -> "Machine":
        return Machine(self._tree)

    def _lacks(self, feature: str) -> None:
        self.pcre_only = self.pcre_only or feature

    def _parse(self, text: str) -> None:
        group = self._tree
        outer: list[list[list[Node]]] = []
        names: set[str] = set()
        repeatable = False
        # Whether each open group ignores case.
        caseless = [False]
        for token in _TOKEN.finditer(text):
            kind, word, sequence = token.lastgroup, token[0], group[-1]
            if word == "(?i)":
                caseless[-1] = True
                sequence.append("")
            elif kind == "text" and caseless[-1]:
                sequence.append([[_both_cases(1 << ord(char)) for char in word]])
            elif kind == "text":
                sequence.append(word)
            elif kind == "escape":
                sequence.append(self._escape(word))
            elif kind == "set":
                sequence.append(self._set(word, caseless[-1]))
            elif kind == "repeat":
                if not repeatable:
                    raise _Broken(f"{word} has nothing to repeat")
                sequence.append(_repeat(sequence.pop(), word))
            elif kind == "special":
                self._special(word)
                sequence.append(Repeat(ANY_BYTE, 0, None))
            elif kind == "open":
                if len(outer) == _MAX_DEPTH:
                    raise _Broken(f"groups nest more than {_MAX_DEPTH} deep")
                outer.append(group)
                caseless.append(caseless[-1] or word == "(?i:")
                group = [[]]
                sequence.append(group if self._consumes(word, names) else "")
            elif word == ")":
                if not outer:
                    raise _Broken("a ) closes nothing")
                group = outer.pop()
                caseless.pop()
            elif word == "|":
                group.append([])
            else:
                sequence.append(self._symbol(word))
            repeatable = kind not in ("repeat", "open") and word != "|"
        if outer:
            raise _Broken("a ( is never closed")

    def _symbol(self, char: str) -> Node:
        if char == "[":
            raise _Broken("a [ is never closed")
        if char == "\\":
            raise _Broken("it ends in a backslash")
        if char == "{":
            self._lacks("a { that is not escaped")
        return {".": ANY_BYTE, "$": AT_END, "^": AT_START}.get(char, char)

    def _consumes(self, opening: str, names: set[str]) -> bool:
        if named := re.fullmatch(r"\(\?P?[<'](\w+)[>']", opening):
            if named[1] in names or named[1][0].isdigit():
                raise _Broken(f"the group name {named[1]} is used twice or starts with a digit")
            names.add(named[1])
            if "'" in opening:
                self._lacks("a group name in quotes")
        elif opening[-1] in "=!":
            self._lacks("look-behind" if "<" in opening else "look-ahead")
            self.exact = False
            return False
        elif opening not in ("(", "(?:", "(?i:"):
            self._special(opening)
        return True

    def _special(self, word: str) -> None:
        self.exact = False
        if not re.fullmatch(r"\(\?[imsxU-]+[:)]", word):
            self._lacks(f"the construct {word}")

    def _escape(self, word: str) -> Node:
        letter = word[1]
        if letter in _CLASSES:
            return _CLASSES[letter]
        if re.fullmatch(r"\\x[\da-fA-F]{2}", word):
            return 1 << int(word[2:], 16)
        if not (letter.isascii() and letter.isalnum()) or letter in _CONTROLS:
            if not letter.isascii():
                self._lacks("a backslash before a character outside ASCII")
            return 1 << ord(_CONTROLS.get(letter, letter))
        if letter in "zZ":
            if letter == "Z":
                self._lacks("the escape \\Z")
            return AT_END
        if letter == "A":
            return AT_START
        if letter in "123456789gk":
            self._lacks("a back-reference")
        elif letter not in "bBvxpP":
            self._lacks(f"the escape \\{letter}")
        self.exact = False
        return Repeat(ANY_BYTE, 0, None)

    def _set(self, word: str, caseless: bool) -> int:
        negated = word[1] == "^"
        bits, known = 0, True
        for low, high in _MEMBER.findall(word[1 + negated : -1]):
            if "[" in (low, high) and word.count("[") > word.count("]"):
                self._lacks("a [ that is not escaped inside a class")
            ends = [self._member(end) for end in (low, high) if end]
            if len(ends) == 2 and all(end.bit_count() == 1 for end in ends):
                if ends[0] > ends[1]:
                    raise _Broken(f"the range {low}-{high} runs backwards")
                bits |= 2 * ends[1] - ends[0]
                continue
            if high and not low.startswith("[:"):
                self._lacks(f"the range {low}-{high}, whose - must be escaped")
            known = known and all(ends)
            bits |= ends[0] | ends[-1] | (_bits("-") if high else 0)
        self.exact = self.exact and known
        bits = _both_cases(bits) if caseless else bits
        return ANY_BYTE if not known else ANY_BYTE ^ bits if negated else bits

    def _member(self, word: str) -> int:
        """No bits if it is not known which."""
        if len(word) == 1:
            return 1 << ord(word)
        node = self._escape(word) if word[0] == "\\" else None
        return node if isinstance(node, int) and node > 0 else 0


def _both_cases(bits: int) -> int:
    return bits | (bits & _UPPER) << 32 | (bits >> 32) & _UPPER


def _repeat(item: Node, word: str) -> Repeat:
    if word[0] != "{":
        return Repeat(item, int(word[0] == "+"), 1 if word[0] == "?" else None)
    least, comma, most = word[1 : word.index("}")].partition(",")
    if most and int(most) < int(least):
        raise _Broken(f"the count {word} runs backwards")
    return Repeat(item, int(least), int(most) if most else None if comma else int(least))


_parse = lru_cache(maxsize=20_000)(Regex)


def escaped(text: str) -> str:
    """A regex that matches this text."""
    return "".join(c if c.isalnum() or c == "/" or not c.isascii() else "\\" + c for c in text)


def parse(text: str) -> Regex:
    return _parse(octets(text))


def of_octets(pattern: str, *, anchored: bool = False) -> Regex:
    """A regex that may match anywhere in a text, unless it is `anchored` or starts with `^`."""
    if anchored:
        return _parse(pattern)
    if pattern.startswith("^") and not (rest := _parse(pattern[1:])).has_branches:
        return rest
    return _parse(f".*(?:{pattern})")
