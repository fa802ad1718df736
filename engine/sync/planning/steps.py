"""What sending configs to gateways would come to: findings, diffs and a step for each."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from engine.compat.profile import Profile
from engine.config.diff import Change, diff
from engine.config.finding import Finding, errors, merged, worst_first
from engine.config.model import Config, Entity
from engine.config.owners import Others, with_tags
from engine.errors import KongtuiError
from engine.history.journal import Journal
from engine.routing.kong import Kong
from engine.sync.decide.guards import delete_guard
from engine.sync.live.checker import Checker
from engine.sync.live.compare import Comparer
from engine.sync.live.members import Members
from engine.sync.live.poller import Gateway
from engine.sync.live.profiles import Profiles
from engine.sync.live.secrets import Secrets
from engine.sync.plan import ChangeSet, Desired, Step, Transition
from engine.sync.planning.database import DatabasePlanner
from engine.sync.words import cause
from engine.tasks import Memo


@dataclass
class Layout:
    steps: dict[str, Step] = field(default_factory=dict)
    sets: list[ChangeSet] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    guards: list[Finding] = field(default_factory=list)
    others: dict[str, Others] = field(default_factory=dict)
    """By the digest of the whole database, since nodes may share one."""

    def add_changes(self, names: Sequence[str], changes: Sequence[Change]) -> None:
        for index, other in enumerate(self.sets):
            if len(other.changes) == len(changes) and all(map(_alike, other.changes, changes)):
                self.sets[index] = ChangeSet(tuple(sorted([*other.gateways, *names])), changes)
                return
        if changes:
            self.sets.append(ChangeSet(tuple(sorted(names)), changes))

    def unknown(self) -> tuple[str, ...]:
        """Gateways that differ, or may, with no diff to show for it."""
        shown = {name for changes in self.sets for name in changes.gateways}
        return tuple(n for n, s in self.steps.items() if s.action != "unchanged" and n not in shown)

    def skip_refusers(self) -> None:
        """In an emergency, a gateway that cannot take the config must not hold up the rest."""
        refusals = errors(self.findings)
        skipped = set()
        for name, step in self.steps.items():
            own = [finding for finding in refusals if name in finding.gateways]
            if own and step.action == "write":
                self.steps[name] = Step(name, "skip", f"it cannot take it: {cause(own)}")
                skipped.add(name)
        self.findings = [
            replace(f, severity="warning") if f.severity == "error" else f for f in self.findings
        ]
        sets = [(tuple(n for n in s.gateways if n not in skipped), s.changes) for s in self.sets]
        self.sets = [ChangeSet(names, changes) for names, changes in sets if names]


@dataclass(frozen=True, eq=False)
class _Difference:
    before: Config
    changes: Sequence[Change]
    transition: Transition
    findings: Sequence[Finding] = ()
    writes: bool = True


class StepPlanner:
    def __init__(
        self,
        members: Members,
        journal: Journal,
        profiles: Profiles,
        checker: Checker,
        comparer: Comparer,
        secrets: Secrets,
        databases: DatabasePlanner,
    ) -> None:
        self._members = members
        self._journal = journal
        self._profiles = profiles
        self._checker = checker
        self._comparer = comparer
        self._secrets = secrets
        self._databases = databases

    async def lay_out(self, configs: Mapping[Gateway, Desired], *, validate: bool) -> Layout:
        layout = Layout()
        for config in dict.fromkeys(desired.config for desired in configs.values()):
            part = {
                gateway: desired for gateway, desired in configs.items() if desired.config is config
            }
            await self._add(layout, config, part, validate)
        layout.findings = list(worst_first(merged(layout.findings)))
        layout.guards = merged(layout.guards)
        return layout

    async def unless_there(self, step: Step, config: Config) -> Step:
        """A gateway that must be skipped is not missed if it has the config."""
        gateway = self._members.get(step.name)
        if step.action == "skip" and gateway and gateway.reachable:
            with suppress(KongtuiError):
                if await self._comparer.has(gateway, config):
                    return Step(step.name, "unchanged")
        return step

    async def _add(
        self, layout: Layout, config: Config, configs: Mapping[Gateway, Desired], validate: bool
    ) -> None:
        data_planes = [gateway for gateway in self._members if gateway.listing]
        checked = await self._checker.check(config, [*configs, *data_planes])
        layout.findings += checked.findings
        for gateway in configs:
            failure = checked.failures.get(gateway.name) or gateway.failure
            why = failure.message if failure else "it has not answered yet"
            layout.steps[gateway.name] = Step(gateway.name, "skip", why)
        of_profiles = await asyncio.gather(
            *(
                self._add_profile(layout, profile, {g: configs[g] for g in members}, validate)
                for profile, members in checked.groups.items()
            )
        )
        # One at a time, since two threads merging into one set would lose a gateway.
        for differences in of_profiles:
            for found, names in differences.items():
                await asyncio.to_thread(layout.add_changes, names, found.changes)

    async def _add_profile(
        self, layout: Layout, profile: Profile, configs: Mapping[Gateway, Desired], validate: bool
    ) -> dict[_Difference, list[str]]:
        config = next(iter(configs.values())).config
        shared: Memo[_Difference] = Memo(len(configs))
        differences: dict[_Difference, list[str]] = {}

        async def add(gateway: Gateway, desired: Desired) -> None:
            try:
                layout.steps[gateway.name], found = await self._step(gateway, desired, shared)
                await self._add_others(layout, gateway, config, found)
            except KongtuiError as error:
                layout.steps[gateway.name] = Step(gateway.name, "skip", error.message)
            else:
                if found:
                    differences.setdefault(found, []).append(gateway.name)

        await asyncio.gather(*(add(gateway, desired) for gateway, desired in configs.items()))
        changed: dict[tuple[str, str], Entity] = {}
        for found, names in differences.items():
            gateways = tuple(sorted(names))
            layout.findings += [replace(f, gateways=gateways) for f in found.findings]
            if guard := delete_guard(found.before, config):
                layout.guards.append(replace(guard, gateways=gateways))
            changed |= {(c.type, c.key): c.after for c in found.changes if c.after}
        if validate and changed:
            # A database's plan has its own ids and secrets; the question is about the source's.
            settled = (await self._profiles.verdict(config, profile)).rendered.settled
            entities = [e for kind, key in changed if (e := settled.of(kind).get(key))]
            layout.findings += await self._checker.validate(
                config, profile, list(configs), entities
            )
        return differences

    async def _add_others(
        self, layout: Layout, gateway: Gateway, config: Config, found: _Difference | None
    ) -> None:
        owned = gateway.owned
        if not owned or (owned.whole is None and owned.config.owner == config.owner):
            return
        whole = owned.whole or await asyncio.to_thread(with_tags, owned.config)
        adopted = {(entity.type, entity.id) for entity in found.before} if found else set()
        masker = self._secrets.masker(whole, config)
        if others := await asyncio.to_thread(Others, whole, config.owner, masker, adopted):
            layout.others[whole.digest] = others

    async def _step(
        self, gateway: Gateway, desired: Desired, shared: Memo[_Difference]
    ) -> tuple[Step, _Difference | None]:
        name, config = gateway.name, desired.config
        half_written = gateway.database in self._journal.ledger.half_written
        if gateway.has_database:  # To compare costs as much as its plan, which tells the same.
            there = gateway.content(self._journal.ledger) == config.digest
        else:
            there = await self._comparer.has(gateway, config)
        if there and not half_written:
            return Step(name, "unchanged", desired=desired, config_key=gateway.config_key), None
        if gateway.has_database:
            found = await self._database_difference(gateway, config)
            if not (half_written or found.writes or errors(found.findings)):
                return Step(name, "unchanged", desired=desired, config_key=gateway.config_key), None
            step = Step(name, "write", desired=desired, before=found.before)
            return replace(step, transition=found.transition), found
        digest = gateway.content(self._journal.ledger)
        if not digest and not gateway.empty:
            return Step(name, "write", "what it runs now is not known", desired), None
        found = await shared.get(digest, lambda: self._difference(gateway, digest, config))
        note = "" if digest else "it is empty"
        return Step(name, "write", note, desired, transition=found.transition), found

    async def _difference(
        self, gateway: Gateway, digest: str | None, config: Config
    ) -> _Difference:
        running = await self._journal.config(digest) if digest else Config()
        before = await self._profiles.settled(gateway, running) if digest else running
        after = await self._profiles.settled(gateway, config)
        masker = self._secrets.masker(running, config)
        changes = await asyncio.to_thread(diff, before, after, masker)
        kong = Kong.of(await self._profiles.of(gateway, config))
        return _Difference(before, changes, Transition.between(kong, before, after, masker))

    async def _database_difference(self, gateway: Gateway, config: Config) -> _Difference:
        plan = await self._databases.plan(gateway, config)
        masker = self._secrets.masker(plan.before, config)
        changes = await asyncio.to_thread(plan.changes, masker)
        findings = await self._secrets.masked(plan.findings, config, plan.before)
        others = [gateway.owned.whole] if gateway.owned and gateway.owned.whole else []
        transition = Transition(
            (gateway.database, config),
            Kong.of(await self._profiles.of(gateway, config)),
            lambda: (plan.whole_before, plan.whole_after),
            self._secrets.masker(plan.before, config, *others) if others else masker,
        )
        return _Difference(plan.before, changes, transition, findings, bool(plan.writes))


def _alike(one: Change, other: Change) -> bool:
    """Changes that read the same, though one is a database's, with ids of its own."""

    def sides(change: Change) -> list[object]:
        both = (change.before, change.after)
        return [change.type, change.key, *(e and e.fields | {"id": None} for e in both)]

    return sides(one) == sides(other)
