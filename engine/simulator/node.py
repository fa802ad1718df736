"""What one simulated Kong node is and holds. `Gateway` adds its requests and its faults."""

import asyncio
import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from engine.config.schema import RawSchema
from engine.simulator.declarative import NO_HASH, Loaded, load_text
from engine.simulator.dialect import dialect_of, with_tildes
from engine.simulator.prometheus import Exporter
from engine.simulator.store import Database, Store
from engine.simulator.walker import new_id
from engine.simulator.wire import Api, Request, Row

PORTS: Mapping[Api, int] = {"admin": 8001, "status": 8100, "proxy": 8000}
TLS_PROXY_PORT = 8443
_EMPTY = Loaded(Store(), NO_HASH, b"{}")


@dataclass
class Run:
    """What a restart loses."""

    config: Loaded = _EMPTY
    node_id: str = field(default_factory=new_id)
    total_requests: int = 0
    loading: bool = False
    exporter: Exporter = field(default_factory=Exporter)


class Node:
    _numbers = itertools.count()

    def __init__(
        self,
        profile: str = "3.9",
        *,
        database: Database | None = None,
        role: str = "traditional",
        token: str | None = None,
        prefix: str = "",
        plugins: Mapping[str, RawSchema] | None = None,
        boot_config: bytes | None = None,
        router_flavor: str | None = None,
        max_body: int | None = None,
    ) -> None:
        if (database or role == "control_plane") and not profile.endswith("-postgres"):
            raise ValueError(f"a gateway with a database needs the profile {profile}-postgres")
        self.profile = profile
        self.database = database
        self.role = role
        self.token = token
        self.prefix = f"/{prefix.strip('/')}".rstrip("/")
        self.custom_plugins = plugins or {}
        self.boot_config = boot_config
        self._flavor = router_flavor
        self.dialect = dialect_of(profile, router_flavor, self.custom_plugins)
        self.max_body = (self.dialect.build.max_body or 0) if max_body is None else max_body
        self.hostname = f"kong-{next(self._numbers)}"
        self.listen = {api: f"0.0.0.0:{port}" for api, port in PORTS.items()}
        self.listen_tls: str | None = f"0.0.0.0:{TLS_PROXY_PORT} ssl"
        """The proxy's second listener."""

        self.delay = 0.0
        """Seconds that every request takes."""
        self.load_time = 0.0
        """Seconds that an accepted `POST /config` takes. Another one meanwhile gets 429."""
        self.backend: Callable[[Row], tuple[int, int]] = lambda _service: (200, 3)
        """A service's backend: the status that it answers with, and after how many milliseconds."""
        self.rejecting = False
        self.licensed = True
        """Without a license, Kong Enterprise refuses its own endpoints, and from 3.10 writes."""
        self.database_reachable = True
        self.data_planes: list[Node] = []
        self.requests: list[Request] = []
        """The latest requests to the Admin and Status APIs."""
        self.restart()

    @property
    def store(self) -> Store:
        return self.database or self.run.config.store

    @property
    def tables(self) -> Mapping[str, Mapping[str, Row]]:
        """Type -> id -> row. Gateways share rows, so do not change them."""
        return self.store.tables

    @property
    def hash(self) -> str | None:
        return None if self.database else self.run.config.hash

    @property
    def node_id(self) -> str:
        return self.run.node_id

    @property
    def writes(self) -> list[Request]:
        return [r for r in self.requests if r.method != "GET" and not r.path.startswith("/schemas")]

    def restart(self, profile: str | None = None) -> None:
        """With a profile, this is an upgrade, which also migrates the database."""
        before = self.dialect
        self.profile = profile or self.profile
        self.dialect = dialect_of(self.profile, self._flavor, self.custom_plugins)
        self.database = None if self.dialect.build.dbless else self.database or Database()
        self.run = Run()
        if self.database and self.dialect is not before:
            self._migrate(self.database, tildes=before.release < (3, 0) <= self.dialect.release)
        if self.boot_config is not None and not self.database:
            self.load(self.boot_config)

    def _migrate(self, database: Database, *, tildes: bool) -> None:
        for entity_type in ("services", "routes", "consumers", "upstreams", "plugins"):
            for row in list(database.tables[entity_type].values()):
                moved, _ = self.dialect.judge(entity_type, with_tildes(row) if tildes else row)
                database.put(entity_type, moved)

    def load(self, config: bytes) -> None:
        """Someone else's push, which leaves no trace in `requests`. Raises `Refusal` if bad."""
        if self.database:
            raise ValueError("a gateway with a database takes no whole config")
        self.run.config = load_text(self.dialect, config)

    def drop_database(self, seconds: float) -> None:
        """Lose the connections to the database, and get them back after a while."""
        self.database_reachable = False
        asyncio.get_running_loop().call_later(seconds, setattr, self, "database_reachable", True)

    def feeds(self, plane: "Node") -> bool:
        """A control plane sends config to data planes of its own major version, and no newer."""
        own, other = self.dialect.release, plane.dialect.release
        return own[0] == other[0] and other <= own

    def serves(self, api: Api) -> bool:
        return (self.role, api) not in (("data_plane", "admin"), ("control_plane", "proxy"))
