"""One gateway as last seen, and the poll that reads it again."""

import asyncio
import time
from collections import deque
from dataclasses import dataclass
from typing import Any

from engine.compat.profile import Profile
from engine.config.model import Config
from engine.fleet import Target
from engine.history.ledger import Ledger
from engine.kong.admin import Admin
from engine.kong.failures import GatewayError
from engine.kong.schemas import Found
from engine.kong.status import (
    NO_CONFIG,
    DataPlane,
    Node,
    Status,
    read_data_planes,
    read_node,
    read_status,
)
from engine.options import Options
from engine.sync.decide.state import Listing, LiveState, SyncStatus
from engine.sync.live.rows import Rows
from engine.sync.live.samples import Sampler
from engine.sync.views import Health

_DATA_PLANE_SILENCE = 90.0
"""A data plane pings its control plane every 30 s."""


@dataclass(frozen=True)
class Owned:
    """What kongtui owns in a database, as last read."""

    tables: dict[str, list[dict[str, Any]]]
    """Every row, whoever owns it."""
    config: Config
    whole: Config | None
    """With the entities of others, if there are any."""
    read_at: float
    generation: object
    """What history said of databases before the read. If that has moved, it is read again."""

    @property
    def others(self) -> int:
        return len(self.whole) - len(self.config) if self.whole else 0


class Gateway:
    def __init__(
        self, target: Target, options: Options, wake: asyncio.Event, *, newcomer: bool
    ) -> None:
        self.target = target
        self.name = target.name
        self._admin = None
        if target.url:
            self._admin = Admin(
                target, options.admin, read_only=options.read_only, timeout=options.timeout
            )
        self._rows = Rows(self._admin) if self._admin else None
        self.status: Status | None = None
        self.node: Node | None = None
        self.starts = 0
        self.failure: GatewayError | None = None
        self.seen: float | None = None
        self.since = time.time()
        self.polled = not target.url
        self._sampler = Sampler(options.interval / 2)
        self.data_planes: list[DataPlane] = []
        self.listing: DataPlane | None = None
        """What its control plane says, if it is a data plane."""
        self.owned: Owned | None = None
        self.sync_status = SyncStatus(None)
        self.trouble = ""
        """Why its config could not be read, judged or written."""
        self.recognised = False
        """It has run this fleet's config since it last started."""
        self.profiles: dict[str, Profile] = {}
        self.own_schemas: Found = {}
        self.writing = asyncio.Lock()
        self.pushes = self.fallbacks = 0
        self._wake = wake
        self._polling = asyncio.Lock()
        self._new = newcomer
        self._boot_hash: str | None = None
        self._changed = False
        """Its hash was seen to change since it last started."""
        self._misses: deque[bool] = deque(maxlen=10)
        self.failures = 0
        """Failed polls in a row."""

    @property
    def admin(self) -> Admin:
        assert self._admin, "only a gateway that answers is asked anything"
        return self._admin

    @property
    def rows(self) -> Rows:
        assert self._rows, "only a gateway that answers is asked anything"
        return self._rows

    def stalled(self, ledger: Ledger) -> GatewayError | None:
        """Why its config is unknown, if reading it ran out of time. To try again would be slow."""
        known = self.empty or self.content(ledger)
        return self._admin.stalled if self._admin and not known else None

    async def close(self) -> None:
        if self._admin:
            self.rows.forget()
            await self._admin.close()

    @property
    def role(self) -> str | None:
        return self.node.build.role if self.node else self.target.role

    @property
    def version(self) -> str | None:
        if self.node:
            return self.node.build.version
        if self.listing:
            return self.listing.version
        return self.status.version if self.status else None

    @property
    def dbmode(self) -> str | None:
        return self.node.build.dbmode if self.node else self.target.dbmode

    @property
    def has_database(self) -> bool:
        return self.dbmode not in ("off", None)

    @property
    def database(self) -> str | None:
        """Names its database in history. Only the pods of one workload surely share one."""
        if not self.node or not self.node.database:
            return None
        return self.node.database if self.target.pod else self.name

    def shares_database(self, other: "Gateway") -> bool:
        """Whether both are set up with one database. A host's name may still mean two machines."""
        mine = self.node and self.node.database
        return bool(mine and other.node and other.node.database == mine)

    @property
    def answering(self) -> bool:
        if self.status and not self.failure:
            return True
        return self.health not in ("unreachable", "unauthorized")

    @property
    def reachable(self) -> bool:
        """Its Admin API answered the last poll."""
        return bool(self.node and self.status and not self.failure)

    @property
    def writable(self) -> bool:
        return self.target.admin and bool(self.target.url) and self.role != "data_plane"

    @property
    def serves_traffic(self) -> bool:
        return self.role != "control_plane"

    @property
    def hash(self) -> str | None:
        status, node = self.status, self.node
        if status and node and not self.failure and node.build.dbmode == "off":
            return status.hash  # The usual case. It is asked many times a second for each gateway.
        return self._last_hash if self.answering else None

    @property
    def _last_hash(self) -> str | None:
        if self.has_database:
            return self.owned.config.digest[:32] if self.owned else None
        if self.listing and (self.failure or not self.status):
            return self.listing.config_hash
        return self.status.hash if self.status else None

    @property
    def config_key(self) -> str | None:
        """The same bytes can mean different things to two versions, so history keeps both."""
        config_hash = self.hash
        return self.config_key_for(config_hash) if config_hash else None

    @property
    def last_config_key(self) -> str | None:
        """Also of a gateway that is down, which may come back with that config."""
        config_hash = self._last_hash
        return self.config_key_for(config_hash) if config_hash else None

    @property
    def incarnation(self) -> str:
        """With a new node id, a gateway starts with no refusal on record."""
        return f"{self.name} {self.node.id if self.node else ''}"

    def config_key_for(self, config_hash: str) -> str:
        return f"{self.version}/{config_hash}"

    @property
    def empty(self) -> bool:
        if self.owned is not None and self.has_database:
            return not len(self.owned.config)
        return self.hash == NO_CONFIG

    @property
    def on_boot_file(self) -> bool:
        return self._boot_hash is not None and self._boot_hash == self.hash

    @property
    def health(self) -> Health:
        status, failure, listing = self.status, self.failure, self.listing
        linked = listing is None or time.time() - listing.last_seen < _DATA_PLANE_SILENCE
        if listing and (failure or not status):
            if not linked:
                return "unreachable"
            return "not-ready" if listing.config_hash in (NO_CONFIG, None) else "healthy"
        if failure and failure.cause == "unauthorized":
            return "unauthorized"
        if not status or (failure and (self.failures > 1 or not failure.passing)):
            return "unreachable"
        if failure or sum(self._misses) > 1 or not status.database_reachable or not linked:
            return "degraded"
        pod = self.target.pod
        return "not-ready" if status.hash == NO_CONFIG or (pod and not pod.ready) else "healthy"

    def content(self, ledger: Ledger) -> str | None:
        """The digest of what it runs, if history knows."""
        status, config_key = self.sync_status, self.config_key
        if status.has_desired and status.desired and status.config_key == config_key:
            return status.desired.digest
        return ledger.hashes.get(config_key or "")

    def is_current(self, ledger: Ledger) -> bool:
        """Whether `sync_status` was made from this ledger and the last poll."""
        return self.sync_status.ledger is ledger and self.sync_status.config_key == self.config_key

    def state(self, ledger: Ledger) -> LiveState:
        node, failure, listing = self.node, self.failure, self.listing
        return LiveState(
            name=self.name,
            build=node.build if node else None,
            version=self.version,
            dbmode=self.dbmode,
            role=self.role,
            node_id=node.id if node else None,
            pod=self.target.pod,
            listing=Listing(listing.last_seen, listing.sync_status) if listing else None,
            writable=self.writable,
            health=self.health,
            failure=(failure.message, failure.hint) if failure else None,
            polled=self.polled,
            has_status=self.status is not None,
            database_reachable=not self.status or self.status.database_reachable,
            loading=self.writing.locked(),
            since=self.since,
            seen=self.seen,
            samples=self._sampler.samples,
            hash=self.hash,
            config_key=self.config_key,
            content=self.content(ledger),
            empty=self.empty,
            on_boot_file=self.on_boot_file,
            may_have_rebooted=bool(node and node.boots_from_file and not self._changed),
            has_database=self.has_database,
            database=self.database,
            database_address=node.database if node else None,
            others=self.owned.others if self.owned else 0,
            sync_status=self.sync_status,
            trouble=self.trouble,
            pushes=self.pushes,
            fallbacks=self.fallbacks,
        )

    async def poll(self) -> None:
        if not self._admin:
            return
        async with self._polling:
            before = (self.polled, self.health, self.hash, self.node, self.failure is None)
            try:
                await self._read()
            except GatewayError as failure:
                # One outage is one miss, and a restart is none.
                self._misses.append(failure.passing and not self.failures)
                self.failures += 1
                self.failure = failure
            else:
                self._misses.append(False)
                self.failures, self.failure = 0, None
            self.polled = True
            if before != (True, self.health, self.hash, self.node, self.failure is None):
                if before[1] != self.health:
                    self.since = time.time()
                self._wake.set()

    async def _read(self) -> None:
        status, last = await read_status(self.admin), self.status
        restarted = last is not None and (
            status.requests < last.requests
            or status.version != last.version
            or (status.hash == NO_CONFIG != last.hash)
        )
        was_away = self.failure is not None and self.failure.cause in ("refused", "broken")
        self.seen = self.seen or time.time()
        self._changed |= last is not None and status.hash != last.hash
        if self.target.admin and (restarted or was_away or not self.node):
            node = await read_node(self.admin)
            if restarted or node != self.node:
                self._start_over(node)
            just_started = restarted or (not last and (was_away or self._new))
            if just_started and node.boots_from_file:
                self._boot_hash = status.hash
        if self.role == "control_plane" and self.target.admin and status.database_reachable:
            self.data_planes = await read_data_planes(self.admin)
            self._wake.set()
        now = time.time()
        self.status, self.seen = status, now
        self._sampler.add(status, now, restarted=restarted)

    def _start_over(self, node: Node) -> None:
        """It may be another version, or another gateway altogether, behind the same address."""
        self.node = node
        self.starts += 1
        self.rows.forget()
        self.profiles, self.own_schemas, self.owned = {}, {}, None
        self.sync_status, self.recognised, self.trouble = SyncStatus(None), False, ""
        self._boot_hash, self._changed = None, False
