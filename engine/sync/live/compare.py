"""Whether a gateway runs a config, under any hash."""

import asyncio
import time
from collections.abc import Collection

from engine.config.diff import same
from engine.config.model import Config
from engine.history.journal import Journal
from engine.kong.database.plan import holds
from engine.kong.database.read import Converted, Live
from engine.sync.live.poller import Gateway
from engine.sync.live.profiles import Profiles
from engine.tasks import Memo

_PASSWORD_SOURCES = 5


class Comparer:
    def __init__(self, profiles: Profiles, journal: Journal) -> None:
        self._profiles = profiles
        self._journal = journal
        self._equal: Memo[bool] = Memo(500)

    async def has(self, gateway: Gateway, config: Config) -> bool:
        """Whether the gateway, as last read, runs this config or one that means the same."""
        config_key, owned = gateway.config_key, gateway.owned
        running = self._journal.ledger.hashes.get(config_key or "")
        if running == config.digest:
            return True
        if config_key is None or (gateway.empty and len(config)):
            return False
        profile, rendered = (
            await self._profiles.of(gateway, config),
            await self._profiles.rendered(gateway, config),
        )
        if owned:

            async def compare() -> bool:
                known = await self.passwords(config)
                live, now = (
                    Live(owned.tables, earlier=Converted(owned.tables, owned.config)),
                    time.time(),
                )
                return await asyncio.to_thread(
                    holds, rendered, live, profile, self._profiles.shapes, now, known
                )

            key = (config_key, config.digest, profile.key)
            return owned.config.owner == config.owner and await self._equal.get(key, compare)
        if config_key == gateway.config_key_for(rendered.hash):
            return True
        return running is not None and await self.alike(gateway, running, config)

    async def live(self, gateway: Gateway, types: Collection[str]) -> Live:
        """What its database holds now."""
        read, owned = await gateway.rows.recent(self._journal.ledger, types), gateway.owned
        earlier = Converted(owned.tables, owned.config) if owned else None
        return Live(read.tables, gateway.admin.workspace, earlier)

    async def passwords(self, *configs: Config) -> list[Config]:
        """Earlier sources, which may have the plain text of a password that is now a hash."""
        if not any(entity.hashed for config in configs for entity in config):
            return []
        pushed = [r.digest for r in reversed(self._journal.ledger.revisions) if r.pushed]
        digests = [digest for digest in dict.fromkeys(pushed) if digest][:_PASSWORD_SOURCES]
        return [await self._journal.config(digest) for digest in digests]

    async def alike(self, gateway: Gateway, digest: str, config: Config) -> bool:
        """Whether a stored config and this one mean the same to the gateway."""

        async def compare() -> bool:
            one = await self._profiles.settled(gateway, await self._journal.config(digest))
            other = await self._profiles.settled(gateway, config)
            return await asyncio.to_thread(same, one, other, ids=not gateway.has_database)

        profile = await self._profiles.of(gateway, config)
        return await self._equal.get((digest, config.digest, profile.key), compare)
