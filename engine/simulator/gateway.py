"""One simulated Kong node, and the controls that make it slow, broken or restarted."""

import asyncio
import itertools
import sys
from collections.abc import Awaitable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from urllib.parse import parse_qsl

from multidict import CIMultiDict, CIMultiDictProxy

from engine.config.schema import RawSchema
from engine.simulator.admin import admin_api, status_api
from engine.simulator.declarative import NO_HASH, Loaded, load_text
from engine.simulator.dialect import dialect_of, with_tildes
from engine.simulator.faults import Fault, FaultKind, cut_short
from engine.simulator.proxy import proxy
from engine.simulator.store import Database, Store
from engine.simulator.walker import chance, new_id
from engine.simulator.wire import Api, Refusal, Reply, Request, Row, not_found

__all__ = ["PORTS", "Database", "Gateway"]

PORTS: Mapping[Api, int] = {"admin": 8001, "status": 8100, "proxy": 8000}
_LOG_SIZE = 10_000
_EMPTY = Loaded(Store(), NO_HASH, b"{}")


@dataclass
class Run:
    """What a restart loses."""

    config: Loaded = _EMPTY
    node_id: str = field(default_factory=new_id)
    total_requests: int = 0
    loading: bool = False


class Gateway:
    """It has no sockets: a `Server` or a `Transport` carries its requests."""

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

        self.delay = 0.0
        """Seconds that every request takes."""
        self.load_time = 0.0
        """Seconds that an accepted `POST /config` takes. Another one meanwhile gets 429."""
        self.rejecting = False
        self.database_reachable = True
        self.data_planes: list[Gateway] = []
        self.requests: list[Request] = []
        """The latest requests to the Admin and Status APIs."""
        self._faults: list[Fault] = []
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

    def fail(
        self,
        kind: FaultKind | int,
        *,
        method: str | None = None,
        path: str | None = None,
        times: int | None = None,
        after: int = 0,
        to: str | None = None,
    ) -> None:
        """Spoil requests whose path starts with `path`, once `after` of them have passed."""
        self._faults.append(Fault(kind, method, path, times, after, to))

    def clear_faults(self) -> None:
        self._faults.clear()

    def feeds(self, plane: "Gateway") -> bool:
        """A control plane sends config to data planes of its own major version, and no newer."""
        own, other = self.dialect.release, plane.dialect.release
        return own[0] == other[0] and other <= own

    def serves(self, api: Api) -> bool:
        return (self.role, api) not in (("data_plane", "admin"), ("control_plane", "proxy"))

    async def handle(
        self,
        api: Api,
        method: str,
        target: str,
        headers: Mapping[str, str] | Iterable[tuple[str, str]] = (),
        body: bytes = b"",
    ) -> Reply:
        if not self.serves(api):
            raise ConnectionRefusedError(f"a {self.role} has no {api} port")
        path, _, query = target.partition("?")
        prefix = self.prefix if api == "admin" else ""
        inside = f"{path}/".startswith(f"{prefix}/")
        path = sys.intern((path.removeprefix(prefix) or "/") if inside else path)
        pairs = headers.items() if isinstance(headers, Mapping) else headers
        request = Request(api, method, path, query, _shared_headers(tuple(pairs)))
        self.run.total_requests += 1
        if api != "proxy":
            if len(self.requests) >= _LOG_SIZE:
                del self.requests[: _LOG_SIZE // 10]
            self.requests.append(request)
        if not inside:
            return not_found().reply

        def serve() -> Awaitable[Reply]:
            # Kong finishes a request even if its client gives up.
            work = self._serve(request, body)
            return asyncio.shield(work) if self.delay or self.load_time else work

        fault = next((fault for fault in self._faults if fault.strikes(request)), None)
        reply = await (fault.answer(serve) if fault else serve())
        reply.headers["Server"] = f"kong/{self.dialect.build.version}"
        return reply

    async def _serve(self, request: Request, body: bytes) -> Reply:
        run, query = self.run, dict(parse_qsl(request.query))
        if self.delay:
            await asyncio.sleep(self.delay)
        if run is not self.run:
            return cut_short()
        self._feed_data_planes()
        try:
            if request.api == "proxy":
                return proxy(self.dialect, self.store, request, query)
            if request.api == "status":
                return status_api(self, request)
            reply = await admin_api(self, request, query, body)
        except Refusal as refusal:
            return refusal.reply
        self._feed_data_planes()
        return reply if run is self.run else cut_short()

    def _feed_data_planes(self) -> None:
        if self.data_planes:
            derived = self.store.derived
            if "config" not in derived:
                derived["config"] = Loaded(self.store, chance.randbytes(16).hex(), b"")
            for plane in filter(self.feeds, self.data_planes):
                plane.run.config = derived["config"]


@lru_cache(maxsize=4096)
def _shared_headers(pairs: tuple[tuple[str, str], ...]) -> Mapping[str, str]:
    """Polls repeat their headers, so the log holds one copy."""
    return CIMultiDictProxy(CIMultiDict(pairs))
