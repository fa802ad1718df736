"""An answer in words: the way from a request to its backend, one stop on each line."""

from collections.abc import Iterator
from dataclasses import dataclass
from http import HTTPStatus
from typing import Literal

from engine.config.model import Entity
from engine.config.values import texts
from engine.routing import uri
from engine.routing.answer import Answer
from engine.routing.plugins import name_of, scope_of
from engine.routing.request import Request

Label = Literal[
    "path", "route", "plugin", "consumer", "service", "upstream", "backend", "answer",
    "not certain", "near miss",
]  # fmt: skip


@dataclass(frozen=True)
class Stop:
    label: Label
    name: str
    detail: str = ""
    entity: Entity | None = None


def status_text(status: int) -> str:
    try:
        return f"{status} {HTTPStatus(status).phrase}"
    except ValueError:
        return str(status)


def stops(request: Request, answer: Answer) -> Iterator[Stop]:
    if answer.status != 400 and uri.escape(request.path) != request.raw_path:
        yield Stop("path", uri.readable(request.path), "as Kong normalises it")
    if route := answer.entity("routes"):
        yield Stop("route", str(answer.route), _matchers(route, answer.matched), route)
    else:
        yield Stop("route", "none")
    for plugin in answer.plugins:
        answers = f", answers {answer.status}" if plugin is answer.answered_by else ""
        yield Stop("plugin", name_of(plugin), _scope(plugin) + answers, plugin)
    if answer.consumer:
        yield Stop("consumer", answer.consumer, entity=answer.entity("consumers"))
    if answer.service:
        reached = answer.proxied or answer.entity("upstreams")
        detail = "" if reached else "not reached"
        yield Stop("service", answer.service, detail, answer.entity("services"))
    if upstream := answer.entity("upstreams"):
        more = f" and {len(answer.targets) - 4:,} more" if len(answer.targets) > 4 else ""
        yield Stop("upstream", upstream.key, ", ".join(answer.targets[:4]) + more, upstream)
    if answer.status is None:
        yield Stop("backend", answer.upstream_url or "not known")
    else:
        yield Stop("answer", status_text(answer.status), f"from Kong: {answer.reason}")
    for doubt in filter(None, answer.why.split("; ")):
        yield Stop("not certain", "", doubt)
    for miss in answer.near_misses:
        yield Stop("near miss", miss.route, miss.reason, miss.entity)


def _scope(plugin: Entity) -> str:
    scope = scope_of(plugin)
    return scope if scope == "global" else "on the " + scope.replace("+", " and ").replace("_", " ")


def _matchers(route: Entity, matched: str) -> str:
    fields = route.fields
    parts = [" ".join(matched.split())] if matched else []
    for name in ("hosts", "methods", "snis"):
        if values := texts(fields.get(name)):
            parts.append(", ".join(values[:3]) + (", ..." if len(values) > 3 else ""))
    headers = fields.get("headers")
    parts += [f"header {name}" for name in headers] if isinstance(headers, dict) else []
    return "; ".join(parts)
