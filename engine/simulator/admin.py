"""The Admin API and the Status API: which request gets which answer."""

import asyncio
import hashlib
from collections.abc import Mapping
from urllib.parse import unquote

import msgspec

from engine.simulator import about, declarative, enterprise
from engine.simulator.dialect import Dialect
from engine.simulator.entities import Entities, offset, page
from engine.simulator.faults import busy
from engine.simulator.node import Node
from engine.simulator.wire import (
    JSON,
    Refusal,
    Reply,
    Request,
    Row,
    json_reply,
    not_found,
    say,
    schema_violation,
    too_large,
    unexpected,
)

_ONLY_WHEN = "this endpoint is only available when Kong is configured to"


def status_api(gateway: Node, request: Request) -> Reply:
    if request.path == "/metrics":
        return _metrics(gateway)
    if request.path == "/status":
        return json_reply(200, about.status(gateway))
    parts = request.path.strip("/").split("/")
    if parts[0] == "upstreams" and request.method == "GET" and gateway.dialect.build.dbless:
        return Entities(gateway.dialect, gateway.store, request.path, {}).serve("GET", parts, {})
    if request.path != "/status/ready" or gateway.dialect.release < (3, 3):
        raise not_found()
    if gateway.hash == declarative.NO_HASH:
        return say(503, "no configuration available (empty configuration present)")
    if gateway.database and not gateway.database_reachable:
        return say(503, "failed to connect to database")
    return say(200, "ready")


async def admin_api(
    gateway: Node, request: Request, query: Mapping[str, str], body: bytes
) -> Reply:
    if gateway.token is not None and request.headers.get("Kong-Admin-Token") != gateway.token:
        return say(401, "Invalid credentials. Token or User credentials required")
    if gateway.max_body and len(body) > gateway.max_body:
        return too_large()
    dialect, parts = gateway.dialect, [unquote(part) for part in request.path.strip("/").split("/")]
    if not gateway.licensed:
        enterprise.refuse_unlicensed(request.method, parts, read_only=dialect.release >= (3, 10))
    match request.method, parts:
        case "GET", ["status"]:
            return json_reply(200, about.status(gateway))
        case "GET", ["metrics"]:
            return _metrics(gateway)
        case "GET", ["schemas", *names]:
            return _schema(dialect, names)
        case "POST", ["schemas", entity_type, "validate"]:
            _schema(dialect, [entity_type])
            row = _arguments(request, body)
            row = dialect.with_partials(entity_type, row, gateway.tables["partials"])
            if problems := dialect.judge(entity_type, row)[1]:
                raise schema_violation(problems)
            return say(200, "schema validation successful")
        case _, ["config"] if gateway.database:
            return say(400, f"{_ONLY_WHEN} not use a database")
        case "GET", ["config"]:
            return json_reply(200, {"config": declarative.export(dialect, gateway.store)})
        case "POST", ["config"]:
            return await _push(gateway, request, query, body)
        case _, ["config" | "status" | ""] if request.method != "GET":
            return say(405, "Method not allowed")
    if gateway.database and not gateway.database_reachable:
        raise unexpected()
    entities = Entities(dialect, gateway.store, request.path, query)
    match request.method, parts:
        case "GET", ["" | "kong"] if parts == [""] or dialect.build.enterprise:
            return json_reply(200, about.root(gateway))
        case "GET", ["tags", *tag] if len(tag) < 2:
            return entities.tags(tag[0] if tag else None)
        case "GET", ["clustering", "data-planes"]:
            if gateway.role != "control_plane":
                return say(400, f"{_ONLY_WHEN} run as Control Plane for the cluster")
            planes = {p.node_id: about.data_plane(gateway, p) for p in gateway.data_planes}
            rows = (item for item in sorted(planes.items()) if item[0] > offset(query))
            return json_reply(200, page(request.path, query, rows))
    return entities.serve(request.method, parts, _arguments(request, body))


def _metrics(gateway: Node) -> Reply:
    run, plugins = gateway.run, gateway.tables["plugins"].values()
    in_use = any(row["name"] == "prometheus" and row["enabled"] for row in plugins)
    release = gateway.dialect.release
    return run.exporter.page(release, run.node_id, run.total_requests, in_use=in_use)


def _schema(dialect: Dialect, names: list[str]) -> Reply:
    match names:
        case ["vaults", _] if dialect.release < (3, 5):
            raise not_found()
        case [entity_type, name] if entity_type in dialect.variants:
            found, what = dialect.variants[entity_type].get(name), entity_type.removesuffix("s")
        case [name]:
            found, what = dialect.entities.get(name), "entity"
        case _:
            raise not_found()
    if found is None:
        raise Refusal(404, f"No {what} named '{name}'")
    return json_reply(200, found)


def _is_json(request: Request) -> bool:
    return request.headers.get("Content-Type", "").startswith("application/json")


def _arguments(request: Request, body: bytes) -> Row:
    if not body:
        return {}
    if not _is_json(request):
        raise Refusal(415, "Unsupported media type")
    try:
        return msgspec.json.decode(body, type=Row)
    except ValueError:
        raise Refusal(400, "Cannot parse JSON body") from None


async def _push(gateway: Node, request: Request, query: Mapping[str, str], body: bytes) -> Reply:
    dialect = gateway.dialect
    if gateway.rejecting:
        raise declarative.invalid({"error": "this gateway rejects every config"})
    if not body:
        return say(400, "expected a declarative configuration")
    if "Content-Type" not in request.headers:
        return say(415, "Unsupported media type")
    flatten = query.get("flatten_errors", "").lower() in ("1", "true", "on", "yes")
    document = _arguments(request, body) if _is_json(request) else {}
    if "_format_version" in document:
        if dialect.release < (3, 0) and "flatten_errors" in query:
            document["flatten_errors"] = query["flatten_errors"]
        loaded = declarative.load_table(dialect, document, flatten=flatten)
    else:
        text = str(document["config"]).encode() if "config" in document else body
        if query.get("check_hash") == "1" and hashlib.md5(text).hexdigest() == gateway.hash:
            return Reply(304, {})
        loaded = declarative.load_text(dialect, text, flatten=flatten)
    run = gateway.run
    if run.loading:
        return busy()
    if gateway.load_time:
        run.loading = True
        await asyncio.sleep(gateway.load_time)
        run.loading = False
    run.config = loaded
    return Reply(201, {"Content-Type": JSON}, loaded.echo)
