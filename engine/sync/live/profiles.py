"""What each gateway accepts, and a config in its spelling. Slow answers are kept."""

import asyncio
import time
from collections.abc import Iterable
from typing import TypeVar

from engine.compat.check import Verdict, check_profile
from engine.compat.profile import Profile
from engine.compat.render import Rendered
from engine.compat.shipped import RELEASES, shipped
from engine.config.finding import errors
from engine.config.model import Config
from engine.config.schema import Schemas
from engine.config.shapes import Shapes
from engine.kong.schemas import ProfileReader
from engine.sync.live.poller import Gateway
from engine.tasks import Memo

K = TypeVar("K")
V = TypeVar("V")
_DAY = 86400
_REMEMBERED = 64


def known_shapes(more: Iterable[Schemas] = ()) -> Shapes:
    return Shapes([*(shipped(release).schemas for release in reversed(RELEASES)), *more])


class Profiles:
    def __init__(self) -> None:
        self._reader = ProfileReader()
        self._verdicts: Memo[Memo[Verdict]] = Memo(4)
        self._peers: dict[str, set[Profile]] = {}
        self._shapes = (-1, known_shapes())

    def is_custom(self, plugin: object) -> bool:
        return str(plugin) in self._reader.custom

    @property
    def shapes(self) -> Shapes:
        custom = self._reader.custom
        if self._shapes[0] != len(custom):
            base = shipped(RELEASES[-1]).schemas.entities
            self._shapes = (len(custom), known_shapes([Schemas(base, dict(custom))]))
        return self._shapes[1]

    async def read(self, gateway: Gateway, types: Iterable[str], plugins: Iterable[str]) -> Profile:
        assert gateway.node
        admin, node = gateway.admin, gateway.node
        return await self._reader.read(admin, node, gateway.own_schemas, types, plugins)

    async def of(self, gateway: Gateway, config: Config) -> Profile:
        profiles = gateway.profiles
        if config.digest not in profiles:
            profile = await self.read(gateway, config.tables, config.plugin_names)
            if len(profiles) > 20:
                profiles.clear()
            profiles[config.digest] = profile
            recent(self._peers, config.digest, set()).add(profile)
        return profiles[config.digest]

    async def verdict(self, config: Config, profile: Profile) -> Verdict:
        verdict = await self._verdict(config, profile)
        # A field that no shipped profile has may be at its default on a newer or custom peer.
        peers = self._peers.get(config.digest, set()) - {profile}
        if errors(verdict.findings) and any(map(_tells_more, peers)):
            return await self._verdict(config, profile.among(peers))
        return verdict

    async def _verdict(self, config: Config, profile: Profile) -> Verdict:
        async def new() -> Memo[Verdict]:
            return Memo(32)

        def check() -> Verdict:
            verdict = check_profile(config, profile, now)
            if profile.build.dbless:
                _ = verdict.rendered.hash  # Encoded here, off the loop.
            return verdict

        now = time.time()
        # By identity, since equal configs from two files point at different lines.
        of_config = await self._verdicts.get((config, now // _DAY), new)
        return await of_config.get(profile.key, lambda: asyncio.to_thread(check))

    async def rendered(self, gateway: Gateway, config: Config) -> Rendered:
        return (await self.verdict(config, await self.of(gateway, config))).rendered

    async def settled(self, gateway: Gateway, config: Config) -> Config:
        return (await self.rendered(gateway, config)).settled


def recent(cache: dict[K, V], key: K, new: V) -> V:
    """`setdefault`, forgetting the oldest."""
    if key not in cache and len(cache) >= _REMEMBERED:
        del cache[next(iter(cache))]
    return cache.setdefault(key, new)


def _tells_more(profile: Profile) -> bool:
    newest = shipped(RELEASES[-1])
    custom = profile.schemas.plugins.keys() - newest.schemas.plugins.keys()
    later = profile.build.release > newest.build.release
    return bool(custom) or later or profile.build.edition != "community"
