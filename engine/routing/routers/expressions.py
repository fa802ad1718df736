"""Reads Kong's expression language."""

import ipaddress
import re
from functools import lru_cache
from typing import Any

from engine.routing import uri
from engine.routing.kong import Kong
from engine.routing.routers.conditions import (
    HEADER,
    SEGMENT,
    Condition,
    Predicate,
    all_of,
    any_of,
    negated,
)

_MAX_DEPTH = 50
_PREDICATE = re.compile(
    r"""\s*(?P<functions>(?:(?:any|lower)\s*\(\s*)*)(?P<field>[A-Za-z][\w.]*+)(?P<close>[\s)]*)
    (?P<op>==|!=|~|\^=|=\^|>=|>|<=|<|in|not\s*in|contains)\s*
    (?:"(?P<text>(?:[^"\\]|\\["\\nrt])*+)"
      |r\#"(?P<raw>.*?)"\#
      |(?P<address>(?:\d{1,3}(?:\.\d{1,3}){3}|[\da-fA-F]*:[\da-fA-F:]+)(?:/\d{1,3})?)
      |(?P<number>-?(?:0x[\da-fA-F]{1,16}|\d{1,19})))""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_SIGN = re.compile(r"\s*(&&|\|\||!\s*\(|\(|\)|\Z)")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_OPERATORS = {
    "text": ("==", "!=", "~", "^=", "=^", "contains"),
    "number": ("==", "!=", ">", ">=", "<", "<="),
    "address": ("==", "!="),
    "network": ("in", "not in"),
}


class Unreadable(ValueError):
    pass


class _Reader:
    def __init__(self, text: str, port_field: str, lowers_headers: bool) -> None:
        self._text, self._at = text, 0
        self._port_field, self._lowers_headers = port_field, lowers_headers

    def take(self, sign: str) -> bool:
        found = _SIGN.match(self._text, self._at)
        if found and found[1][:1] == sign[:1]:
            self._at = found.end()
            return True
        return False

    def stuck(self) -> Unreadable:
        return Unreadable(f"it cannot be read from character {self._at + 1}")

    def expression(self, depth: int) -> Condition:
        """Unlike in most languages, `||` binds tighter than `&&`."""
        groups = [[self._term(depth)]]
        while True:
            if self.take("&&"):
                groups.append([])
            elif not self.take("||"):
                return all_of(map(any_of, groups))
            groups[-1].append(self._term(depth))

    def _term(self, depth: int) -> Condition:
        inverted = self.take("!(")
        if not inverted and not self.take("("):
            return self._predicate()
        if depth == _MAX_DEPTH:
            raise Unreadable(f"brackets nest more than {_MAX_DEPTH} deep")
        inner = self.expression(depth + 1)
        if not self.take(")"):
            raise self.stuck()
        return negated(inner) if inverted else inner

    def _predicate(self) -> Predicate:
        found = _PREDICATE.match(self._text, self._at)
        if not found or found["functions"].count("(") != found["close"].count(")"):
            raise self.stuck()
        field, op = found["field"], "not in" if found["op"].startswith("not") else found["op"]
        kind, value = _value(found)
        lower = "lower" in found["functions"]
        fits = _kind_of(field) == ("address" if kind == "network" else kind)
        if not fits or op not in _OPERATORS[kind] or (lower and kind != "text"):
            raise Unreadable(f"{field} {op} does not take that kind of value")
        self._at = found.end()
        if field in ("net.port", "net.dst.port"):
            field = self._port_field
        lower = lower or (self._lowers_headers and field.startswith(HEADER))
        return Predicate(field, op, value, lower, "any" in found["functions"])


def _kind_of(field: str) -> str:
    if field.startswith("net.") and field.endswith(".ip"):
        return "address"
    is_port = field.startswith("net.") and field.endswith(".port")
    return "number" if is_port or field == f"{SEGMENT}len" else "text"


def _value(found: re.Match[str]) -> tuple[str, Any]:
    if found["raw"] is not None:
        return "text", uri.octets(found["raw"])
    if (text := found["text"]) is not None:
        return "text", uri.octets(re.sub(r"\\(.)", lambda m: _ESCAPES.get(m[1], m[1]), text))
    try:
        if number := found["number"]:
            octal = re.fullmatch(r"-?0[0-7]+", number)
            return "number", int(number, 16 if "x" in number else 8 if octal else 10)
        if "/" in found["address"]:
            return "network", ipaddress.ip_network(found["address"])
        return "address", ipaddress.ip_address(found["address"])
    except ValueError as error:
        raise Unreadable(str(error)) from None


@lru_cache(maxsize=50_000)
def _parse(text: str, port_field: str, lowers_headers: bool) -> Condition:
    reader = _Reader(text, port_field, lowers_headers)
    condition = reader.expression(0)
    if not reader.take(""):
        raise reader.stuck()
    return condition


def parse(text: str, kong: Kong) -> Condition:
    """Raises `Unreadable`."""
    return _parse(text, kong.port_field, kong.release < (3, 6))
