"""What a gateway says of itself."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from engine.compat.profile import Build, build_from_root
from engine.kong.admin import Admin, not_kong
from engine.kong.database.pace import proxy_lag
from engine.kong.failures import GatewayError
from engine.kong.tables import read_list

NO_CONFIG = "0" * 32


class _Counters(msgspec.Struct):
    total_requests: int
    connections_active: int = 0


class _Database(msgspec.Struct):
    reachable: bool = True


class _Status(msgspec.Struct):
    server: _Counters
    configuration_hash: str | None = None
    database: _Database | None = None
    memory: dict[str, Any] = {}


_decode_status = msgspec.json.Decoder(_Status).decode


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
    try:
        status = _decode_status(reply.body)
        workers = status.memory.get("workers_lua_vms") or ()
        memory = sum(float(str(w.get("http_allocated_gc", 0)).split()[0]) for w in workers)
    except (ValueError, TypeError, AttributeError, IndexError, msgspec.DecodeError):
        raise not_kong() from None
    version = re.match(r"kong/([\d.]+)", reply.server or "")
    return Status(
        status.configuration_hash,
        status.database.reachable if status.database else True,
        status.server.total_requests,
        status.server.connections_active,
        memory,
        version[1] if version else None,
    )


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


async def read_node(admin: Admin) -> Node:
    """`GET /` walks every plugin instance, so it is slow on a large config and never polled."""
    root = await admin.get("/kong" if admin.workspace else "/", timeout=2 * admin.timeout)
    try:
        node = _node(root)
    except (KeyError, TypeError, ValueError, AttributeError):
        raise not_kong() from None
    if admin.workspace and node.build.dbless:
        raise GatewayError("no-workspace", "it is DB-less, so a push would replace every workspace")
    return node


def _node(root: Mapping[str, Any]) -> Node:
    build, settings = build_from_root(root), root["configuration"]
    bundled = frozenset(
        name
        for name, facts in dict(root["plugins"]["available_on_server"]).items()
        if build.edition != "community"
        and isinstance(facts, dict)
        and build.version.startswith(str(facts.get("version")))
    )
    database = "{}:{}/{}".format(*(settings.get(f"pg_{k}") for k in ("host", "port", "database")))
    listeners = [str(entry).split() for entry in settings.get("proxy_listen") or ()]
    ports = {
        int(address.rpartition(":")[2]): "ssl" in flags
        for address, *flags in listeners
        if ":" in address and "proxy_protocol" not in flags
    }
    return Node(
        str(root.get("node_id")),
        build,
        bundled,
        None if build.dbless else database,
        bool(settings.get("declarative_config") or settings.get("declarative_config_string")),
        ports,
        0.0 if build.dbless else proxy_lag(settings),
    )


class DataPlane(msgspec.Struct, frozen=True):
    id: str
    hostname: str
    version: str
    last_seen: float
    config_hash: str | None = None
    sync_status: str = "unknown"


async def read_data_planes(admin: Admin) -> list[DataPlane]:
    try:
        return msgspec.convert(
            await read_list(admin, "/clustering/data-planes", (), required=True), list[DataPlane]
        )
    except msgspec.ValidationError:
        raise not_kong() from None
