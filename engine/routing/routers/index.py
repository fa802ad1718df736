"""Finds the few entries that can matter to a request, or to another entry."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, islice

from engine.routing.routers.entries import Entry

_ANY_HOST = ""
_ByHost = dict[str, list[Entry]]


class Index:
    """Entries by the text that their paths start with, and then by host."""

    def __init__(self, entries: Iterable[Entry], *, by_host: bool = True) -> None:
        self._by_start: dict[str, _ByHost] = {}
        for entry in entries:
            group = self._by_start.setdefault(entry.start, {})
            for host in dict.fromkeys(entry.exact_hosts if by_host else ()) or (_ANY_HOST,):
                group.setdefault(host, []).append(entry)
        self._lengths = sorted({len(start) for start in self._by_start}, reverse=True)

    @cached_property
    def _starts(self) -> list[str]:
        return sorted(self._by_start)

    def _along(self, path: str) -> Iterator[_ByHost]:
        for length in self._lengths:
            if length <= len(path) and (by_host := self._by_start.get(path[:length])):
                yield by_host

    def _beyond(self, start: str) -> Iterator[_ByHost]:
        starts = self._starts
        for at in range(bisect_left(starts, start + "\0"), len(starts)):
            if not starts[at].startswith(start):
                return
            yield self._by_start[starts[at]]

    def candidates(self, host: str, path: str) -> Iterator[Entry]:
        """Every entry that matches a request is among them."""
        for by_host in self._along(path):
            yield from by_host.get(host, ())
            yield from by_host.get(_ANY_HOST, [])

    def beyond(self, host: str, start: str) -> Iterator[Entry]:
        """The first entries of this host whose own start is longer than this one."""
        for by_host in islice(self._beyond(start), 20):
            yield from by_host.get(host) or by_host.get(_ANY_HOST, [])

    def on_any_host(self, path: str) -> Iterator[Entry]:
        for by_host in self._along(path):
            yield from chain.from_iterable(by_host.values())

    def nearby(self, host: str, path: str, count: int) -> Iterator[Entry]:
        """Entries of this host whose paths sort next to this one."""
        at = bisect_left(self._starts, path)
        for start in self._starts[max(0, at - count) : at + count]:
            for name in (host, _ANY_HOST):
                yield from self._by_start[start].get(name, ())[:count]

    def overlapping(
        self, start: str, hosts: Iterable[str] = (), *, longer: bool = True
    ) -> list[Entry]:
        """Every entry that shares a request with one of this start and these hosts.

        Without `longer`, only those whose own start is no longer than this one.
        """
        names = (*hosts, _ANY_HOST)
        found: list[Entry] = []
        for by_host in chain(self._along(start), self._beyond(start) if longer else ()):
            for name in names if len(names) > 1 else by_host:
                found += by_host.get(name, ())
        return list(dict.fromkeys(found))
