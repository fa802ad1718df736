"""Replies that no healthy Kong sends, for testing whatever reads them."""

from collections.abc import Iterator
from random import Random
from typing import Any

import msgspec

from engine.simulator.wire import JSON, Reply, json_reply

_DEEP = [msgspec.Raw(b'{"a":' * depth + b"1" + b"}" * depth) for depth in (400, 2000)]
_VALUES: list[Any] = [
    None,
    True,
    -1,
    1.5,
    10**400,
    "",
    "nan MiB",
    "\x1b[2J[/]",
    [],
    ["x"],
    [None],
    {},
    *_DEEP,
]
_VALUES += [[[]], [{}], {"a": 5}, msgspec.Raw(b"1e999")]
_BODIES = [b"", b"{}", b"[]", b"null", b"5", b'{"data":', b'{"a":"\xff"}', b"[" * 2000]
_REFUSALS = [
    {"fields": {"services": 5}},
    {"flattened_errors": ["x"]},
    {"message": "bad", "fields": {"routes": [None, {"paths": ["bad"]}], "services": {"a": "bad"}}},
    {
        "message": "bad",
        "flattened_errors": [
            {
                "entity_type": "route",
                "entity_name": "a",
                "errors": [{"field": "paths", "message": "bad"}, {"messages": ["bad"]}],
            }
        ],
    },
]


def spoiled(reply: Reply, chance: Random) -> Reply:
    """The reply with one value swapped for one of another type or, at times, with another body."""
    if not reply.body.startswith(b"{"):
        return reply
    if chance.random() < 0.1:
        return Reply(reply.status, {"Content-Type": JSON}, chance.choice(_BODIES))
    return json_reply(reply.status, with_odd_value(msgspec.json.decode(reply.body), chance))


def odd_refusal(chance: Random) -> Reply:
    body = msgspec.json.decode(msgspec.json.encode(chance.choice(_REFUSALS)))
    return json_reply(400, with_odd_value(body, chance) if chance.random() < 0.7 else body)


def with_odd_value(document: Any, chance: Random) -> Any:
    """Changes `document` in place. Values near the top are few, so they often weigh more."""
    places = list(_places(document, 1.0))
    if places:
        weights = [weight for *_, weight in places] if chance.random() < 0.5 else None
        ((holder, key, _),) = chance.choices(places, weights)
        old = holder[key]
        holder[key] = chance.choice(
            [new for new in _VALUES if type(new) is not type(old) or new == "nan MiB"]
        )
    return document


def _places(node: Any, weight: float) -> Iterator[tuple[Any, Any, float]]:
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield node, key, weight / len(keys)
        yield from _places(node[key], weight / len(keys))
