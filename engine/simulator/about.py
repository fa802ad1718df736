"""What a gateway says about itself."""

import time

from engine.simulator.node import Node
from engine.simulator.wire import Row

_STATES = ("accepted", "active", "handled", "reading", "waiting", "writing")
_CACHES = {"kong": 5, "kong_locks": 8, "kong_core_db_cache": 128, "kong_db_cache": 128}


def root(gateway: Node) -> Row:
    build, database = gateway.dialect.build, gateway.database
    modern = build.release >= (3, 0)
    settings: Row = {
        "database": build.dbmode,
        "role": gateway.role,
        "db_update_frequency": 5,
        "mem_cache_size": "128m",
        "nginx_admin_client_max_body_size": _nginx_size(gateway.max_body),
        "nginx_worker_processes": "1",
        "pg_host": "127.0.0.1",
        "pg_port": 5432,
        "pg_database": database.name if database else "kong",
        "plugins": ["bundled", *gateway.custom_plugins],
        "stream_listen": ["off"],
        "untrusted_lua": "sandbox",
        "vaults": ["bundled" if modern else "off"],
        "loaded_vaults": dict.fromkeys(gateway.dialect.vaults if modern else (), True),
        "worker_consistency": "strict",  # Unlike Kong's, this proxy never lags behind a write.
        "worker_state_update_frequency": 5,
    }
    tls = [("proxy", gateway.listen_tls)] if gateway.listen_tls else []
    for api, listener in [*gateway.listen.items(), *tls]:
        ip, port = listener.split()[0].split(":")
        ssl = listener.endswith(" ssl")
        settings.setdefault(f"{api}_listen", []).append(listener)
        settings.setdefault(f"{api}_listeners", []).append(
            {"listener": listener, "ip": ip, "port": int(port), "ssl": ssl, "http2": False}
        )
    if modern:
        settings |= {"router_flavor": build.router_flavor, "lmdb_map_size": "2048m", "wasm": False}
    if gateway.boot_config is not None:
        settings["declarative_config"] = "/kong/declarative/kong.yml"
    installed = {
        name: {"priority": priority, "version": build.version} if modern else True
        for name, priority in build.plugins
    }
    in_use = sorted({plugin["name"] for plugin in gateway.tables["plugins"].values()})
    return {
        "version": build.version,
        **({"edition": build.edition} if build.release >= (3, 5) else {}),
        "hostname": gateway.hostname,
        "node_id": gateway.node_id,
        "tagline": "Welcome to kong",
        "lua_version": "LuaJIT 2.1",
        "pids": {"master": 1, "workers": [2]},
        "timers": {"pending": 1, "running": 0},
        "configuration": settings,
        "plugins": {"available_on_server": installed, "enabled_in_cluster": in_use},
    }


def _nginx_size(size: int) -> str:
    return f"{size >> 20}m" if size and size % 2**20 == 0 else str(size)


def status(gateway: Node) -> Row:
    body: Row = {
        "server": {f"connections_{state}": 1 for state in _STATES}
        | {"total_requests": gateway.run.total_requests},
        "memory": {
            "workers_lua_vms": [{"http_allocated_gc": "49.00 MiB", "pid": 2}],
            "lua_shared_dicts": {
                name: {"capacity": f"{size}.00 MiB", "allocated_slabs": "0.04 MiB"}
                for name, size in _CACHES.items()
            },
        },
    }
    if gateway.hash:
        body["configuration_hash"] = gateway.hash
    if gateway.database or gateway.dialect.release < (3, 0):
        body["database"] = {"reachable": gateway.database_reachable or not gateway.database}
    return body


def data_plane(control_plane: Node, plane: Node) -> Row:
    now = int(time.time())
    return {
        "id": plane.node_id,
        "hostname": plane.hostname,
        "ip": "127.0.0.1",
        "version": plane.dialect.build.version,
        "config_hash": plane.hash,
        "sync_status": "normal" if control_plane.feeds(plane) else "kong_version_incompatible",
        "last_seen": now,
        "updated_at": now,
        "ttl": 1209600,
        "labels": {},
        "rpc_capabilities": [],
        "cert_details": {"expiry_timestamp": now + 365 * 86400},
    }
