"""Route regexes: whether Kong's two engines can read one, and whether two can match one path.

Kong checks a regex with PCRE, and the default 3.x router then runs it with Rust's regex crate.
Python's `re` agrees with neither, and could be made to backtrack for minutes.
"""

import re
import string
from dataclasses import dataclass
from functools import cached_property, lru_cache

_ANY = (1 << 256) - 1
_MAX_COPIES = 64
_MAX_STATES = 2000
_MAX_DEPTH = 100


def _bits(text: str) -> int:
    return sum(1 << ord(char) for char in set(text))


_CLASSES = {
    "d": _bits(string.digits),
    "w": _bits(string.ascii_letters + string.digits + "_"),
    "s": _bits(string.whitespace),
}
_CLASSES |= {letter.upper(): _ANY ^ bits for letter, bits in _CLASSES.items()}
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


@dataclass(frozen=True, slots=True)
class _Repeat:
    item: "_Node"
    least: int
    most: int | None


# A set of bytes, literal text, alternatives that are each a sequence, a repeat, or the path's end.
_Node = int | str | list[list["_Node"]] | _Repeat | None


class _Broken(Exception):
    pass


class Regex:
    """A regex as Kong runs it on a path: anchored at the start, and open at the end."""

    def __init__(self, text: str) -> None:
        self.broken = ""
        """Why no engine can read it."""
        self.pcre_only = ""
        """What it uses that Rust's engine lacks."""
        self.exact = True
        """False if it has parts that are taken to match more than they do."""
        self._tree: list[list[_Node]] = [[]]
        try:
            self._parse(text.encode().decode("latin-1"))
        except _Broken as why:
            self.broken, self._tree = str(why), [[0]]

    @property
    def prefix(self) -> str:
        """Text that every match starts with, as UTF-8 bytes read as Latin-1."""
        first = self._tree[0][:1] if len(self._tree) == 1 else []
        return first[0] if first and isinstance(first[0], str) else ""

    def overlaps(self, other: "Regex") -> bool:
        """Whether some path matches both."""
        mine, theirs = self._machine, other._machine
        seen, waiting = {(0, 0)}, [(0, 0)]
        while waiting:
            (a_steps, a_ends), (b_steps, b_ends) = map(
                _Machine.closure, (mine, theirs), waiting.pop()
            )
            if a_ends and b_ends:
                return True
            reached = {(a, b) for x, a in a_steps for y, b in b_steps if x & y} - seen
            seen |= reached
            waiting += reached
        return False

    @cached_property
    def _machine(self) -> "_Machine":
        return _Machine(self._tree)

    def _lacks(self, feature: str) -> None:
        self.pcre_only = self.pcre_only or feature

    def _parse(self, text: str) -> None:
        group = self._tree
        outer: list[list[list[_Node]]] = []
        names: set[str] = set()
        repeatable = False
        for token in _TOKEN.finditer(text):
            kind, word, sequence = token.lastgroup, token[0], group[-1]
            if kind == "text":
                sequence.append(word)
            elif kind == "escape":
                sequence.append(self._escape(word))
            elif kind == "set":
                sequence.append(self._set(word))
            elif kind == "repeat":
                if not repeatable:
                    raise _Broken(f"{word} has nothing to repeat")
                sequence.append(_repeat(sequence.pop(), word))
            elif kind == "special":
                self._special(word)
                sequence.append(_Repeat(_ANY, 0, None))
            elif kind == "open":
                if len(outer) == _MAX_DEPTH:
                    raise _Broken(f"groups nest more than {_MAX_DEPTH} deep")
                outer.append(group)
                group = [[]]
                sequence.append(group if self._consumes(word, names) else "")
            elif word == ")":
                if not outer:
                    raise _Broken("a ) closes nothing")
                group = outer.pop()
            elif word == "|":
                group.append([])
            else:
                sequence.append(self._symbol(word))
            repeatable = kind not in ("repeat", "open") and word != "|"
        if outer:
            raise _Broken("a ( is never closed")

    def _symbol(self, char: str) -> _Node:
        if char == "[":
            raise _Broken("a [ is never closed")
        if char == "\\":
            raise _Broken("it ends in a backslash")
        if char == "{":
            self._lacks("a { that is not escaped")
        return {".": _ANY, "$": None, "^": 0}.get(char, char)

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
        elif opening not in ("(", "(?:"):
            self._special(opening)
        return True

    def _special(self, word: str) -> None:
        self.exact = False
        if not re.fullmatch(r"\(\?[imsxU-]+[:)]", word):
            self._lacks(f"the construct {word}")

    def _escape(self, word: str) -> _Node:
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
            return None
        if letter in "123456789gk":
            self._lacks("a back-reference")
        elif letter not in "AbBvxpP":
            self._lacks(f"the escape \\{letter}")
        self.exact = False
        return _Repeat(_ANY, 0, None)

    def _set(self, word: str) -> int:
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
        return _ANY if not known else _ANY ^ bits if negated else bits

    def _member(self, word: str) -> int:
        """No bits if it is not known which."""
        if len(word) == 1:
            return 1 << ord(word)
        node = self._escape(word) if word[0] == "\\" else None
        return node if isinstance(node, int) else 0


def _repeat(item: _Node, word: str) -> _Repeat:
    if word[0] != "{":
        return _Repeat(item, int(word[0] == "+"), 1 if word[0] == "?" else None)
    least, comma, most = word[1 : word.index("}")].partition(",")
    if most and int(most) < int(least):
        raise _Broken(f"the count {word} runs backwards")
    return _Repeat(item, int(least), int(most) if most else None if comma else int(least))


class _Machine:
    """A nondeterministic automaton over bytes. State 0 starts, and state 1 takes any rest."""

    _FREE, _AT_END = -1, -2

    def __init__(self, tree: _Node) -> None:
        self._edges: list[list[tuple[int, int]]] = [[], [(_ANY, 1)]]
        self._closures: dict[int, tuple[list[tuple[int, int]], bool]] = {}
        self._edges[self._add(tree, 0)].append((self._FREE, 1))

    def _step(self, state: int, bits: int) -> int:
        self._edges[state].append((bits, len(self._edges)))
        self._edges.append([])
        return len(self._edges) - 1

    def _add(self, node: _Node, state: int) -> int:
        if len(self._edges) > _MAX_STATES:
            self._edges[state].append((self._FREE, 1))
        elif node is None or isinstance(node, int):
            state = self._step(state, self._AT_END if node is None else node)
        elif isinstance(node, str):
            for char in node:
                state = self._step(state, 1 << ord(char))
        elif isinstance(node, list):
            start, state = state, self._step(state, 0)
            for sequence in node:
                at = self._step(start, self._FREE)
                for item in sequence:
                    at = self._add(item, at)
                self._edges[at].append((self._FREE, state))
        else:
            state = self._add_repeat(node, state)
        return state

    def _add_repeat(self, repeat: _Repeat, state: int) -> int:
        for _ in range(min(repeat.least, _MAX_COPIES)):
            state = self._add(repeat.item, state)
        if repeat.most is None or repeat.most > _MAX_COPIES:
            loop = self._step(state, self._FREE)
            self._edges[self._add(repeat.item, loop)].append((self._FREE, loop))
            return self._step(loop, self._FREE)
        end = self._step(state, self._FREE)
        for _ in range(repeat.most - repeat.least):
            state = self._add(repeat.item, state)
            self._edges[state].append((self._FREE, end))
        return end

    def closure(self, state: int) -> tuple[list[tuple[int, int]], bool]:
        """The steps that can take the next byte, and whether the path may end here."""
        if state not in self._closures:
            seen, waiting, steps = {(state, False)}, [(state, False)], []
            while waiting:
                at, ended = waiting.pop()
                for bits, to in self._edges[at]:
                    after = to, ended or bits == self._AT_END
                    if bits > 0 and not ended:
                        steps.append((bits, to))
                    elif bits < 0 and after not in seen:
                        seen.add(after)
                        waiting.append(after)
            self._closures[state] = steps, any(at == 1 for at, _ in seen)
        return self._closures[state]


parse = lru_cache(maxsize=20_000)(Regex)
