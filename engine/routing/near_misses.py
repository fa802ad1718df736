"""The routes that a request nearly took, and why it did not."""

from collections.abc import Iterator
from itertools import chain, islice, takewhile

from engine.config.values import texts
from engine.routing.answer import NearMiss
from engine.routing.request import Request
from engine.routing.routers.conditions import Facts, Group, predicates
from engine.routing.routers.entries import MATCHERS, Entry
from engine.routing.routers.router import Match, Router

_MOST = 8
_MOST_LOOKED_AT = 60


def near_misses(router: Router, idle: Router, request: Request, match: Match) -> list[NearMiss]:
    """`idle` holds the routes of disabled services."""
    facts, winner = Facts(request), match.entry
    found: dict[str, NearMiss] = {}
    skipped = {hit.entry.route.key for hit in (match.winner, *match.rivals) if hit}

    def add(entry: Entry, reason: str) -> None:
        if entry.route.key not in skipped:
            found.setdefault(entry.route.key, NearMiss(entry.route, reason))

    for hit in idle.hits(facts)[:_MOST]:
        add(hit.entry, f"its service {hit.entry.route.fields.get('service')} is disabled")
    for hit in match.hits[: _MOST + 1]:
        add(hit.entry, f"it matches too, but {_outranked(hit.entry, winner)}")
    for entry in dict.fromkeys(_around(router, facts)):
        if len(found) < _MOST and (reason := _one_failure(entry, facts)):
            add(entry, reason)
    return list(found.values())[:_MOST]


def _around(router: Router, facts: Facts) -> Iterator[Entry]:
    index, path = router.index, facts.request.path
    return chain(
        islice(index.candidates(facts.host, path), _MOST_LOOKED_AT),
        index.nearby(facts.host, path, 3),
        index.nearby(facts.host, path.lower(), 1),
        islice(index.on_any_host(path), _MOST),
    )


def _one_failure(entry: Entry, facts: Facts) -> str:
    failed = [name for name, part in entry.parts.items() if facts.meet(part) is False]
    if len(failed) != 1:
        return ""
    name, fields = failed[0], entry.route.fields
    if name == "paths":
        return f"its path is {entry.path}" if _is_close(entry.start, facts.request.path) else ""
    if name == "expression":
        whole = entry.parts[name]
        terms = whole.items if isinstance(whole, Group) and whole.op == "and" else (whole,)
        wrong = [term for term in terms if facts.meet(term) is False]
        tested = sorted({p.field for p in predicates(wrong[0])})
        far = tested == ["http.path"] and not _is_close(entry.start, facts.request.path)
        return "" if far or len(wrong) > 1 else f"its expression fails on {' and '.join(tested)}"
    if name.startswith("headers."):
        header = name.removeprefix("headers.")
        return f"it needs the header {header}: {' or '.join(entry.headers[header])}"
    values = texts(fields.get(name))
    more = f" and {len(values) - 3} more" if len(values) > 3 else ""
    return f"its {name} are {', '.join(values[:3])}{more}" if values else f"its {name} differ"


def _is_close(start: str, path: str) -> bool:
    """Whether two paths differ only in their last segment, or in case."""
    pairs = zip(start.lower(), path.lower(), strict=False)
    shared = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
    return shared > 3 and "/" not in start[shared:].strip("/") and shared * 2 > len(start)


def _outranked(loser: Entry, winner: Entry | None) -> str:
    if winner is None or winner.rank < loser.rank:
        return "the traditional router looks at other routes first"
    name = winner.name
    if winner.rank == loser.rank:
        return f"it ties with {name}, which has the greater id"
    if winner.is_expression and loser.is_expression:
        return f"{name} has priority {winner.priority}, and it has {loser.priority}"
    if winner.is_expression:
        return f"{name} has an expression, and those come first"
    only = [m for m in MATCHERS if winner.route.fields.get(m) and not loser.route.fields.get(m)]
    mine, its = loser.kinds.bit_count(), winner.kinds.bit_count()
    more = f"{name} also matches on {' and '.join(only)}" if only else ""
    if its < 4 and winner.lowest_rank != winner.rank:
        return f"{name} has regex_priority {winner.regex_priority}, which overflows and ranks first"
    if more and (winner.kong.traditional or its >= 4 > mine):
        return more
    if winner.exact_hosts and not loser.exact_hosts:
        return f"{name} names the exact host"
    if winner.is_regex and not loser.is_regex:
        return f"{name} has a regex path, and those come before prefixes"
    if more and its > mine:
        return more
    if len(winner.headers) > len(loser.headers):
        return f"{name} matches on more headers"
    if winner.regex_priority > loser.regex_priority:
        mine, its = loser.regex_priority, winner.regex_priority
        return f"{name} has regex_priority {its}, and it has {mine}"
    if not winner.is_regex and len(winner.text) > len(loser.text):
        return f"{name} has the longer path"
    return f"Kong ranks {name} higher"
