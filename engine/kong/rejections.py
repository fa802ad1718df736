"""Kong's refusals, in all their shapes, as findings with entity, field, file and line."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from engine.config.finding import Finding
from engine.config.kinds import kind_of
from engine.config.model import Config, Entity
from engine.errors import KongtuiError
from engine.kong.admin import Reply
from engine.kong.failures import GatewayError

RULE = "kong-refused"
_HINT = "Correct it and push again."


class Rejected(KongtuiError):
    """The gateway's verdict on a config. Sending it again will not help."""

    def __init__(self, findings: Sequence[Finding], status: int = 400) -> None:
        super().__init__(findings[0].message, findings[0].hint)
        self.findings = findings
        self.status = status
        """A 400 is about the config. A 413 or a 500 may be about this one gateway."""


def is_verdict(reply: Reply) -> bool:
    """nginx answers 400 too, in HTML, when it dislikes the connection rather than the config."""
    return reply.status == 413 or (reply.status == 400 and bool(_body(reply)))


def explain_config(reply: Reply, sent: Config) -> list[Finding]:
    """For a refused `POST /config`. `sent` has its entities in the order of the payload."""
    body = _body(reply)
    if reply.status == 413:
        return [_too_large(in_store=bool(body))]
    found = [*_flattened(body, sent), *_nested(body, sent)]
    return found or [Finding("error", RULE, *_vague(reply))]


def explain_entity(reply: Reply, config: Config, entity: Entity) -> list[Finding]:
    """For a refused write or validation of one entity."""
    found = [_on(config, entity, *leaf) for leaf in _leaves(_body(reply).get("fields"))]
    if reply.status == 409 or not found:
        return [config.finding("error", RULE, entity, None, *_vague(reply))]
    return found


def _body(reply: Reply) -> dict[str, Any]:
    with suppress(GatewayError):
        return reply.json()
    return {}


def _vague(reply: Reply) -> tuple[str, str]:
    if reply.status >= 500:
        return f"Kong answered {reply.status} each time", "Read the gateway's error log."
    return str(_body(reply).get("message") or f"Kong answered {reply.status}"), _HINT


def _too_large(*, in_store: bool) -> Finding:
    if in_store:
        message = "the config does not fit in the gateway's store"
        return Finding("error", RULE, message, "Raise lmdb_map_size (mem_cache_size on 2.8).")
    hint = "Raise nginx_admin_client_max_body_size, and the limit of any proxy in front of it."
    return Finding("error", RULE, "the config is over the Admin API's body limit", hint)


def _flattened(body: dict[str, Any], sent: Config) -> Iterator[Finding]:
    types = {kind_of(entity_type).singular: entity_type for entity_type in sent.tables}
    entries = body.get("flattened_errors")
    for entry in entries if isinstance(entries, list) else ():
        singular = str(entry.get("entity_type"))
        entity_type = types.get(singular, singular + "s")
        entity = _find(sent, entity_type, entry.get("entity_id") or entry.get("entity_name"))
        for error in entry.get("errors") or ():
            for _, text in _leaves(error.get("message") or error.get("messages")):
                yield _on(sent, entity, error.get("field"), text)


def _nested(body: dict[str, Any], sent: Config) -> Iterator[Finding]:
    """`fields` mirrors the payload: by position, or by name or id for errors found later."""
    fields = body.get("fields")
    for top, problems in fields.items() if isinstance(fields, dict) else ():
        if top not in sent.tables or isinstance(problems, str):
            yield from (_on(sent, None, *leaf) for leaf in _leaves(problems, top))
            continue
        entities = list(sent.of(top).values())
        rows = problems.items() if isinstance(problems, dict) else enumerate(problems, 1)
        for where, row in rows:
            if row is None:
                continue
            positional = str(where).isdecimal() and 1 <= int(where) <= len(entities)
            entity = entities[int(where) - 1] if positional else _find(sent, top, where)
            yield from (_on(sent, entity, *leaf) for leaf in _leaves(row))


def _find(config: Config, entity_type: str, name: object) -> Entity | None:
    table = config.of(entity_type)
    # A plugin's name tells it from others only if it is used once.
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


def _on(config: Config, entity: Entity | None, path: str | None, text: str) -> Finding:
    message = f"{path}: {text}" if path else text
    if entity:
        return config.finding("error", RULE, entity, path, message, _HINT)
    return Finding("error", RULE, message, _HINT, field=path)
