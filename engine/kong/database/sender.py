"""Making one write: retries, and checking whether it was made when no answer arrives."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace

from engine.backoff import Backoff
from engine.config.kinds import KINDS, MEMBERSHIPS
from engine.errors import KongtuiError
from engine.kong.admin import Admin
from engine.kong.database.hashes import Hash, sealed
from engine.kong.database.layout import Layout, Ref, State, values_of
from engine.kong.database.workspaces import SHARED_TYPE, seen_from
from engine.kong.database.writes import Write
from engine.kong.failures import GatewayError
from engine.kong.forms import WrappedGroup, row_form
from engine.kong.replies import AnyFields, Reply
from engine.kong.tables import Row, collection, read_tables

Gate = Callable[[], Awaitable[None]]

BACKOFF = Backoff(first=0.35, longest=10.0)
LONGEST_OUTAGE = 15.0
"""How long writes wait for a gateway, or its database, that has gone away."""
_OUTAGE_POLL = 1.0
_ATTEMPTS = 5
_CRASHES = 3
_REJECTIONS = (400, 409, 413)


@dataclass(frozen=True)
class Failure:
    write: Write
    error: KongtuiError
    reply: Reply | None = None
    rejected: bool = False
    stopped: bool = False


class Sender:
    """Keeps `state` at what the database holds, whether a write succeeds or not."""

    def __init__(
        self,
        admin: Admin,
        start: State,
        layout: Layout,
        plain: Mapping[Hash, str],
        *,
        bulk: bool,
    ) -> None:
        """With `bulk`, a new row is tried with POST first. It costs Kong less than PUT."""
        self._bulk = bulk
        self._admin = admin
        self._layout = layout
        self._plain = plain
        self.state = {entity_type: dict(table) for entity_type, table in start.items()}
        self.unsure: set[Ref] = set()
        """Rows whose last write may or may not have been made. `state` assumes that it was."""
        self._away_since: float | None = None

    def reset_outage(self) -> None:
        """Give an outage its full time again."""
        self._away_since = None

    async def send(self, write: Write, gate: Gate | None = None) -> Failure | None:
        method, path, body = write.request(self._layout, self._plain)
        in_doubt, attempts, crashes, waits = False, 0, 0, 0
        # POST fails if the id is there, even on a hidden key. So after any failure, PUT decides.
        quick = self._bulk and method == "PUT" and write.is_plain_create
        while True:
            try:
                if gate:
                    await gate()
            except KongtuiError as error:
                failure = Failure(write, error, stopped=True)
                break
            way = ("POST", collection(write.type)) if quick else (method, path)
            outcome = await self._attempt(write, *way, body)
            if quick and outcome:
                in_doubt = isinstance(outcome.error, GatewayError) and outcome.error.passing
                quick = False
                continue
            # Unlike the other methods, a POST that was applied fails when it is sent again.
            again = in_doubt and method == "POST" and outcome and outcome.rejected
            if outcome is None or (again and await self._exists(write)):
                write.record(self.state, write.new)
                self.unsure.discard(write.ref)
                self._away_since = None
                return None
            failure, cause = outcome, outcome.error
            if not isinstance(cause, GatewayError) or failure.rejected:
                break
            if not cause.passing and cause.cause != "refused":
                break
            in_doubt |= cause.passing
            # Kong also answers 500 when its database is down. That does not reject the entity,
            # so a failure counts against the write only if the row can be read.
            if cause.passing and await self._look(write):
                attempts, crashes = attempts + 1, crashes + (cause.cause == "crashed")
                if attempts == _ATTEMPTS or crashes == _CRASHES:
                    return replace(failure, rejected=crashes == _CRASHES)
                await asyncio.sleep(BACKOFF.delay(attempts, cause.retry_after))
            elif self._outage() < LONGEST_OUTAGE:
                waits += 1
                await asyncio.sleep(min(BACKOFF.delay(waits), _OUTAGE_POLL))
            else:
                return replace(failure, error=_gave_up(cause))
        if in_doubt:
            await self._look(write)
        return failure

    def _outage(self) -> float:
        """Seconds since requests began to fail, with no write made since."""
        now = asyncio.get_running_loop().time()
        if self._away_since is None:
            self._away_since = now
        return now - self._away_since

    async def _attempt(self, write: Write, method: str, path: str, body: object) -> Failure | None:
        try:
            reply = await self._admin.request(method, path, json=body)
            if reply.status == 204 or (reply.status == 404 and method == "DELETE"):
                return None
            if reply.status in (200, 201):
                reply.decode(AnyFields)  # A sign-in page in front of Kong says 200 too.
                return None
        except KongtuiError as error:
            return Failure(write, error)
        rejected = reply.status in _REJECTIONS and reply.failure().cause == "not-kong"
        return Failure(write, reply.failure(), reply, rejected)

    async def _exists(self, write: Write) -> bool:
        return await self._look(write) and write.id in self.state[write.type]

    async def _look(self, write: Write) -> bool:
        """Read the row into `state`. False if it could not be read."""
        try:
            row = await self._read(write)
        except GatewayError:
            write.record(self.state, write.new)
            self.unsure.add(write.ref)
            return False
        write.record(self.state, row)
        self.unsure.discard(write.ref)
        return True

    async def _read(self, write: Write) -> Row | None:
        if write.type == MEMBERSHIPS:
            rows = (await read_tables(self._admin, [MEMBERSHIPS]))[MEMBERSHIPS]
            ends = KINDS[MEMBERSHIPS].identity
            wanted = values_of(write.row, ends)
            return write.row if any(values_of(row, ends) == wanted for row in rows) else None
        reply = await self._admin.request("GET", write.path)
        if reply.status == 404:
            return None
        if reply.status != 200:
            raise reply.failure()
        if write.type == "consumer_groups":  # Kong wraps a group, to list its members beside it.
            return dict(reply.json(WrappedGroup)["consumer_group"])
        row = sealed(write.type, reply.json(row_form(write.type)))
        return seen_from(self._admin.workspace, row) if write.type == SHARED_TYPE else row


def _gave_up(error: GatewayError) -> GatewayError:
    message = f"{error.message} for {LONGEST_OUTAGE:g} s"
    if error.cause == "crashed":
        message += ", and reads failed too: its database may be down"
    elif error.cause != "refused":
        message = f"{error.message}, and still failed after {LONGEST_OUTAGE:g} s"
    return GatewayError(error.cause, message)
