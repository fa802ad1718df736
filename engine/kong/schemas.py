"""Reading profiles from gateways: each schema once for a build, and only when it is needed."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import quote

from engine.compat.enterprise import PARTIAL_TYPES
from engine.compat.profile import Build, Profile, facts_only
from engine.compat.shipped import RELEASES, nearest, shipped
from engine.config.model import canonical_json
from engine.config.schema import RawSchema, Schemas
from engine.kong.admin import Admin
from engine.kong.forms import SchemaForm
from engine.kong.replies import not_kong
from engine.kong.status import Node

Found = dict[str, RawSchema | None]
"""Path -> schema, or None if the gateway has no such thing."""

_STALLED_AFTER = 1.0


class ProfileReader:
    def __init__(self) -> None:
        self._of_build: dict[Build, Found] = {}
        self._turns: dict[Build, asyncio.Lock] = {}
        self._profiles: dict[object, Profile] = {}
        self.custom: dict[str, RawSchema] = {}
        """A schema for each plugin met so far that is not in the shipped profiles."""

    async def read(
        self, admin: Admin, node: Node, own: Found, types: Iterable[str], plugins: Iterable[str]
    ) -> Profile:
        """`own` keeps this gateway's custom plugins, which may differ from its peers'."""
        build, known = node.build, shipped(RELEASES[-1]).schemas.plugins
        shared = self._of_build.setdefault(build, {})
        names = sorted({name for name, _ in build.plugins}.intersection(plugins))
        custom = [name for name in names if name not in known and name not in node.bundled]
        entities = sorted({"services", "plugins", *types})
        common = [*map(_path, entities), *(_plugin_path(n) for n in names if n not in custom)]
        variants = {"vaults": node.vaults, "partials": PARTIAL_TYPES if build.enterprise else ()}
        common += [_path(name, kind) for name in entities for kind in variants.get(name, ())]
        if not shared.keys() >= set(common):
            await self._read_in_turn(admin, build, common)
        if shared[_path("services")] is None:
            return self._profiles.setdefault(build, nearest(build))
        await _read(admin, own, map(_plugin_path, custom))

        found = shared | own
        schemas = Schemas(
            {
                name: _with_variants(schema, name, variants.get(name, ()), found)
                for name in entities
                if (schema := found[_path(name)])
            },
            {name: schema for name in names if (schema := found[_plugin_path(name)])},
        )
        self.custom |= {n: schema for n, schema in schemas.plugins.items() if n not in known}
        differences = canonical_json([schemas.plugins.get(name) for name in custom])
        key = (build, node.vaults, *entities, None, *names, differences)
        return self._profiles.setdefault(key, Profile(build, schemas))

    async def _read_in_turn(self, admin: Admin, build: Build, paths: list[str]) -> None:
        """Only one gateway of each build is asked, unless it makes no progress."""
        turn, found, mine = (
            self._turns.setdefault(build, asyncio.Lock()),
            self._of_build[build],
            False,
        )
        count = -1
        while not mine and count < len(found):
            count = len(found)
            with suppress(TimeoutError):
                async with asyncio.timeout(_STALLED_AFTER):
                    mine = await turn.acquire()
        try:
            await _read(admin, found, paths)
        finally:
            if mine:
                turn.release()


async def _read(admin: Admin, found: Found, paths: Iterable[str]) -> None:
    for path in paths:
        if path in found:
            continue
        reply = await admin.request("GET", path)
        if reply.status in (403, 404, 405):
            found[path] = None
        elif reply.status == 200:
            found[path] = _facts(reply.json(SchemaForm))
        else:
            raise reply.failure()


def _with_variants(schema: RawSchema, name: str, kinds: Iterable[str], found: Found) -> RawSchema:
    """Each kind of vault and of partial has its own fields and defaults."""
    own = {kind: variant for kind in kinds if (variant := found[_path(name, kind)])}
    key = "type" if name == "partials" else "name"
    return {**schema, "subschema_key": key, "subschema_definitions": own} if own else schema


def _facts(schema: RawSchema) -> RawSchema:
    try:
        return facts_only(schema)
    except (TypeError, AttributeError, KeyError):  # In a rule that only `facts_only` reads.
        raise not_kong() from None


def _path(*names: str) -> str:
    return "/".join(["/schemas", *(quote(name, safe="") for name in names)])


def _plugin_path(name: str) -> str:
    return _path("plugins", name)
