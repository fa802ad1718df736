"""Which route takes a request, under `traditional_compatible` and `expressions`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from engine.routing.kong import Kong
from engine.routing.request import Request
from engine.routing.routers import conditions as c
from engine.routing.routers.conditions import Facts
from engine.routing.routers.entries import Entry
from engine.routing.routers.index import Index


class Hit(NamedTuple):
    """An entry that matches a request, or may."""

    entry: Entry
    stripped: int | None
    """How many octets of the path it matched."""
    unknown: str = ""
    """If it only may match: what that depends on."""


@dataclass(frozen=True)
class Match:
    winner: Hit | None
    hits: Sequence[Hit] = ()
    """The entries that match or may match. The best is first."""
    rivals: Sequence[Hit] = ()
    """The entries that Kong may take in place of the winner."""
    why: str = ""
    """Why it is not certain. Empty if it is."""

    @property
    def entry(self) -> Entry | None:
        return self.winner.entry if self.winner else None


def hit_of(entry: Entry, facts: Facts) -> Hit | None:
    facts.stripped = None
    met = facts.meet(entry.condition)
    if met is False:
        return None
    return Hit(entry, facts.stripped, "" if met else facts.unknown)


def settled(winner: Hit | None, hits: Sequence[Hit], others: Mapping[Hit, str]) -> Match:
    """Drops the rivals that would make no difference: other paths of the route that strip alike."""

    def effect(hit: Hit) -> object:
        route = hit.entry.route
        return route.key, route.fields.get("strip_path") is False or hit.stripped

    rivals = [h for h in others if not winner or h.unknown or effect(h) != effect(winner)]
    return Match(winner, hits, rivals, "; ".join(dict.fromkeys(others[h] for h in rivals)))


def depends(hit: Hit) -> str:
    return f"whether route {hit.entry.name} matches depends on {hit.unknown}"


class Router:
    def __init__(self, entries: Mapping[str, Sequence[Entry]], kong: Kong) -> None:
        self.entries = entries
        """By the key of their route."""
        self.kong = kong
        self.all = list(chain.from_iterable(entries.values()))
        self.index = Index(self.all)

    def hits(self, facts: Facts) -> list[Hit]:
        candidates = self.index.candidates(facts.host, facts.request.path)
        found = [hit for entry in candidates if (hit := hit_of(entry, facts))]
        if len(found) > 1:
            found.sort(key=lambda hit: (hit.entry.rank, hit.entry.tie_breaker), reverse=True)
        return found

    def surely_outranks(self, first: Entry, second: Entry) -> bool:
        """Whether `second` never gets a request that `first` matches."""
        as_documented = first.documented_rank > second.documented_rank
        return first.lowest_rank > second.rank and (self.kong.ranks_as_measured or as_documented)

    def match(self, request: Request) -> Match:
        found = self.choose(request)
        if self.kong.flavor != "expressions" or not self._caches_across_schemes:
            return found
        scheme = "https" if request.scheme == "http" else "http"
        other = self.choose(replace(request, url=scheme + request.url[len(request.scheme) :]))
        if other.entry is found.entry:
            return found
        why = (
            f"over {scheme} this request has {'another' if other.entry else 'no'} route, and Kong "
            "gives both the answer that it cached first"
        )
        rivals = [*found.rivals, *other.rivals, *filter(None, [other.winner])]
        return replace(found, rivals=rivals, why="; ".join(filter(None, [found.why, why])))

    def choose(self, request: Request) -> Match:
        """The match of a router whose cache is empty."""
        if not _is_utf8(request.path) and any(field.startswith(c.PATH) for field in self._fields):
            return Match(None)
        hits = self.hits(Facts(request))
        at = next((at for at, hit in enumerate(hits) if not hit.unknown), len(hits))
        others = {hit: depends(hit) for hit in hits[:at]}
        if at == len(hits):
            return settled(None, hits, others)
        winner = hits[at].entry
        for hit in hits[at + 1 :]:
            entry = hit.entry
            known = entry.tie_breaker_is_known and winner.tie_breaker_is_known
            same_id = entry.tie_breaker[0] == winner.tie_breaker[0]
            if winner.rank > winner.lowest_rank <= entry.rank:
                rival = "another path of route" if entry.route is winner.route else "route"
                others[hit] = f"{rival} {entry.name} may win, as Kong's rank of {_varies(winner)}"
            elif entry.rank == winner.rank and not known and not same_id:
                others[hit] = f"route {entry.name} ties with it, and their ids decide"
            elif not self.kong.ranks_as_measured and entry.documented_rank > winner.documented_rank:
                others[hit] = f"this release of Kong may rank route {entry.name} higher"
        return settled(hits[at], hits, others)

    @cached_property
    def _fields(self) -> frozenset[str]:
        return frozenset(p.field for entry in self.all for p in c.predicates(entry.condition))

    @cached_property
    def _caches_across_schemes(self) -> bool:
        """The key of Kong's cache has the fields that routes use, but never the protocol."""
        if self.kong.release < (3, 6):
            return False
        return c.SCHEME in self._fields and self._fields.isdisjoint((c.SNI, "net.dst.port"))


def _varies(entry: Entry) -> str:
    if entry.kinds.bit_count() >= 4:
        return "a route with four or more kinds of matcher varies"
    return f"a route with regex_priority {entry.regex_priority} varies"


def _is_utf8(octets: str) -> bool:
    return octets.isascii() or "\ufffd" not in octets.encode("latin-1").decode(errors="replace")
