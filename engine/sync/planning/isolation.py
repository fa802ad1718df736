"""Plans the push of a source with errors: what they touch is held back, and the rest is sent."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from engine.compat.isolate import CannotIsolate, Isolation, Names
from engine.compat.isolation_proof import prove
from engine.config.dependencies import Ref
from engine.config.file_index import FileIndex, at_risk, index_of, sets_defaults
from engine.config.finding import Finding, errors
from engine.config.load import SourceFile
from engine.config.model import Config, Entity
from engine.errors import StoreError
from engine.history.journal import Journal
from engine.history.ledger import Held
from engine.routing.kong import Kong
from engine.sync.live.members import Members
from engine.sync.live.profiles import Profiles
from engine.sync.live.secrets import Secrets
from engine.sync.plan import Plan
from engine.sync.source.reading import Reading
from engine.sync.views import RolloutView

Reload = Callable[[Sequence[SourceFile]], Awaitable[Reading]]
PlanOf = Callable[[Reading], Awaitable[Plan]]

MOST_RETRIES = 3
"""How often one version of a source is sent again after a gateway refused a part of it."""
_CHECKS = 10


class Isolator:
    def __init__(
        self,
        members: Members,
        journal: Journal,
        profiles: Profiles,
        secrets: Secrets,
        reload: Reload,
    ) -> None:
        self._members = members
        self._journal = journal
        self._profiles = profiles
        self._secrets = secrets
        self._reload = reload
        self._refused: dict[Finding, list[Entity]] = {}
        """What a gateway said, and of which entities. It holds until the source changes them."""
        self._reading: Reading | None = None
        self._retries = 0

    async def note_refusal(self, plan: Plan, outcome: RolloutView) -> bool:
        """Whether to try again, without the entities that a gateway refused."""
        refusers = {
            delivery.name for delivery in outcome.deliveries if delivery.state == "rejected"
        }
        said = [f for f in errors(outcome.findings) if refusers.intersection(f.gateways)]
        if not said or plan.held is None or plan.config is None:
            return False
        named = await asyncio.to_thread(
            Names, [plan.config], self._secrets.masker(plan.config).text
        )
        new = {error: entities for error in said if (entities := named.by(error))}
        self._refused |= new
        self._retries += 1
        return bool(new) and self._retries <= MOST_RETRIES

    def _refusals(self, source: Config | None) -> list[Finding]:
        def is_there(entity: Entity) -> bool:
            return source is not None and source.of(entity.type).get(entity.key) == entity

        return [error for error, named in self._refused.items() if all(map(is_there, named))]

    async def plan(self, reading: Reading, plan_of: PlanOf, *, isolate: bool) -> Plan:
        """The plan of the whole source, if that has no error or nothing can be held safely."""
        if reading is not self._reading:
            self._reading, self._retries = reading, 0
        whole = await plan_of(reading)
        faults = [*_blocking(whole), *self._refusals(reading.config)]
        if faults and isolate and not reading.missing:
            try:
                return await self._isolated(reading, faults, plan_of)
            except CannotIsolate as reason:
                message = self._secrets.masker(reading.config or Config()).text(str(reason))
                found = Finding("error", "not-isolated", f"Nothing can be held back: {message}")
                whole = replace(whole, findings=(*whole.findings, found))
        files = None
        if whole.config is not None and len(reading.files) > 1:
            files = await asyncio.to_thread(_stored_index, whole.config, reading.files, {})
        return replace(whole, held=(), files=files, may_isolate=bool(faults) and not isolate)

    async def _isolated(self, reading: Reading, faults: list[Finding], plan_of: PlanOf) -> Plan:
        readable, unreadable = await self._without_unreadable(reading)
        assert readable.config is not None
        last, index = await self._last_valid([file.name for file in reading.files])
        isolation = Isolation(readable.config, last, index)
        hide = self._secrets.masker(readable.config, last).text
        if unreadable:
            await asyncio.to_thread(_hold_files, isolation, reading.files, unreadable, index)
            faults = [*errors(readable.findings), *self._refusals(readable.config)]
        await asyncio.to_thread(isolation.hold_errors, faults, hide)
        warnings = tuple(f for f in readable.findings if f.severity != "error")
        for _ in range(_CHECKS):
            await asyncio.to_thread(prove, isolation, await self._kongs(isolation.config))
            config = isolation.config
            await asyncio.to_thread(getattr, config, "digest")
            plan = await plan_of(Reading(config, warnings, commit=reading.commit))
            if not (more := _blocking(plan)):
                break
            if not await asyncio.to_thread(isolation.hold_errors, more, hide):
                raise CannotIsolate(f"what would be kept has an error too: {more[0].message}")
        else:
            raise CannotIsolate(f"there are still errors after {_CHECKS} checks")
        if not len(last) and any(c.action != "create" for own in plan.sets for c in own.changes):
            raise CannotIsolate("the gateways have a config, and no revision is known to be valid")
        kept: dict[Ref, str | None] = {ref: isolation.file_of(ref) for ref in isolation.reasons}
        files = await asyncio.to_thread(_stored_index, config, reading.files, kept)
        held = self._held(isolation, unreadable, index)
        return replace(plan, held=held, files=files)

    async def _without_unreadable(self, reading: Reading) -> tuple[Reading, dict[str, str]]:
        """The files with an error that is about no entity are left out, each with that error."""
        unreadable: dict[str, str] = {}
        files = reading.files
        while vague := [f for f in errors(reading.findings) if not f.entity]:
            for error in reversed(vague):
                unreadable[error.file or ""] = f"{error.place}: {error.message}"
            rest = [file for file in files if file.name not in unreadable]
            if not rest or not all(error.file for error in vague) or len(rest) == len(files):
                raise CannotIsolate("no other file of the source can be read")
            files, reading = tuple(rest), await self._reload(rest)
        return reading, unreadable

    async def _last_valid(self, names: Sequence[str]) -> tuple[Config, FileIndex]:
        """Without its overrides, which are laid over the result again."""
        journal = self._journal
        revision = journal.ledger.get(journal.ledger.last_valid)
        if not revision or not revision.source_digest:
            return Config(), FileIndex()
        stored = Config()
        # An edit has the same source as the push before it.
        same = (r for r in journal.ledger.revisions if r.source_digest == revision.source_digest)
        if indexes := [r.files for r in same if r.files]:
            with suppress(StoreError):  # With no index, more is held.
                stored = await journal.config(indexes[-1])
        index = await asyncio.to_thread(lambda: FileIndex.from_config(stored).renamed(names))
        return await journal.config(revision.source_digest), index

    async def _kongs(self, config: Config) -> set[Kong]:
        builds = {g.node.build: g for g in self._members if g.node and g.reachable and g.writable}
        if not builds:
            raise CannotIsolate("no gateway answers")
        return {Kong.of(await self._profiles.of(gateway, config)) for gateway in builds.values()}

    def _held(
        self, isolation: Isolation, unreadable: dict[str, str], index: FileIndex
    ) -> tuple[Held, ...]:
        """Masked always, as it is stored."""
        hide = self._secrets.masker(isolation.source.config, isolation.last.config, show=False).text
        known, now = set(index.files.values()), time.time()
        since = {(held.type, held.name): held.since for held in self._journal.ledger.held}
        rows = [("file", name, name in known, why) for name, why in unreadable.items()]
        rows += [(e.type, hide(e.name), e.in_last_valid, e.because) for e in isolation.held()]
        return tuple(
            Held(
                type=kind,
                name=name,
                kept="last-valid" if was_there else "absent",
                because=hide(because),
                since=since.get((kind, name), now),
            )
            for kind, name, was_there, because in rows
        )


def _blocking(plan: Plan) -> list[Finding]:
    guards = plan.guards
    return [finding for finding in errors(plan.findings) if finding not in guards]


def _hold_files(
    isolation: Isolation, files: Sequence[SourceFile], unreadable: dict[str, str], index: FileIndex
) -> None:
    broken = [file for file in files if file.name in unreadable]
    source, last = isolation.source.config, isolation.last.config
    for file in broken:
        changes_owner = len(last) and source.owner != last.owner
        if sets_defaults(file) or file.name in index.with_defaults or changes_owner:
            raise CannotIsolate(f"{file.name} has settings for the entities of the other files")
    readable = [file.name for file in files if file.name not in unreadable]
    found = at_risk(broken, readable, source, isolation.last, index)
    isolation.hold({ref: f"{name} cannot be read" for ref, name in found}, with_parents=False)


def _stored_index(
    config: Config, files: Sequence[SourceFile], kept: dict[Ref, str | None]
) -> Config:
    stored = index_of(config, files, kept).to_config()
    assert stored.digest
    return stored
