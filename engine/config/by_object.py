"""A diff grouped by Kubernetes object: `KongPlugin shop/answer: status_code 200 -> 500`."""

import json
from collections.abc import Iterator, Sequence

from engine.config.diff import Change
from engine.config.kinds import kind_of

_OBJECTS = 10
_FIELDS = 3
_VALUE_WIDTH = 40
_DONE = {"create": "added", "delete": "removed"}


def by_object(changes: Sequence[Change]) -> dict[str, list[Change]]:
    """Without upstream targets, which change whenever a pod comes or goes."""
    groups: dict[str, list[Change]] = {}
    for change in changes:
        if change.type != "targets":
            label = change.k8s_object or f"{kind_of(change.type).singular} {change.name}"
            groups.setdefault(label, []).append(change)
    return groups


def lines_by_object(changes: Sequence[Change]) -> tuple[str, ...]:
    """A line for each of the first objects. Those that were changed come before new ones."""
    groups = sorted(by_object(changes).items(), key=lambda group: _rank(group[1]))
    lines = [f"{name}: {what_changed(group)}" for name, group in groups[:_OBJECTS]]
    return (*lines, f"and {len(groups) - _OBJECTS} more") if groups[_OBJECTS:] else tuple(lines)


def what_changed(changes: Sequence[Change]) -> str:
    """One object may make many entities. They then all change in the same way."""
    parts: dict[str, None] = {}
    for part in (part for change in changes for part in _parts(change)):
        parts[part] = None
        if len(parts) > _FIELDS:
            return ", ".join([*list(parts)[:_FIELDS], "..."])
    return ", ".join(parts)


def _rank(changes: Sequence[Change]) -> tuple[bool, bool]:
    # An Ingress brings its Service's entities with it, so the Service is rarely the cause.
    follows = changes[0].type in ("services", "upstreams")
    return all(change.action != "update" for change in changes), follows


def _parts(change: Change) -> Iterator[str]:
    if change.action != "update":
        entity = f"{kind_of(change.type).singular} {change.name} " if change.k8s_object else ""
        yield entity + _DONE[change.action]
        return
    for field in change.fields:
        if field.path == "tags":
            yield "tags changed"
        else:
            name = field.path.removeprefix("config.")
            yield f"{name} {_short(field.before)} -> {_short(field.after)}"


def _short(value: object) -> str:
    if value is None:
        return "(default)"
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= _VALUE_WIDTH else text[: _VALUE_WIDTH - 3] + "..."
