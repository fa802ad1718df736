"""What sending configs to gateways would come to: findings, diffs and a step for each."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from engine.compat.profile import Profile
from engine.config.diff import Change, diff
from engine.config.finding import Finding, errors, worst_first
from engine.config.model import Config, Entity
from engine.errors import KongtuiError
from engine.sync import decide
from engine.sync.gateway import Gateway
from engine.sync.journal import Journal
from engine.sync.judge import Judge
from engine.sync.plan import Cargo, ChangeSet, Step
from engine.sync.recorder import Recorder
from engine.sync.roster import Roster
from engine.sync.tasks import Memo
from engine.sync.words import cause
from engine.sync.writer import Writer


@dataclass
class Layout:
    steps: dict[str, Step] = field(default_factory=dict)
    sets: list[ChangeSet] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    guards: list[Finding] = field(default_factory=list)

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
    findings: Sequence[Finding] = ()


class Surveyor:
    def __init__(
        self, roster: Roster, journal: Journal, judge: Judge, recorder: Recorder, writer: Writer
    ) -> None:
        self._roster = roster
        self._journal = journal
        self._judge = judge
        self._recorder = recorder
        self._writer = writer

    async def lay_out(self, cargoes: Mapping[Gateway, Cargo], *, validate: bool) -> Layout:
        layout = Layout()
        for config in dict.fromkeys(cargo.config for cargo in cargoes.values()):
            part = {gateway: cargo for gateway, cargo in cargoes.items() if cargo.config is config}
            await self._add(layout, config, part, validate)
        layout.findings = list(worst_first(merged(layout.findings)))
        layout.guards = merged(layout.guards)
        return layout

    async def unless_there(self, step: Step, config: Config) -> Step:
        """A gateway that must be skipped is not missed if it has the config."""
        gateway = self._roster.get(step.name)
        if step.action == "skip" and gateway and gateway.reachable:
            with suppress(KongtuiError):
                if await self._judge.has(gateway, config):
                    return Step(step.name, "unchanged")
        return step

    async def _add(
        self, layout: Layout, config: Config, cargoes: Mapping[Gateway, Cargo], validate: bool
    ) -> None:
        data_planes = [gateway for gateway in self._roster if gateway.listing]
        checked = await self._judge.check(config, [*cargoes, *data_planes])
        layout.findings += checked.findings
        for gateway in cargoes:
            failure = checked.failures.get(gateway.name) or gateway.failure
            why = failure.message if failure else "it has not answered yet"
            layout.steps[gateway.name] = Step(gateway.name, "skip", why)
        of_profiles = await asyncio.gather(
            *(
                self._add_profile(layout, profile, {g: cargoes[g] for g in members}, validate)
                for profile, members in checked.groups.items()
            )
        )
        # One at a time, since two threads merging into one set would lose a gateway.
        for differences in of_profiles:
            for found, names in differences.items():
                await asyncio.to_thread(layout.add_changes, names, found.changes)

    async def _add_profile(
        self, layout: Layout, profile: Profile, cargoes: Mapping[Gateway, Cargo], validate: bool
    ) -> dict[_Difference, list[str]]:
        config = next(iter(cargoes.values())).config
        shared: Memo[_Difference] = Memo(len(cargoes))
        differences: dict[_Difference, list[str]] = {}

        async def add(gateway: Gateway, cargo: Cargo) -> None:
            try:
                layout.steps[gateway.name], found = await self._step(gateway, cargo, shared)
            except KongtuiError as error:
                layout.steps[gateway.name] = Step(gateway.name, "skip", error.message)
            else:
                if found:
                    differences.setdefault(found, []).append(gateway.name)

        await asyncio.gather(*(add(gateway, cargo) for gateway, cargo in cargoes.items()))
        changed: dict[tuple[str, str], Entity] = {}
        for found, names in differences.items():
            gateways = tuple(sorted(names))
            layout.findings += [replace(f, gateways=gateways) for f in found.findings]
            if guard := decide.delete_guard(found.before, config):
                layout.guards.append(replace(guard, gateways=gateways))
            changed |= {(c.type, c.key): c.after for c in found.changes if c.after}
        if validate and changed:
            # A database's plan has its own ids and secrets; the question is about the source's.
            settled = (await self._judge.verdict(config, profile)).rendered.settled
            entities = [e for kind, key in changed if (e := settled.of(kind).get(key))]
            layout.findings += await self._judge.validate(config, profile, list(cargoes), entities)
        return differences

    async def _step(
        self, gateway: Gateway, cargo: Cargo, shared: Memo[_Difference]
    ) -> tuple[Step, _Difference | None]:
        name, config = gateway.name, cargo.config
        torn = gateway.database in self._journal.ledger.half_written
        if not torn and await self._judge.has(gateway, config):
            return Step(name, "unchanged", cargo=cargo, mark=gateway.mark), None
        if gateway.has_database:
            found = await self._database_difference(gateway, config)
            if not (torn or found.changes or errors(found.findings)):
                return Step(name, "unchanged", cargo=cargo, mark=gateway.mark), None
            return Step(name, "write", cargo=cargo, before=found.before), found
        digest = self._recorder.content(gateway)
        if not digest and not gateway.empty:
            return Step(name, "write", "what it runs now is not known", cargo), None
        found = await shared.get(digest, lambda: self._difference(gateway, digest, config))
        return Step(name, "write", "" if digest else "it is empty", cargo), found

    async def _difference(
        self, gateway: Gateway, digest: str | None, config: Config
    ) -> _Difference:
        running = await self._journal.config(digest) if digest else Config()
        before = await self._judge.settled(gateway, running) if digest else running
        after = await self._judge.settled(gateway, config)
        masker = self._judge.masker(running, config)
        return _Difference(before, await asyncio.to_thread(diff, before, after, masker))

    async def _database_difference(self, gateway: Gateway, config: Config) -> _Difference:
        plan = await self._writer.plan_database(gateway, config)
        masker = self._judge.masker(plan.before, config)
        changes = await asyncio.to_thread(diff, plan.before, plan.after, masker)
        findings = await self._judge.masked(plan.findings, config, plan.before)
        return _Difference(plan.before, changes, findings)


def _alike(one: Change, other: Change) -> bool:
    """Changes that read the same, though one is a database's, with ids of its own."""

    def sides(change: Change) -> list[object]:
        both = (change.before, change.after)
        return [change.type, change.key, *(e and e.fields | {"id": None} for e in both)]

    return sides(one) == sides(other)


def merged(findings: Sequence[Finding]) -> list[Finding]:
    """Findings that differ only in their gateways, as one."""
    gateways: dict[Finding, set[str]] = {}
    for finding in findings:
        gateways.setdefault(replace(finding, gateways=()), set()).update(finding.gateways)
    return [replace(finding, gateways=tuple(sorted(names))) for finding, names in gateways.items()]
