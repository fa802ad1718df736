"""Reading and replacing the whole config of a DB-less gateway."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from engine.backoff import Backoff
from engine.compat.render import Rendered
from engine.compat.shipped import RELEASES, shipped
from engine.config.kinds import OPEN_SOURCE
from engine.config.load import parse_export
from engine.errors import BadInput
from engine.kong.admin import LARGE_REPLY, Admin
from engine.kong.failures import GatewayError
from engine.kong.rejections import Rejected, explain_config, is_kongs_own, is_rejection
from engine.kong.replies import not_kong
from engine.kong.status import Node, read_status
from engine.kong.tables import read_tables

_ATTEMPTS = 4
_BACKOFF = Backoff(first=0.25, longest=10.0)
_EXPORT_TIMEOUT = 120.0


async def read_whole(admin: Admin, node: Node) -> dict[str, list[dict[str, Any]]]:
    """Lists cost Kong a tenth of an export, but miss the tables of plugins unknown to us."""
    newest = shipped(RELEASES[-1])
    installed = {name for name, _ in node.build.plugins}
    if node.build.edition == "community" and installed <= newest.schemas.plugins.keys():
        return await read_tables(admin, OPEN_SOURCE)
    timeout = max(admin.timeout, _EXPORT_TIMEOUT)
    text = (await admin.get("/config", timeout=timeout, limit=LARGE_REPLY)).get("config")
    if not isinstance(text, str):
        raise not_kong()
    try:
        return await asyncio.to_thread(parse_export, text)
    except BadInput:
        raise not_kong() from None


async def send_whole(admin: Admin, rendered: Rendered, gate: Callable[[], Awaitable[None]]) -> None:
    """Return once the gateway reports the payload's hash. Raises `Rejected` or `GatewayError`.

    If the reply is lost, the write may have worked. So the hash is read before any retry.
    """
    timeout = 3 * admin.timeout + len(rendered.settled) / 1000
    crashes = 0
    for attempt in range(_ATTEMPTS):
        await gate()
        try:
            reply = await admin.post_config(rendered.payload, timeout=timeout)
            if reply.status in (200, 201, 304):
                break
            if is_rejection(reply):
                findings = await asyncio.to_thread(explain_config, reply, rendered.settled)
                odd = reply.status == 400 and not is_kongs_own(reply)
                raise Rejected(findings, 0 if odd else reply.status)
            raise reply.failure()
        except GatewayError as failure:
            if not failure.passing:
                raise
            await asyncio.sleep(_BACKOFF.delay(attempt + 1, failure.retry_after))
            if await _hash_when_it_answers(admin, timeout) == rendered.hash:
                return
            crashes += failure.cause == "crashed"
            if crashes == 2:
                raise Rejected(explain_config(reply, rendered.settled), reply.status) from None
            if attempt == _ATTEMPTS - 1:
                raise
    for failures in range(_ATTEMPTS):
        await asyncio.sleep(_BACKOFF.delay(failures))
        if await _hash_when_it_answers(admin, timeout) == rendered.hash:
            return
    raise GatewayError("broken", "it accepted the config, but reports another hash")


async def _hash_when_it_answers(admin: Admin, timeout: float) -> str | None:
    """A worker that is loading a config answers late."""
    for failures in range(1, _ATTEMPTS):
        try:
            return (await read_status(admin, timeout)).hash
        except GatewayError as failure:
            if not failure.passing or failure.cause == "timeout":
                raise
        await asyncio.sleep(_BACKOFF.delay(failures))
    return (await read_status(admin, timeout)).hash
