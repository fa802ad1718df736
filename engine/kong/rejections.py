"""Kong's refusals, in all their shapes, as findings with entity, field, file and line."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import msgspec

from engine.config.finding import Finding
from engine.config.kinds import kind_of
from engine.config.model import Config, Entity
from engine.errors import KongtuiError
from engine.kong.failures import GatewayError
from engine.kong.replies import NoFields, NoItems, Reply, listed

RULE = "kong-refused"
_HINT = "Correct it and push again."
_READ_THE_LOG = "Read the gateway's error log."
_MOST_ERRORS = 200

_Error = tuple[Entity | None, str | None, str]
"""The entity, the field and Kong's words."""


class _FlatError(msgspec.Struct):
    field: str | None = None
    message: Any = None
    messages: Any = None


class _FlatEntry(msgspec.Struct):
    entity_type: str | None = None
    entity_id: Any = None
    entity_name: Any = None
    errors: list[_FlatError] | NoFields | None = None


class _Refusal(msgspec.Struct):
    name: str | None = None
    message: str | None = None
    fields: dict[str, str | list[Any] | dict[str, Any] | None] | NoItems | None = None
    flattened_errors: list[_FlatEntry] | NoFields | None = None


class Rejected(KongtuiError):
    """The gateway rejected a config. Sending it again will not help."""

    def __init__(self, findings: Sequence[Finding], status: int = 400) -> None:
        super().__init__(findings[0].message, findings[0].hint)
        self.findings = findings
        self.status = status
        """A 400 is about the config. A 413 or a 500 may be about this one gateway.

        So may 0, which stands for a 400 that is not in Kong's form.
        """


def is_rejection(reply: Reply) -> bool:
    """nginx answers 400 too, when the problem is the connection and not the config."""
    return reply.status == 413 or (reply.status == 400 and reply.failure().cause == "not-kong")


def is_kongs_own(reply: Reply) -> bool:
    """Whether it is a 400 from Kong's validation, and not from a proxy in front of Kong."""
    refusal = _refusal(reply)
    return reply.status == 400 and bool(refusal.name or refusal.fields)


def explain_config(reply: Reply, sent: Config) -> list[Finding]:
    """For a refused `POST /config`. `sent` has its entities in the order of the payload."""
    refusal = _refusal(reply)
    if reply.status == 413:
        return [_too_large(in_store=bool(refusal.message))]
    found = _findings(reply, sent, chain(_flattened(refusal, sent), _nested(refusal, sent)))
    return found or [Finding("error", RULE, *_vague(reply))]


def explain_entity(reply: Reply, config: Config, entity: Entity) -> list[Finding]:
    """For a refused write or validation of one entity."""
    errors = ((entity, *leaf) for leaf in _leaves(_refusal(reply).fields))
    found = _findings(reply, config, errors)
    if reply.status == 409 or not found:
        return [config.finding("error", RULE, entity, None, *_vague(reply))]
    return found


def _refusal(reply: Reply) -> _Refusal:
    with suppress(GatewayError):
        return reply.decode(_Refusal)
    return _Refusal()


def _vague(reply: Reply) -> tuple[str, str]:
    if reply.status >= 500:
        return f"Kong answered {reply.status} each time", _READ_THE_LOG
    if message := _refusal(reply).message:
        return reply.quoted(message), _HINT
    return f"it answered {reply.status}, with no reason that kongtui can read", _READ_THE_LOG


def _too_large(*, in_store: bool) -> Finding:
    if in_store:
        message = "the config does not fit in the gateway's store"
        return Finding("error", RULE, message, "Raise lmdb_map_size (mem_cache_size on 2.8).")
    hint = "Raise nginx_admin_client_max_body_size, and the limit of any proxy in front of it."
    return Finding("error", RULE, "the config is over the Admin API's body limit", hint)


def _flattened(refusal: _Refusal, sent: Config) -> Iterator[_Error]:
    types = {kind_of(entity_type).singular: entity_type for entity_type in sent.tables}
    for entry in listed(refusal.flattened_errors):
        singular = str(entry.entity_type)
        entity_type = types.get(singular, singular + "s")
        entity = _find(sent, entity_type, entry.entity_id or entry.entity_name)
        for error in listed(entry.errors):
            for _, text in _leaves(error.message or error.messages):
                yield entity, error.field, text


def _nested(refusal: _Refusal, sent: Config) -> Iterator[_Error]:
    """`fields` mirrors the payload: by position, or by name or id for errors found later."""
    for top, problems in dict(refusal.fields or ()).items():
        if top not in sent.tables or not isinstance(problems, dict | list):
            yield from ((None, *leaf) for leaf in _leaves(problems, top))
            continue
        by_position = {str(n): entity for n, entity in enumerate(sent.of(top).values(), 1)}
        rows = problems.items() if isinstance(problems, dict) else enumerate(problems, 1)
        for where, row in rows:
            if row is not None:
                entity = by_position.get(str(where)) or _find(sent, top, where)
                yield from ((entity, *leaf) for leaf in _leaves(row))


def _find(config: Config, entity_type: str, name: object) -> Entity | None:
    table = config.of(entity_type)
    # A plugin's name identifies it only if it is used once.
    found = [e for e in table.values() if name in (e.key, e.id, e.fields.get("name"))]
    return found[0] if name and len(found) == 1 else None


def _leaves(value: Any, path: str | None = None) -> Iterator[tuple[str | None, str]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            # `@entity` holds rules across fields, and numbers are positions in a list.
            unnamed = name.startswith("@") or name.isdecimal()
            yield from _leaves(inner, path if unnamed else f"{path}.{name}" if path else name)
    elif isinstance(value, list):
        for inner in value:
            yield from _leaves(inner, path)
    elif value is not None:
        yield path, str(value)


def _findings(reply: Reply, config: Config, errors: Iterator[_Error]) -> list[Finding]:
    found = []
    for entity, name, text in islice(errors, _MOST_ERRORS):
        path = name and reply.quoted(name)
        message = f"{path}: {reply.quoted(text)}" if path else reply.quoted(text)
        if entity:
            found.append(config.finding("error", RULE, entity, path, message, _HINT))
        else:
            found.append(Finding("error", RULE, message, _HINT, field=path))
    if next(errors, None):
        found.append(Finding("error", RULE, f"Kong named more than {_MOST_ERRORS} errors", _HINT))
    return found
