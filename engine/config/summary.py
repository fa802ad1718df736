"""A diff in one line, such as `+2 routes, -key-auth on orders`."""

import re
from collections.abc import Sequence

from engine.config.diff import Change
from engine.config.kinds import kind_of

_SIGNS = {"create": "+", "update": "~", "delete": "-"}
# What decides where traffic goes is read first.
_FIRST = {"routes": 0, "plugins": 1, "services": 2, "upstreams": 3, "targets": 4}
_PARTS = 4
_LONGEST_NAME = 60
_SCOPE_WORD = re.compile(r"(?<= on )(?:service|route|consumer) ")


def summary(changes: Sequence[Change]) -> str:
    groups: dict[tuple[str, str], list[Change]] = {}
    for change in sorted(
        changes, key=lambda c: (_FIRST.get(c.type, len(_FIRST)), c.type, c.action)
    ):
        groups.setdefault((change.type, change.action), []).append(change)
    listed = list(groups.values())
    parts = [_part(group) for group in listed[:_PARTS]]
    if more := sum(map(len, listed[_PARTS:])):
        parts.append(f"{more:,} more")
    return ", ".join(parts) or "no change"


def _part(group: Sequence[Change]) -> str:
    first = group[0]
    sign, noun = _SIGNS[first.action], kind_of(first.type).singular
    if len(group) > 1:
        return f"{sign}{len(group):,} {noun.removesuffix('s')}s"
    text = _SCOPE_WORD.sub("", first.name) if first.type == "plugins" else f"{noun} {first.name}"
    text = text[:_LONGEST_NAME]
    if first.action == "update" and len(first.fields) == 1:
        text += f" ({first.fields[0].path.removeprefix('config.')[:_LONGEST_NAME]})"
    return sign + text
