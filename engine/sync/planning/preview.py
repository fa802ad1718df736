"""Explaining requests and comparing two sources, with no gateway."""

import asyncio
import time
from collections.abc import Sequence

from engine.compat.check import check, check_profile
from engine.compat.render import settle
from engine.config.diff import diff
from engine.config.finding import errors
from engine.config.model import Config
from engine.config.secrets import Masker
from engine.config.shapes import Shapes
from engine.errors import BadInput
from engine.routing.kong import Kong
from engine.routing.request import Request
from engine.routing.table import RouteTable
from engine.sync.explanation import Explanation
from engine.sync.live.profiles import known_shapes
from engine.sync.plan import ChangeSet, Comparison, Transition
from engine.sync.planning.answers import Group, explain, refusal_of
from engine.sync.planning.impact import UNCHECKED, impact_of
from engine.sync.planning.offline import profile_named
from engine.sync.source import Source
from engine.sync.source.reading import load
from engine.sync.words import cause


class Preview:
    """Its gateways are profiles, named as they were given."""

    def __init__(self, names: Sequence[str], *, show_secrets: bool) -> None:
        self._profiles = {name: profile_named(name) for name in names}
        self._shapes = known_shapes(profile.schemas for profile in self._profiles.values())
        self._show = show_secrets

    async def read(self, source: Source) -> Config:
        async def shapes_for(plugins: frozenset[str]) -> Shapes:
            return self._shapes

        reading = await load(await source.files(), shapes_for, source.workspace)
        if reading.whole is None:
            masker = Masker(self._shapes, filter(None, [reading.config]))
            found = [masker.finding(finding) for finding in errors(reading.findings)]
            raise reading.error or BadInput(f"{source.name}: {cause(found)}", found[0].hint)
        return reading.whole

    async def explain(
        self, requests: Sequence[Request], config: Config, subject: str
    ) -> list[Explanation]:
        groups = await asyncio.to_thread(self._groups, config)
        return await asyncio.to_thread(explain, requests, groups, subject, config)

    def _groups(self, config: Config) -> list[Group]:
        masker, groups = Masker(self._shapes, [config], show=self._show), []
        for name, profile in self._profiles.items():
            found = errors(check_profile(config, profile, time.time()).findings)
            doubts = refusal_of([masker.finding(finding) for finding in found])
            groups.append(Group((name,), RouteTable(config, profile), masker, doubts=doubts))
        return groups

    async def compare(self, base: Source, source: Source) -> Comparison:
        old, new = await self.read(base), await self.read(source)
        masker = Masker(self._shapes, [old, new], show=self._show)
        named = [(profile, [name]) for name, profile in self._profiles.items()]
        report = await asyncio.to_thread(check, new, named, now=time.time())
        sets: dict[str, ChangeSet] = {}
        transitions = []
        for name, profile in self._profiles.items():
            pair = await asyncio.to_thread(settle, old, profile), report.rendered(profile).settled
            changes = await asyncio.to_thread(diff, *pair, masker)
            key = repr([(c.action, c.type, c.key, c.fields) for c in changes])
            names = (*sets[key].gateways, name) if key in sets else (name,)
            sets |= {key: ChangeSet(names, changes)} if changes else {}
            transitions.append((Transition.between(Kong.of(profile), *pair, masker), name))
        hiding = Masker(self._shapes, [old, new]) if self._show else masker
        obstacles = tuple(map(hiding.finding, errors(source.excusing(report.findings))))
        impact = UNCHECKED if obstacles else await impact_of(transitions)
        title = f"{base.name} -> {source.name}"
        return Comparison(title, tuple(sets.values()), obstacles=obstacles, impact=impact)
