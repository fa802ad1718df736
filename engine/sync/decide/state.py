"""The facts that decisions are made from. All are frozen, and none can reach a gateway."""

from msgspec import Struct

from engine.compat.profile import Build
from engine.config.finding import Finding
from engine.fleet import Fleet, Pod
from engine.history.ledger import Ledger, Revision
from engine.sync.views import Health, Mode, Sample


class SyncStatus(Struct, frozen=True):
    """How one reading of a gateway compares with what it should run."""

    config_key: str | None
    ledger: Ledger | None = None
    desired: Revision | None = None
    has_desired: bool = False
    conflict: tuple[Finding, ...] = ()
    """Why it cannot run the fleet's wanted revision."""


class Listing(Struct, frozen=True):
    """What a control plane says of a data plane."""

    last_seen: float
    sync_status: str


class LiveState(Struct, frozen=True, kw_only=True):
    """One gateway, as last read. `Gateway` and `GatewayView` explain the fields."""

    name: str
    build: Build | None
    version: str | None
    dbmode: str | None
    role: str | None
    node_id: str | None
    pod: Pod | None
    listing: Listing | None
    writable: bool

    health: Health
    failure: tuple[str, str] | None
    """The message and the hint of the last poll, if it failed."""
    polled: bool
    has_status: bool
    database_reachable: bool
    loading: bool
    since: float
    seen: float | None
    samples: tuple[Sample, ...]

    hash: str | None
    config_key: str | None
    content: str | None
    empty: bool
    on_boot_file: bool
    may_have_rebooted: bool
    """It boots from a file, and this process did not see it change while it ran."""
    has_database: bool
    database: str | None
    database_address: str | None
    others: int
    sync_status: SyncStatus
    trouble: str
    pushes: int
    fallbacks: int


class FleetState(Struct, frozen=True, kw_only=True):
    """What holds for the whole fleet now. It is cheap to make, also for a large fleet."""

    now: float
    fleet: Fleet
    ledger: Ledger
    mode: Mode
    paused: tuple[LiveState, ...]
    """The paused gateways."""
    recognised: bool
    """A gateway runs a config of this fleet's, or all are empty, or the fleet has no config yet."""
    pushing: frozenset[str]
    """The gateways of a push by this process. It refills them while it holds the lock."""
    superseded: bool
    """The fleet's history is elsewhere by now, as when a team's has appeared in the cluster."""

    @property
    def managed(self) -> bool:
        return bool(self.fleet.controller and self.fleet.controller.running)


class SourceState(Struct, frozen=True, kw_only=True):
    name: str
    read: bool
    digest: str | None
    """None if it has not been read, or has errors."""
    unreadable: str
    held: str | None
    """Why auto-sync does not roll it out."""
    changed: bool
    """Auto-sync has yet to roll it out."""
