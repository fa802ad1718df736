"""Finds a text that passes some predicates and fails others, or shows that there is none."""

import re
import string
from collections import deque
from collections.abc import Iterable, Iterator
from functools import lru_cache

from engine.routing import uri
from engine.routing.regex import running, syntax
from engine.routing.regex.automaton import Machine
from engine.routing.routers.conditions import Predicate, matched

Literal = tuple[Predicate, bool]
"""A predicate, and whether it must pass."""

_MOST_STATES = 4000
_MOST_TRIES = 20
_PATH_CHAR = r"(?:[^/?#%.\x00-\x1f\x7f]|%(?:2[13-9A-CF]|3[ABDF]|40|5[BD]))"
_SEGMENT = rf"(?:\.{{0,2}}{_PATH_CHAR}|\.\.\.)(?:\.|{_PATH_CHAR})*"
_FORMS = {
    "path": rf"/(?:{_SEGMENT}/)*(?:{_SEGMENT})?$",
    "host": r"[A-Za-z0-9_-]+(?:\.[A-Za-z0-9_-]+)*$",
    "method": r"[A-Z]+$",
    "value": r"(?:[!-~\x80-\xff](?:[ -~\x80-\xff]*[!-~\x80-\xff])?)?$",
}
_USUAL = {
    "path": ("/",),
    "host": ("any.example", "other.example"),
    "method": ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD"),
    "value": ("1", "x"),
}
_NICEST = "1x" + string.ascii_lowercase + string.digits + "/-_." + string.ascii_uppercase
_ALPHABET = [*dict.fromkeys([*map(ord, _NICEST), *range(33, 127), 32, *range(128, 256)])]


class Undecided(Exception):
    """It is not known whether there is such a text, or such a request."""


@lru_cache(maxsize=20_000)
def find(form: str, literals: frozenset[Literal]) -> str | None:
    """In octets. `form` is path, host, method or value. Raises `Undecided`."""
    ordered = sorted(literals)
    needed = [p for p, wanted in ordered if wanted]
    exact = next((p.value for p in needed if p.op == "==" and not p.lower), None)
    for guess in [exact] if exact is not None else _guesses(form, needed):
        if re.match(_FORMS[form], guess) and _fits(guess, ordered):
            return str(guess)
    if exact is not None:
        return None
    for tries, text in enumerate(_texts(form, ordered)):
        if _fits(text, ordered):
            return text
        if tries == _MOST_TRIES:
            break
    else:
        if next(_texts(form, ordered), None) is None:
            return None
    raise Undecided


def _guesses(form: str, needed: list[Predicate]) -> Iterator[str]:
    """The examples that read best."""
    yield from (p.value for p in needed if p.op == "==")
    start = max((p.value for p in needed if p.op == "^="), key=len, default="")
    end = max((p.value for p in needed if p.op == "=^"), key=len, default="")
    if not start and not end:
        yield from _USUAL[form]
    elif form == "host":
        yield start + ("any" if end else "example") + end
    else:
        yield start + end
        yield (start.removesuffix("/") + "/x" if form == "path" else start + "x") + end


def _fits(text: str, literals: Iterable[Literal]) -> bool:
    try:
        return all((matched(p, text) is not None) == wanted for p, wanted in literals)
    except running.Unknown:
        raise Undecided from None


def _regex(predicate: Predicate) -> syntax.Regex:
    op, value = predicate.op, predicate.value
    if op in ("~", "pcre", "^pcre"):
        pattern = f"(?i){value}" if predicate.lower else value
        return syntax.of_octets(pattern, anchored=op == "^pcre")
    if predicate.lower and value != uri.lower(value):
        return syntax.of_octets("$x", anchored=True)  # No text in lower case has it.
    start = "" if op in ("==", "!=", "^=") else ".*"
    end = "" if op in ("^=", "contains") else "$"
    return syntax.of_octets(
        "(?i)" * predicate.lower + start + syntax.escaped(value) + end, anchored=True
    )


def _texts(form: str, literals: list[Literal]) -> Iterator[str]:
    """Candidates, the shortest first. It walks the automata of all the predicates together."""
    machines = [(syntax.of_octets(_FORMS[form], anchored=True).machine, True)]
    for predicate, wanted in literals:
        regex, accepts = _regex(predicate), wanted != (predicate.op == "!=")
        if regex.broken:
            raise Undecided
        # One that accepts too much would rule out too much.
        if accepts or (regex.exact and regex.machine.exact):
            machines.append((regex.machine, accepts))
    start = tuple(frozenset([0]) for _ in machines)
    seen, waiting = {start}, deque([(start, "")])
    while waiting:
        states, text = waiting.popleft()
        moves = [_moves(machine, own) for (machine, _), own in zip(machines, states, strict=True)]
        if all(ends == accepts for (_, ends), (_, accepts) in zip(moves, machines, strict=True)):
            yield text
        for byte in _telling_bytes(frozenset(bits for steps, _ in moves for bits, _ in steps)):
            after = tuple(frozenset(to for bits, to in s if bits >> byte & 1) for s, _ in moves)
            pairs = zip(after, machines, strict=True)
            if after not in seen and all(own if ok else 1 not in own for own, (_, ok) in pairs):
                seen.add(after)
                waiting.append((after, text + chr(byte)))
        if len(seen) > _MOST_STATES:
            raise Undecided


def _moves(machine: Machine, states: frozenset[int]) -> tuple[list[tuple[int, int]], bool]:
    closures = [machine.closure(state) for state in states]
    return [step for steps, _ in closures for step in steps], any(ends for _, ends in closures)


@lru_cache(maxsize=4096)
def _telling_bytes(sets: frozenset[int]) -> tuple[int, ...]:
    """One byte for each class of bytes that these sets tell apart."""
    classes: dict[tuple[int, ...], int] = {}
    for byte in _ALPHABET:
        classes.setdefault(tuple(bits >> byte & 1 for bits in sets), byte)
    return tuple(classes.values())
