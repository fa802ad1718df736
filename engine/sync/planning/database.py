"""The entity writes that would bring a database to a config."""

import asyncio
import time

from engine.config.model import Config
from engine.kong.database.plan import SyncPlan, plan_sync
from engine.sync.live.compare import Comparer
from engine.sync.live.poller import Gateway
from engine.sync.live.profiles import Profiles

_PLAN_LIFE = 5.0
"""Short, since a plan holds the seconds that a key has left."""


class DatabasePlanner:
    def __init__(self, profiles: Profiles, comparer: Comparer, *, adopt: bool) -> None:
        self._profiles = profiles
        self._comparer = comparer
        self._adopt = adopt
        self._last_plan: tuple[object, SyncPlan] | None = None

    async def take(self, gateway: Gateway, config: Config) -> SyncPlan:
        """A plan that is about to be carried out, and so is not given out again."""
        plan, self._last_plan = await self.plan(gateway, config), None
        return plan

    async def plan(self, gateway: Gateway, config: Config) -> SyncPlan:
        ours = gateway.owned.config if gateway.owned else Config()
        # The plan deletes what the config no longer has, so it needs those types and schemas too.
        types, plugins = {*config.tables, *ours.tables}, config.plugin_names | ours.plugin_names
        live = await self._comparer.live(gateway, sorted(types))
        profile = await self._profiles.read(gateway, types, plugins)
        facts = await self._profiles.rendered(gateway, config), live, profile, self._profiles.shapes
        passwords, now = await self._comparer.passwords(config, ours), time.time()
        # With --yes or auto-sync, the plan that was checked is still good when it is carried out.
        if last := self._last_plan:
            given, plan = last
            if now - plan.layout.read_at < _PLAN_LIFE and given == (facts, passwords):
                return plan
        plan = await asyncio.to_thread(
            plan_sync, *facts, adopt=self._adopt, now=now, passwords=passwords
        )
        self._last_plan = (facts, passwords), plan
        return plan
