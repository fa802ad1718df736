"""Reading a gateway's entities through its paged lists, with or without a database."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Container, Iterable, Iterator
from contextlib import asynccontextmanager
from functools import cache
from typing import Any, Generic, TypeVar
from urllib.parse import quote

import msgspec

from engine.backoff import Backoff
from engine.config.draft import MAX_ENTITIES
from engine.config.kinds import KINDS, MEMBERSHIPS
from engine.config.model import derive_id
from engine.kong.admin import LARGE_REPLY, Admin, Params
from engine.kong.failures import GatewayError
from engine.kong.forms import row_form
from engine.kong.replies import NoFields, Reply, listed

Row = dict[str, Any]
Tables = dict[str, list[Row]]
T = TypeVar("T")

PAGE_SIZE = 1000
MAX_PAGES = 2 * MAX_ENTITIES // PAGE_SIZE
BACKOFF = Backoff(first=0.25, longest=1.0)
_RETRIES = 6
_READERS = 4

_COLLECTIONS = {
    "key_sets": "key-sets",
    "keyauth_credentials": "key-auths",
    "basicauth_credentials": "basic-auths",
    "hmacauth_credentials": "hmac-auths",
    "jwt_secrets": "jwts",
    "oauth2_credentials": "oauth2",
    "filter_chains": "filter-chains",
    "mtls_auth_credentials": "mtls-auths",
    "cloned_plugins": "cloned-plugins",
    "custom_plugins": "custom-plugins",
    "graphql_ratelimiting_cost_decorations": "graphql-rate-limiting-advanced/costs",
}
# Every Kong has these, so a 404 comes from something else, and must not read as an empty table.
_EVERYWHERE = ("services", "routes", "consumers", "plugins", "upstreams", "certificates", "snis")


class _Page(msgspec.Struct, Generic[T]):
    data: list[T] | NoFields
    offset: str | None = None


@cache
def _page_of(form: type) -> type:
    return _Page[form]  # type: ignore[valid-type]


def collection(entity_type: str) -> str:
    return "/" + (_COLLECTIONS.get(entity_type) or quote(entity_type, safe=""))


def targets_of(upstream_id: str) -> str:
    return f"/upstreams/{quote(upstream_id, safe='')}/targets"


def members_of(group_id: str) -> str:
    return f"/consumer_groups/{quote(group_id, safe='')}/consumers"


def has_tags(row: Row, tags: Iterable[str]) -> bool:
    own = row.get("tags") or ()
    return all(tag in own for tag in tags)


async def read_tables(
    admin: Admin,
    types: Iterable[str],
    *,
    database: bool = False,
    may_forbid: Container[str] = (),
) -> Tables:
    """Rows by type. A type that the gateway does not have is left out.

    With `database`, it retries through a short outage, and reads several types at once.
    A type in `may_forbid` is left out too if the gateway answers 403, as it does with no license.
    """
    wanted = dict.fromkeys(types)
    found: dict[str, list[Row] | None] = {}
    # Only if it has consumer groups can it have Enterprise's other types.
    later = [t for t in wanted if t in KINDS and KINDS[t].enterprise and t != "consumer_groups"]
    first = [t for t in wanted if t not in later and t != "targets"]
    first += ["upstreams"] if "targets" in wanted and "upstreams" not in wanted else []
    async with _reading(admin, _RETRIES if database else 0) as read:

        async def table(entity_type: str) -> None:
            try:
                found[entity_type] = await read.table(entity_type)
            except GatewayError as error:
                forbidden = error.cause in ("unlicensed", "unauthorized")
                if not (forbidden and entity_type in may_forbid):
                    raise

        await _each(table, first, _READERS if database else 1)
        if found.get("consumer_groups", ()) is not None:
            await _each(table, later, 1)
        if "targets" in wanted:
            found["targets"] = await read.targets(found["upstreams"] or [])
    admin.stalled = None
    return {t: rows for t in wanted if (rows := found.get(t)) is not None}


async def _each(work: Callable[[T], Awaitable[None]], items: Iterable[T], at_once: int) -> None:
    async def worker(queue: Iterator[T]) -> None:
        for item in queue:
            await work(item)

    queue = iter(items)
    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(at_once):
                group.create_task(worker(queue))
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


async def read_list(admin: Admin, path: str, form: type[T]) -> list[T]:
    """Every item of one list."""
    async with _reading(admin, 0) as read:
        rows = await read.rows(path, form, required=True)
    return [msgspec.convert(row, form) for row in rows or ()]


@asynccontextmanager
async def _reading(admin: Admin, retries: int) -> AsyncIterator["_Read"]:
    try:
        async with asyncio.timeout(None) as deadline:
            read = _Read(admin, retries, deadline)
            yield read
    except TimeoutError:
        path = min(read.open_lists, default="/")
        message = f"its list at {path} did not end in time ({read.summary()})"
        admin.stalled = GatewayError("timeout", message)
        raise admin.stalled from None


class _Read:
    """One read of many pages, with a size and a deadline as a whole.

    The deadline starts two timeouts away, and is never further. Each finished list adds a quarter
    of a timeout, and each 1,000 rows a tenth. So a large config has time, but no list is endless.
    """

    def __init__(self, admin: Admin, retries: int, deadline: asyncio.Timeout) -> None:
        self._admin = admin
        self._retries = retries
        self._deadline = deadline
        self._now = asyncio.get_running_loop().time
        self._started = self._now()
        self._rows = self._bytes = self._more_pages = 0
        self.open_lists: set[str] = set()
        self._allow(2)

    def summary(self) -> str:
        return f"{self._rows:,} entities in {self._now() - self._started:.0f} s"

    async def table(self, entity_type: str) -> list[Row] | None:
        if entity_type == MEMBERSHIPS:
            return await self._members()
        required = entity_type in _EVERYWHERE
        return await self.rows(collection(entity_type), row_form(entity_type), required=required)

    async def _members(self) -> list[Row]:
        """Kong lists them under each group, as consumers. So each has its consumer's tags."""
        form = row_form("consumers")
        groups = await self.rows(collection("consumer_groups"), form, required=False)
        return [
            {
                "id": derive_id(MEMBERSHIPS, f"{group['id']}/{consumer['id']}"),
                "consumer": {"id": consumer["id"]},
                "consumer_group": {"id": group["id"]},
                "tags": consumer.get("tags"),
            }
            for group in groups or ()
            for consumer in await self.rows(members_of(group["id"]), form, required=False) or ()
        ]

    async def targets(self, upstreams: list[Row]) -> list[Row]:
        """A small request for each upstream, so round trips count for more than Kong's work."""
        ids = [upstream["id"] for upstream in upstreams]
        found: dict[str, list[Row] | None] = {}

        async def read(upstream_id: str) -> None:
            path = targets_of(upstream_id) + "/all"  # The plain list hides weight 0 on 2.8.
            found[upstream_id] = await self.rows(path, row_form("targets"), required=False)

        await _each(read, ids, _READERS)
        return [row for upstream_id in ids for row in found[upstream_id] or ()]

    async def rows(self, path: str, form: type, *, required: bool) -> list[Row] | None:
        """None if the gateway has no such list."""
        query: dict[str, str | int] = {"size": PAGE_SIZE}
        rows: list[Row] = []
        offsets: set[str] = set()
        self.open_lists.add(path)
        while True:
            reply = await self._page(path, query)
            unavailable = reply.status == 400 and b"only available" in reply.body
            if (unavailable or reply.status == 404) and not required and not offsets:
                self._ended(path)
                return None
            if reply.status != 200:
                raise reply.failure()
            page = reply.json(_page_of(form))
            data, offset = listed(page["data"]), page.get("offset")
            self._count(len(data), len(reply.body))
            rows += data
            if not offset:
                self._ended(path)
                return rows
            self._more_pages += 1
            if offset in offsets or self._more_pages >= MAX_PAGES or len(offset) > 2000:
                raise GatewayError("broken", f"its list at {path} does not end")
            offsets.add(offset)
            query["offset"] = offset

    async def _page(self, path: str, query: Params) -> Reply:
        failures = 0
        while True:
            reply = await self._admin.request("GET", path, query, limit=LARGE_REPLY)
            if reply.status != 500 or (failures := failures + 1) > self._retries:
                return reply
            await asyncio.sleep(BACKOFF.delay(failures))

    def _ended(self, path: str) -> None:
        self.open_lists.discard(path)
        self._allow(1 / 4)

    def _count(self, rows: int, size: int) -> None:
        self._rows += rows
        self._bytes += size
        if self._rows > MAX_ENTITIES:
            raise GatewayError("broken", f"its lists hold more than {MAX_ENTITIES:,} entities")
        if self._bytes > LARGE_REPLY:
            raise GatewayError("broken", f"its lists are over {LARGE_REPLY >> 20} MB")
        self._allow(rows / 10_000)

    def _allow(self, timeouts: float) -> None:
        timeout, now = self._admin.timeout, self._now()
        if not self._deadline.expired():
            later = (self._deadline.when() or now) + timeouts * timeout
            self._deadline.reschedule(min(later, now + 2 * timeout))
