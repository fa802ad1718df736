"""Which values of DECK_ variables are clearly not secret."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from engine.config.finder import Finder
from engine.config.mask import sounds_secret
from engine.config.model import Config

_ADDRESSES = {"host", "hosts", "path", "paths", "target", "host_header", "snis", "redis_host"}


def merge_variables(sets: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """If several variables have one value, a name that sounds secret wins, then any name."""
    merged: dict[str, str] = {}
    for value, name in (pair for variables in sets for pair in variables.items()):
        merged[value] = max(merged.get(value, ""), name, key=lambda n: (sounds_secret(n), bool(n)))
    return merged


def plain_values(variables: Mapping[str, str], configs: Iterable[Config]) -> set[str]:
    """Those used as a host, a port, a path or a number, unless the variable's name says secret."""
    left = {value for value, name in variables.items() if name and not sounds_secret(name)}
    if not left:
        return set()
    finder, found = Finder(left), set()
    for entity in (entity for config in configs for entity in config):
        for text in _plain_texts(entity.fields):
            found |= {text[start:end] for start, end in finder.find(text)}
            if ":" in text:  # The port of a target is too short to be searched for.
                found.add(text.rpartition(":")[2])
    # A URL is split into these fields when it is read.
    shown = {variables[value] for value in found & left}
    urls = {v for v in left if "://" in v and variables[v] in shown and not {"@", "?"} & set(v)}
    return (found & left) | urls


def _plain_texts(value: Any, name: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _plain_texts(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from _plain_texts(item, name)
    elif type(value) in (int, float) or (isinstance(value, str) and name in _ADDRESSES):
        yield str(value)
