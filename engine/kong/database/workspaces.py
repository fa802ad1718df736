"""CA certificates, which all workspaces of Kong Enterprise have in common.

A tag on the CA names each workspace whose config has it. With no such tag, it is the default
workspace's. It is deleted only when the last of them drops it.
"""

from engine.config.rows import ALL_TAGS
from engine.kong.tables import Row

SHARED_TYPE = "ca_certificates"
_TAG = "kongtui-workspace:"
_DEFAULT = _TAG + "default"


def seen_from(workspace: str | None, row: Row) -> Row:
    """The row with the tags that count there. Another workspace's CA shows no owner tag."""
    users, own = _users(row.get("tags")), _tag(workspace)
    if users == {own} == {_DEFAULT}:
        return row
    tags = _without_users(row.get("tags")) if own in users else sorted(users)
    return {**row, "tags": tags or None, ALL_TAGS: row.get("tags") or []}


def other_users(workspace: str | None, row: Row | None) -> list[str]:
    """The other workspaces that have a row of `seen_from`."""
    users = _users(row[ALL_TAGS]) if row and ALL_TAGS in row else set()
    return sorted(tag.removeprefix(_TAG) for tag in users - {_tag(workspace)})


def tags_to_write(workspace: str | None, old: Row | None, new: Row | None) -> list[str]:
    """The real tags after a write. With no `new`, only this workspace's tag is removed."""
    if new and ALL_TAGS in new:  # An undo puts back a row as it was read.
        return list(new[ALL_TAGS])
    users = {_TAG + name for name in other_users(workspace, old)}
    users |= {_tag(workspace)} if new else set()
    tags = _without_users((new or old or {}).get("tags"))
    return tags if users == {_DEFAULT} else [*tags, *sorted(users)]


def _tag(workspace: str | None) -> str:
    return _TAG + workspace if workspace else _DEFAULT


def _users(tags: list[str] | None) -> set[str]:
    return {tag for tag in tags or () if tag.startswith(_TAG)} or {_DEFAULT}


def _without_users(tags: list[str] | None) -> list[str]:
    return [tag for tag in tags or () if not tag.startswith(_TAG)]
