"""A database gateway, simulated or real, with a client that watches and can spoil its writes."""

import asyncio
import json
import time
from contextlib import asynccontextmanager
from urllib.parse import urlencode

from engine.compat.profile import Profile, build_from_root, facts_only
from engine.compat.render import render
from engine.compat.shipped import nearest, shipped
from engine.config import load
from engine.config.finding import errors
from engine.config.kinds import KINDS
from engine.config.model import DEFAULT_OWNER, Config
from engine.config.schema import Schemas
from engine.config.shapes import Shapes
from engine.fleet import Target
from engine.kong.admin import Admin
from engine.kong.database.apply import apply_sync
from engine.kong.database.plan import holds, plan_sync
from engine.kong.database.read import as_config, read_live
from engine.kong.replies import Reply
from engine.kong.tables import collection, read_tables
from engine.options import AdminOptions
from tests.support.gateways import simulated

OWNED = list(DEFAULT_OWNER)


class Killed(Exception):
    """The process is gone: nothing more is sent, and nothing is undone."""


class Watched(Admin):
    """Sends writes one at a time, and keeps the routes and plugins as they are after each."""

    def __init__(self, url, timeout=20):
        super().__init__(Target("kong", url), AdminOptions(), read_only=False, timeout=timeout)
        self.url = url
        self._turn = asyncio.Lock()
        self.shortcut = None
        self.watch({})

    def watch(self, tables, refuse=None, kill=None):
        self.writes, self.times, self.moments = [], [], []
        self._refuse, self._kill = refuse, kill
        self._seen = {t: dict(tables.get(t, {})) for t in ("routes", "plugins")}

    async def request(self, method, path, params=None, **options):
        if method == "GET":
            return await self._pass_on(method, path, params, **options)
        async with self._turn:
            if len(self.writes) == self._kill:
                raise Killed
            self.writes.append((method, path, options.get("json")))
            self.times.append(asyncio.get_running_loop().time())
            if len(self.writes) - 1 == self._refuse:
                return Reply(400, b'{"message": "schema violation"}', None, None)
            reply = await self._pass_on(method, path, params, **options)
            _, entity_type, row_id = [*path.split("/"), ""][:3]
            if reply.status < 300 and entity_type in self._seen:
                self._note(entity_type, row_id, reply)
            return reply

    async def _pass_on(self, method, path, params, **options):
        if not self.shortcut:
            return await super().request(method, path, params, **options)
        body = json.dumps(options["json"]).encode() if options.get("json") else b""
        target, headers = f"{path}?{urlencode(params or {})}", {"Content-Type": "application/json"}
        reply = await self.shortcut.handle("admin", method, target, headers, body)
        return Reply(reply.status, reply.body, None, None)

    def _note(self, entity_type, row_id, reply):
        if reply.body:
            self._seen[entity_type][row_id] = reply.json()
        else:
            self._seen[entity_type].pop(row_id, None)
            plugins = self._seen["plugins"].items()
            self._seen["plugins"] = {i: p for i, p in plugins if p["route"] != {"id": row_id}}
        self.moments.append({t: dict(rows) for t, rows in self._seen.items()})


async def open_gate():
    pass


class Rig:
    def __init__(self, admin, profile, gateway=None):
        self.admin, self.profile, self.gateway = admin, profile, gateway
        self.shapes = Shapes([profile.schemas, shipped("3.9-postgres").schemas])
        self.release = profile.build.release

    def load(self, source, env=None):
        if isinstance(source, Config):
            return source
        if isinstance(source, dict):
            source = json.dumps({"_format_version": "3.0", **source}).encode()
        draft = load.parse([load.SourceFile("kong.yaml", source)], env or {})
        loaded = load.build(draft, self.shapes)
        assert errors(loaded.findings) == []
        return loaded.config

    async def plan(self, source, adopt=False, passwords=(), extra_types=()):
        live = await read_live(self.admin, extra_types)
        rendered = render(self.load(source), self.profile)
        earlier = map(self.load, passwords)
        options = {"adopt": adopt, "now": time.time(), "passwords": earlier}
        return plan_sync(rendered, live, self.profile, self.shapes, **options)

    async def apply(
        self, plan, gate=open_gate, progress=lambda *_: None, lag=0, undo_gate=None, **spoil
    ):
        self.admin.watch(plan.start, **spoil)
        gates = {"gate": gate, "undo_gate": undo_gate}
        await apply_sync(self.admin, plan, progress=progress, lag=lag, **gates)

    async def sync(self, source, **options):
        """Also checks that there is then nothing more to do."""
        plan = await self.plan(source, **options)
        assert errors(plan.findings) == [], plan.findings
        await self.apply(plan)
        again = await self.plan(source, **options)
        assert again.writes == (), again.writes
        return plan

    async def holds(self, source, passwords=()):
        config = self.load(source)
        live = await read_live(self.admin)
        rendered, earlier = render(config, self.profile), map(self.load, passwords)
        return holds(rendered, live, self.profile, self.shapes, time.time(), earlier)

    async def config(self, owner=DEFAULT_OWNER):
        live = await read_live(self.admin)
        return as_config(live.tables, self.profile, self.shapes, owner, time.time())

    async def rows(self):
        """Type -> id -> row, without the times of change that an undo cannot put back."""
        tables = await read_tables(self.admin, KINDS)
        return {
            t: {row["id"]: {**row, "updated_at": None} for row in tables.get(t, ())} for t in KINDS
        }

    async def all(self, entity_type):
        return (await read_tables(self.admin, [entity_type]))[entity_type]

    async def only(self, entity_type):
        (row,) = await self.all(entity_type)
        return row

    async def add(self, path, **row):
        """Someone else's write."""
        reply = await Admin.request(self.admin, "POST", path, json=row)
        assert reply.status == 201, reply.body
        return reply.json()

    async def change(self, path, **fields):
        reply = await Admin.request(self.admin, "PATCH", path, json=fields)
        assert reply.status == 200, reply.body

    async def wipe(self):
        tables = await read_tables(self.admin, [t for t in reversed(KINDS) if t != "targets"])
        for entity_type, rows in tables.items():
            for row in rows:
                await Admin.request(self.admin, "DELETE", f"{collection(entity_type)}/{row['id']}")


@asynccontextmanager
async def on_simulator(gateway, timeout=20):
    async with simulated(gateway) as (server,):
        admin = Watched(server.url, timeout)
        profile = shipped(server.gateway.profile)
        if profile.build.router_flavor != server.gateway.dialect.build.router_flavor:
            profile = await profile_of(admin)
        try:
            yield Rig(admin, profile, server.gateway)
        finally:
            await admin.close()


async def profile_of(admin):
    build = build_from_root(await admin.get("/"))
    known = nearest(build).schemas
    routes = facts_only(await admin.get("/schemas/routes"))
    return Profile(build, Schemas({**known.entities, "routes": routes}, known.plugins))
