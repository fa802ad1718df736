"""What a gateway reports about itself."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any

import msgspec

from engine.compat.profile import Build, build_from_root
from engine.kong.admin import Admin
from engine.kong.database.pace import proxy_lag
from engine.kong.failures import GatewayError
from engine.kong.replies import Count, Name, NoFields, NoItems, Time, listed
from engine.kong.tables import read_list

NO_CONFIG = "0" * 32


class _Counters(msgspec.Struct):
    total_requests: Count
    connections_active: Count = 0


class _Database(msgspec.Struct):
    reachable: bool = True


class _Status(msgspec.Struct):
    server: _Counters
    configuration_hash: Name | None = None
    database: _Database | None = None
    memory: msgspec.Raw = msgspec.Raw()


class _Worker(msgspec.Struct):
    http_allocated_gc: str


class _Memory(msgspec.Struct):
    workers_lua_vms: list[_Worker]


_decode_memory = msgspec.json.Decoder(_Memory).decode
_MEBIBYTES = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?) MiB")


@dataclass(frozen=True, slots=True)
class Status:
    hash: str | None
    """None on a database gateway."""
    database_reachable: bool
    requests: int
    connections: int
    memory: float
    version: str | None
    """From the Server header, which can be turned off."""


async def read_status(admin: Admin, timeout: float | None = None) -> Status:
    reply = await admin.request("GET", "/status", timeout=timeout)
    if reply.status == 404 and admin.workspace:
        raise GatewayError("no-workspace", f"it has no workspace {admin.workspace}")
    if reply.status != 200:
        raise reply.failure()
    status = reply.decode(_Status)
    version = re.match(r"kong/([0-9.]{1,40})", reply.server or "")
    return Status(
        status.configuration_hash,
        status.database.reachable if status.database else True,
        status.server.total_requests,
        status.server.connections_active,
        _memory(status.memory),
        version[1] if version else None,
    )


def _memory(raw: msgspec.Raw) -> float:
    """It is only shown, so an odd value counts as 0 and does not make the gateway unreachable."""
    with suppress(msgspec.DecodeError, UnicodeDecodeError):
        workers = _decode_memory(raw).workers_lua_vms
        return sum(float(n[1]) for w in workers if (n := _MEBIBYTES.match(w.http_allocated_gc)))
    return 0.0


_Seconds = Annotated[float, msgspec.Meta(ge=0, le=86_400)]


class _Settings(msgspec.Struct):
    database: Name
    role: Name = ""
    router_flavor: Name = ""
    proxy_listen: list[Name] | NoFields | None = None
    loaded_vaults: dict[Name, bool] | NoItems | None = None
    pg_host: Name | None = None
    pg_port: int | Name | None = None
    pg_database: Name | None = None
    nginx_admin_client_max_body_size: Name | int | None = None
    db_update_frequency: _Seconds | None = None
    worker_state_update_frequency: _Seconds | None = None


class _Plugin(msgspec.Struct):
    priority: float | None = None


class _Plugins(msgspec.Struct):
    available_on_server: dict[Name, _Plugin | bool] | NoItems


class _Root(msgspec.Struct):
    version: Name
    configuration: _Settings
    plugins: _Plugins
    node_id: Name | None = None
    edition: Name | None = None


@dataclass(frozen=True, slots=True)
class Node:
    id: str
    build: Build
    bundled: frozenset[str]
    """Enterprise plugins that report the gateway's own version, and so came with it."""
    database: str | None
    """Host, port and name. Only a hint, since the host is as the gateway sees it."""
    boots_from_file: bool
    proxy_ports: Mapping[int, bool]
    """Port -> whether it speaks TLS."""
    lag: float
    """How long its workers may go on serving old routes after a database write."""
    vaults: tuple[str, ...] = ()
    """The kinds of vault that it has loaded, such as `env`."""


async def read_node(admin: Admin) -> Node:
    """`GET /` walks every plugin instance, so it is slow on a large config and never polled."""
    path = "/kong" if admin.workspace else "/"
    node = _node(await admin.get(path, timeout=2 * admin.timeout, form=_Root))
    if admin.workspace and node.build.dbless:
        raise GatewayError("no-workspace", "it is DB-less, so a push would replace every workspace")
    return node


@lru_cache(maxsize=64)
def _shared(build: Build) -> Build:
    """One object for equal builds, which makes grouping a large fleet quick."""
    return build


def _node(root: Mapping[str, Any]) -> Node:
    build, settings = _shared(build_from_root(root)), root["configuration"]
    bundled = frozenset(
        name
        for name, facts in dict(root["plugins"]["available_on_server"]).items()
        if build.edition != "community"
        and isinstance(facts, dict)
        and build.version.startswith(str(facts.get("version")))
    )
    database = "{}:{}/{}".format(*(settings.get(f"pg_{k}") for k in ("host", "port", "database")))
    ports = {
        int(port[1]): "ssl" in entry.split()
        for entry in listed(settings.get("proxy_listen"))
        if (port := re.match(r"\S*:([0-9]{1,5})(?!\S)", entry)) and "proxy_protocol" not in entry
        if int(port[1]) <= 65535
    }
    return Node(
        str(root.get("node_id")),
        build,
        bundled,
        None if build.dbless else database,
        bool(settings.get("declarative_config") or settings.get("declarative_config_string")),
        ports,
        0.0 if build.dbless else proxy_lag(settings),
        tuple(sorted(settings.get("loaded_vaults") or ())),
    )


class DataPlane(msgspec.Struct, frozen=True):
    id: Name
    hostname: Name
    version: Name
    last_seen: Time
    config_hash: Name | None = None
    sync_status: Name = "unknown"


async def read_data_planes(admin: Admin) -> list[DataPlane]:
    return await read_list(admin, "/clustering/data-planes", DataPlane)
