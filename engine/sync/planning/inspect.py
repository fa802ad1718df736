"""Looking at configs: comparing, browsing and exporting those of revisions and gateways."""

import asyncio
from dataclasses import replace
from functools import cache

from engine.compat.profile import Profile
from engine.compat.render import settle
from engine.compat.shipped import RELEASES, nearest, shipped
from engine.config.diff import diff
from engine.config.finding import errors
from engine.config.kinds import KINDS
from engine.config.model import Config
from engine.config.owners import Others, is_owned, owner_of
from engine.config.secrets import Masker
from engine.errors import BadInput
from engine.history.journal import Journal
from engine.history.ledger import Revision
from engine.kong.targets import read_target_health
from engine.routing.effects import Impact
from engine.routing.kong import Kong
from engine.sync.live.members import Members
from engine.sync.live.poller import Gateway
from engine.sync.live.profiles import Profiles
from engine.sync.live.recorder import Recorder
from engine.sync.live.secrets import Secrets
from engine.sync.plan import Browsing, ChangeSet, Comparison, Desired, Transition
from engine.sync.planning.changelog import Changelog
from engine.sync.planning.exports import Exporter
from engine.sync.planning.impact import UNCHECKED, impact_of, impact_of_steps
from engine.sync.planning.overrides import Overlay
from engine.sync.planning.sides import Side, Sides, asked
from engine.sync.planning.steps import StepPlanner
from engine.sync.source.latest import LatestSource
from engine.sync.source.reading import Reading

_HISTORY_DEPTH = 30


class Inspector:
    """A reference is a revision's number, a gateway's name, `source` or `peers`."""

    def __init__(
        self,
        members: Members,
        journal: Journal,
        profiles: Profiles,
        secrets: Secrets,
        recorder: Recorder,
        steps: StepPlanner,
        source: LatestSource | None,
    ) -> None:
        self._members = members
        self._journal = journal
        self._profiles = profiles
        self._secrets = secrets
        self._recorder = recorder
        self._steps = steps
        self._source = source
        self.sides = Sides(members, journal, recorder, source)
        self.exporter = Exporter(members, self.sides, profiles, secrets)
        self.changelog = Changelog(journal, secrets, recorder)

    async def compare(self, before: str, after: str) -> Comparison:
        """`before` may also be `fleet`: what runs now, in groups of like gateways."""
        new = await self.sides.of(after)
        if before == "fleet" and not new.is_record:
            if after == "source":  # As a push would send it.
                overlay = Overlay(self._journal, self._secrets)
                if overlaid := (await overlay.over_source(Reading(new.config)))[1]:
                    new = replace(new, config=overlaid.config)
            return await self._with_fleet(new)
        return await self.between(
            await self.sides.of("peers" if before == "fleet" else before), new
        )

    async def _with_fleet(self, new: Side) -> Comparison:
        desired = Desired(self._journal.draft(None, ""), new.config)
        gateways = [gateway for gateway in self._members if gateway.writable]
        await self._recorder.record_all(gateways)
        layout = await self._steps.lay_out(dict.fromkeys(gateways, desired), validate=False)
        obstacles = tuple(errors(layout.findings))
        return Comparison(
            f"What runs now -> {new.title}",
            tuple(layout.sets),
            layout.unknown(),
            obstacles,
            tuple(layout.others.values()),
            UNCHECKED if obstacles else await impact_of_steps(layout.steps.values()),
        )

    async def between(self, old: Side, new: Side, *, ids: bool = True) -> Comparison:
        """Two databases are compared whole. Against a config, only our part of one is."""
        gateways = [side.gateway for side in (old, new) if side.gateway]
        judging = next((gateway for gateway in gateways if gateway.writable), None)
        shared = [side for side in (old, new) if side.whole is not None]
        wholes = [await asyncio.to_thread(side.as_database) for side in (old, new) if shared]
        configs = [config for config in wholes if config is not None]
        whole = len(configs) == 2
        one, other = [
            await self._settled(config, judging)
            for config in (configs if whole else (old.config, new.config))
        ]
        ids = ids and not shared and not any(gateway.has_database for gateway in gateways)
        masker = self._secrets.masker(old.everything, new.everything)
        changes = await asyncio.to_thread(diff, one, other, masker, ids=ids)
        owners = {
            (change.type, change.key): masker.text(owner_of(entity, new.config.owner))
            for change in changes
            if whole and (entity := change.after or change.before)
        }
        names = tuple(gateway.name for gateway in gateways)
        others = [
            await asyncio.to_thread(Others, side.everything, side.config.owner, masker)
            for side in shared
            if not whole
        ]
        sets = (ChangeSet(names, changes, owners),) if changes else ()
        comparison = Comparison(
            f"{old.title} -> {new.title}", sets, (), (), tuple(filter(None, others))
        )
        if not changes:
            return comparison
        beside = shared[0] if shared and not whole else None
        return replace(comparison, impact=await self._impact(one, other, beside, gateways, masker))

    async def _impact(
        self, old: Config, new: Config, database: Side | None, of: list[Gateway], masker: Masker
    ) -> Impact:
        """On the builds of the gateways, or else of the fleet, or else on the newest one."""
        nodes = {g.name: g.node for g in of or self._members if g.node}
        kongs = {name: Kong.of(nearest(node.build)) for name, node in nodes.items()}

        @cache
        def configs() -> tuple[Config, Config]:
            if not database:
                return old, new
            theirs = [e for e in database.everything if not is_owned(e, database.config.owner)]
            return old.with_entities([*theirs, *old]), new.with_entities([*theirs, *new])

        kongs = kongs or {"": Kong.of(shipped(RELEASES[-1]))}
        return await impact_of((Transition(0, k, configs, masker), n) for n, k in kongs.items())

    async def browse(self, reference: str) -> Browsing:
        side = await self.sides.of(reference)
        config, owner = side.everything, side.config.owner if side.whole is not None else None
        return Browsing(side.title, config, self._secrets.masker(config), owner)

    async def entity_history(self, entity_type: str, key: str) -> list[tuple[Revision, str]]:
        """The recent revisions that changed an entity on the fleet, newest first."""
        journal, newest = self._journal, shipped(RELEASES[-1])
        ran = [r for r in journal.ledger.revisions if r.digest and r.outcome != "rejected"]
        found, last = [], None
        for revision in ran[-_HISTORY_DEPTH:]:
            entity = (await journal.config_of(revision)).of(entity_type).get(key)
            now = entity and settle(Config([entity]), newest).of(entity_type)[key].fields | {
                "id": None
            }
            if now != last:
                found.append(
                    (revision, "update" if now and last else "create" if now else "delete")
                )
            last = now
        return found[::-1]

    async def target_health(self, gateway: str, upstream: str) -> dict[str, str]:
        admin = asked(self._members.named(gateway)).admin
        return await read_target_health(admin, upstream)

    async def profile(self, name: str | None) -> Profile:
        """All that a gateway accepts. With no name, the fleet must have only one build."""
        members = self._members
        builds = {g.node.build: g for g in members if g.node and g.reachable}
        if name is None and len(builds) != 1:
            choices = ", ".join(f"{g.name} ({build.label})" for build, g in builds.items())
            raise BadInput("Say which gateway's profile to save.", f"Choose from: {choices}.")
        gateway = asked(members.named(name) if name else next(iter(builds.values())))
        assert gateway.node
        plugins = [plugin for plugin, _ in gateway.node.build.plugins]
        reading = await self._source.current() if self._source else None
        more = reading.config.tables if reading and reading.config else ()
        return await self._profiles.read(gateway, [*KINDS, *more], plugins)

    async def _settled(self, config: Config, gateway: Gateway | None) -> Config:
        """Without defaults: a gateway's own, or else those of the newest known release."""
        if gateway:
            return await self._profiles.settled(gateway, config)
        return await asyncio.to_thread(settle, config, shipped(RELEASES[-1]))
