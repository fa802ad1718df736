"""Leases: a fleet's write lock, and the election of the one `run` that leads."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx

from engine.cluster import objects
from engine.cluster.api import Api, ApiError
from engine.cluster.resources import OURS, Resource
from engine.errors import KongtuiError, Refused, Unreachable
from engine.history.store import locked_by

DURATION = 15
"""Seconds without a renewal after which others may take a Lease."""
_TRUSTED = 2 / 3
"""The holder stops after this share of it, which leaves its last write time to end."""
_RENEWALS = 10
_RETRY = 0.25


class Claim:
    """One contender for one Lease. No two machines' wall clocks are ever compared."""

    def __init__(self, api: Api, namespace: str, name: str, who: str) -> None:
        self.problem: str | None = None
        """Why the last attempt on the Lease failed."""
        self._api = api
        self._resource = Resource("leases", namespace, name)
        self._identity = f"{who}_{secrets.token_hex(4)}"  # Two processes may share a name.
        self._holder = ""
        self._version = ""
        self._expires = 0.0
        """When the Lease, as last read, runs out unless it is renewed."""
        self._trusted = (0.0, 0.0)
        self._written = False

    @property
    def leading(self) -> bool:
        # The monotonic clock stands still while a laptop sleeps, so the wall clock must agree.
        return time.monotonic() < self._trusted[0] and time.time() < self._trusted[1]

    @property
    def leader(self) -> str | None:
        ours = self._holder == self._identity
        current = self.leading if ours else time.monotonic() < self._expires
        return (self._holder.rpartition("_")[0] or self._holder or None) if current else None

    def check(self) -> None:
        if not self.leading:
            cause = self.problem or "It was not renewed in time."
            if self._holder != self._identity:
                cause = f"It passed to {self.leader or 'another writer'}."
            hint = "See what the gateways run now, then try again."
            raise Refused(f"The fleet's write lock was lost. {cause}", hint)

    async def take(self) -> bool:
        """Renew the Lease, or take it if it is free."""
        lease = await self._read()
        if self._holder != self._identity and self.leader:
            return False
        return await self._write(lease, self._identity)

    async def renew(self) -> bool:
        """Never takes it back: another holder may have changed the fleet meanwhile."""
        lease = await self._read()
        return self._holder == self._identity and await self._write(lease, self._identity)

    async def release(self) -> None:
        """If this fails, the Lease runs out by itself."""
        self._trusted = (0.0, 0.0)
        with suppress(KongtuiError, TimeoutError):
            async with asyncio.timeout(DURATION / 5):
                # A renewal that was cancelled on its way may still land in between.
                while self._written:
                    lease = await self._read()
                    if self._holder != self._identity or await self._write(lease, ""):
                        return

    @asynccontextmanager
    async def repeating(self, step: Callable[[], Awaitable[bool]]) -> AsyncIterator[None]:
        task = asyncio.create_task(self._repeat(step))
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])

    async def _repeat(self, step: Callable[[], Awaitable[bool]]) -> None:
        while True:
            await asyncio.sleep(DURATION / _RENEWALS)
            try:
                async with asyncio.timeout(DURATION / 3):
                    await step()
                self.problem = None
            except TimeoutError as error:
                self.problem = self._api.unreachable(error).message
            except KongtuiError as error:
                self.problem = f"{error.message} {error.hint}"

    async def _read(self) -> objects.Lease | None:
        try:
            response = await self._api.send("get", self._resource)
        except ApiError as error:
            if error.status != 404:
                raise
            self._forget()
            return None
        lease = self._api.decode(response.content, objects.Lease)
        self._holder = lease.spec.holder_identity
        if lease.metadata.resource_version != self._version:
            self._version = lease.metadata.resource_version
            duration = lease.spec.lease_duration_seconds
            # A proxy may put its own clock in Date, so always wait out two renewals as well.
            left = max(duration - _age(lease, response), duration * 2.5 / _RENEWALS)
            self._expires = time.monotonic() + left
        if self._holder != self._identity:
            self._trusted = (0.0, 0.0)
        return lease

    def _forget(self) -> None:
        """The Lease was deleted. Another holder may not know yet, so its time still runs."""
        self._trusted = (0.0, 0.0)
        if self._holder == self._identity:
            self._holder = ""

    async def _write(self, old: objects.Lease | None, holder: str) -> bool:
        resource = self._resource if old else Resource("leases", self._resource.namespace)
        version = old.metadata.resource_version if old else ""
        body = {
            "metadata": {"name": self._resource.name, "resourceVersion": version, "labels": OURS},
            "spec": {
                "holderIdentity": holder,
                "leaseDurationSeconds": DURATION,
                "renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
            },
        }
        # Counted from before the request, as the server may have had it for all of that time.
        trusted = time.monotonic() + DURATION * _TRUSTED, time.time() + DURATION * _TRUSTED
        self._written = True
        try:
            await self._api.send("update" if old else "create", resource, body=body)
        except ApiError as error:
            if error.status == 409:
                return False
            raise
        self._holder = holder
        if holder:
            self._trusted = trusted
        return True


def _age(lease: objects.Lease, response: httpx.Response) -> float:
    """The least time since the last write, by the server's own clock.

    Without it, a command that waits briefly could never take over from a holder that was killed.
    """
    written = [owner.time for owner in lease.metadata.managed_fields if owner.time]
    if not written or "date" not in response.headers:
        return 0.0
    age = parsedate_to_datetime(response.headers["date"]) - max(written)
    return max(0.0, age.total_seconds() - 1)  # Both times are cut to the second.


@asynccontextmanager
async def locked(claim: Claim, wait: float) -> AsyncIterator[Claim]:
    deadline = time.monotonic() + wait
    try:
        while not await claim.take():
            if claim.leader and time.monotonic() >= deadline:
                raise locked_by(claim.leader)
            await asyncio.sleep(_RETRY)
        async with claim.repeating(claim.renew):
            yield claim
    finally:
        await claim.release()


@asynccontextmanager
async def election(claim: Claim) -> AsyncIterator[Claim]:
    try:
        try:
            await claim.take()
        except Unreachable as error:
            # An outage ends by itself. A missing RBAC rule must not look like standby.
            if isinstance(error, ApiError) and error.status == 403:
                raise
            claim.problem = f"{error.message} {error.hint}"
        async with claim.repeating(claim.take):
            yield claim
    finally:
        await claim.release()
