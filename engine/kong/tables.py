"""Reading a gateway's entities through its paged lists, with or without a database."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import quote

import msgspec

from engine.kong.admin import LARGE_REPLY, Admin, Params, not_kong
from engine.kong.failures import GatewayError

Row = dict[str, Any]
Tables = dict[str, list[Row]]

PAGE_SIZE = 1000
MAX_PAGES = 1000
_MAX_QUERY_TAGS = 5
_TARGET_READERS = 4

_COLLECTIONS = {
    "key_sets": "key-sets",
    "keyauth_credentials": "key-auths",
    "basicauth_credentials": "basic-auths",
    "hmacauth_credentials": "hmac-auths",
    "jwt_secrets": "jwts",
    "oauth2_credentials": "oauth2",
    "filter_chains": "filter-chains",
}
# Every Kong has these, so a 404 comes from something else, and must not read as an empty table.
_EVERYWHERE = ("services", "routes", "consumers", "plugins", "upstreams", "certificates", "snis")


class _Page(msgspec.Struct):
    data: list[Row] | dict[str, Any]
    """Kong may write an empty list as `{}`."""
    offset: str | None = None


def collection(entity_type: str) -> str:
    return "/" + quote(_COLLECTIONS.get(entity_type, entity_type), safe="")


def targets_of(upstream_id: str) -> str:
    return f"/upstreams/{quote(upstream_id, safe='')}/targets"


def has_tags(row: Row, tags: Iterable[str]) -> bool:
    own = row.get("tags") or ()
    return all(tag in own for tag in tags)


async def read_tables(admin: Admin, types: Iterable[str], *, tags: Sequence[str] = ()) -> Tables:
    """Rows by type. A type that the gateway lacks is left out.

    With `tags`, which only a database gateway can be asked for, just the rows that have them all.
    Targets are then looked for only under upstreams that have them too.
    """
    wanted = dict.fromkeys(types)
    tables: Tables = {}
    for entity_type in wanted:
        if entity_type == "targets":
            continue
        rows = await read_list(admin, collection(entity_type), tags, entity_type in _EVERYWHERE)
        if rows is not None:
            tables[entity_type] = rows
    if "targets" in wanted:
        known = (
            tables if "upstreams" in wanted else await read_tables(admin, ["upstreams"], tags=tags)
        )
        tables["targets"] = await _read_targets(admin, known["upstreams"], tags)
    return tables


async def _read_targets(admin: Admin, upstreams: list[Row], tags: Sequence[str]) -> list[Row]:
    """A small request for each upstream, so here round trips count for more than Kong's work."""
    ids = [str(upstream.get("id")) for upstream in upstreams]
    found: dict[str, list[Row] | None] = {}

    async def read(queue: Iterator[str]) -> None:
        for upstream_id in queue:
            path = targets_of(upstream_id) + "/all"  # The plain list hides weight 0 on 2.8.
            found[upstream_id] = await read_list(admin, path, tags, required=False)

    queue = iter(ids)
    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(_TARGET_READERS):
                group.create_task(read(queue))
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return [row for upstream_id in ids for row in found[upstream_id] or ()]


async def read_list(
    admin: Admin, path: str, tags: Sequence[str], required: bool
) -> list[Row] | None:
    query: Params = {"size": PAGE_SIZE}
    if tags:
        query = {**query, "tags": ",".join(tags[:_MAX_QUERY_TAGS])}
    rows: list[Row] = []
    offsets: set[str] = set()
    while len(offsets) < MAX_PAGES:
        reply = await admin.request("GET", path, query, limit=LARGE_REPLY)
        lacking = reply.status == 404 or (reply.status == 400 and b"only available" in reply.body)
        if lacking and not required and not offsets:
            return None
        if reply.status != 200:
            raise reply.failure()
        data, offset = _page(reply.body)
        rows += [row for row in data if has_tags(row, tags)] if tags else data
        if not offset:
            return rows
        if offset in offsets:
            break
        offsets.add(offset)
        query = {**query, "offset": offset}
    raise GatewayError("broken", f"its list at {path} does not end")


def _page(body: bytes) -> tuple[list[Row], str | None]:
    try:
        page = msgspec.json.decode(body, type=_Page)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise not_kong() from None
    if isinstance(page.data, list):
        return page.data, page.offset
    if page.data:
        raise not_kong()
    return [], page.offset
