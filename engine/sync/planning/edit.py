"""Planning an edit: one change to what the fleet runs, which then stays as an override."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from msgspec.structs import replace as revise

from engine.config.assignments import field_path
from engine.config.edit import Edit, Outcome, Subject
from engine.config.editable import Editable, editable
from engine.config.finding import Finding, errors, worst_first
from engine.config.kinds import kind_of
from engine.config.model import Config, Entity
from engine.config.patch import SAME, Patch, Patched, Path
from engine.errors import BadInput, Refused
from engine.history.journal import Journal
from engine.history.ledger import Override
from engine.sync.decide.overrides import EDIT
from engine.sync.live.checker import Checker
from engine.sync.live.secrets import Secrets
from engine.sync.plan import Desired, Plan, Step
from engine.sync.planning.edited import Edited, EditedFinder
from engine.sync.planning.overrides import Kept, Overlaid, Overlay, patch
from engine.sync.planning.push import PushPlanner
from engine.sync.planning.scope import Scope
from engine.sync.source.latest import LatestSource
from engine.sync.source.reading import Reading
from engine.sync.words import cause, paused_by, some

MAX_OVERRIDES = 200


@dataclass(frozen=True, kw_only=True)
class EditPlanner:
    journal: Journal
    finder: EditedFinder
    overlay: Overlay
    pushes: PushPlanner
    checker: Checker
    secrets: Secrets
    source: LatestSource | None

    async def open(self, name: str, scope: Scope) -> Editable:
        subject = (await self.finder.find(name, scope)).subject
        return await asyncio.to_thread(
            lambda: editable(subject.config, subject.find(name), subject.masker)
        )

    async def plan(self, edit: Edit, scope: Scope) -> Plan:
        edited = await self.finder.find(edit.entity, scope)
        outcome = await asyncio.to_thread(edit.on, edited.subject)
        overlaid = await self._overlaid(edited, outcome)
        changes = overlaid.config.digest != edited.subject.config.digest
        if not changes and not outcome.lifts:
            return await self._no_change(outcome, edited, scope)
        reading = Reading(overlaid.config)
        plan = await self.pushes.of_config(reading, overlaid, EDIT, scope)
        if plan.blocked:
            plan = await self._past_old_errors(plan, edited, overlaid, scope)
        return replace(
            plan,
            kind="edit",
            title=outcome.title,
            lifts=(),
            findings=worst_first([*plan.findings, *_overwritten(edited, plan)]),
            notes=(*self._notes(edited, overlaid), *plan.notes),
        )

    async def _no_change(self, outcome: Outcome, edited: Edited, scope: Scope) -> Plan:
        """Nothing is written, and nothing moves in history."""
        desired = Desired(edited.revision, edited.subject.config)
        steps = {
            g.name: Step(g.name, "skip", "it does not have the fleet's config: push")
            for g in scope.gateways
        }
        steps |= {
            g.name: Step(g.name, "unchanged", desired=desired, config_key=g.config_key)
            for g in scope.gateways
            if g.reachable and not g.empty and g.name not in edited.differing
        }
        return Plan(
            kind="edit",
            title=outcome.title,
            revision=desired.revision,
            config=desired.config,
            steps=scope.with_skipped(steps),
            notes=("This changes nothing: the fleet's config says that already.",),
            repair=True,
        )

    async def _overlaid(self, edited: Edited, outcome: Outcome) -> Overlaid:
        subject, kept = edited.subject, await self.overlay.kept(edited.holder)
        before = await asyncio.to_thread(patch, subject.base, [values for _, values in kept])
        patches = [values for values in outcome.patches if values.values]
        direct = await asyncio.to_thread(patch, subject.config, patches)
        _require_possible(subject, patches, direct)
        if outcome.lifts:
            kept = _lifted(kept, before, outcome.lifts, outcome.lifted_field, subject)
        now = time.time()
        for values, result in zip(patches, direct.results, strict=True):
            if isinstance(result, Patch):
                values = replace(result, key=before.key_below(values.type, values.key))
                kept = [*_without(kept, values, list(values.values)), self._new(values, now)]
        if len(kept) > MAX_OVERRIDES:
            hint = "Carry some back to the source, or end them with `kongtui unset`."
            raise Refused(f"A fleet can have at most {MAX_OVERRIDES} overrides.", hint)
        source = (await self.source.current()).config if self.source else None
        overlaid = await self.overlay.over(subject.base, kept, source)
        if before.config.digest != subject.config.digest:
            # Someone changed the gateways by hand, and an edit must leave that change alone.
            config = direct.config
            if outcome.lifts:
                config = await asyncio.to_thread(_carried, before.config, overlaid.config, config)
            overlaid = replace(overlaid, config=config, base=subject.base)
        return replace(
            overlaid, config=await self.secrets.noted_in(overlaid.config), ended=(), time=now
        )

    def _new(self, values: Patch, now: float) -> Kept:
        who = self.journal.who
        blank = Override(
            type=values.type, key=values.key, paths=(), name="", shown="", who=who, time=now
        )
        return blank, values

    async def _past_old_errors(
        self, plan: Plan, edited: Edited, overlaid: Overlaid, scope: Scope
    ) -> Plan:
        """A gateway that could not take the config before must not hold up the others."""
        refusing = {}
        for gateway in scope.gateways:
            if gateway.reachable and (
                old := await self.checker.errors(gateway, edited.subject.config)
            ):
                refusing[gateway.name] = f"it cannot take r{edited.revision.number}: {cause(old)}"
        others = tuple(gateway for gateway in scope.gateways if gateway.name not in refusing)
        if not refusing or not others:
            return plan
        scope = replace(scope, gateways=others, skipped={**scope.skipped, **refusing})
        again = await self.pushes.of_config(Reading(overlaid.config), overlaid, EDIT, scope)
        return plan if errors(again.findings) else again

    def _notes(self, edited: Edited, overlaid: Overlaid) -> list[str]:
        old = {o.time for o in edited.holder.overrides} if edited.holder else set()
        notes = []
        if any(override.time not in old for override in overlaid.overrides):
            notes.append(
                "It stays as an override of later pushes, until the source says the same. "
                "`kongtui unset` or a revert ends it."
            )
        if pause := self.journal.ledger.fleet_pause(time.time()):
            notes.append(f"The fleet is {paused_by(pause)}. It stays paused.")
        return notes


def _require_possible(subject: Subject, patches: Sequence[Patch], direct: Patched) -> None:
    for values, result in zip(patches, direct.results, strict=True):
        if isinstance(result, str) and result != SAME:
            label = subject.label(subject.config.of(values.type)[values.key])
            raise BadInput(f"{label} cannot be changed like that: {result}.", "Edit that one.")


def _without(kept: Sequence[Kept], entity: Patch, paths: Sequence[Path]) -> list[Kept]:
    """The overrides without these fields of one entity, or the fields under them."""
    left = []
    for override, values in kept:
        if (values.type, values.key) == (entity.type, entity.key):
            stay = {
                p: v for p, v in values.values.items() if not any(p[: len(q)] == q for q in paths)
            }
            values = replace(values, values=stay)
        if values.values:
            left.append((revise(override, paths=tuple(values.values)), values))
    return left


def _lifted(
    kept: Sequence[Kept], before: Patched, entity: Entity, field: str | None, subject: Subject
) -> list[Kept]:
    label, key = subject.label(entity), before.key_below(entity.type, entity.key)
    own = [values for _, values in kept if (values.type, values.key) == (entity.type, key)]
    if not own:
        raise BadInput(f"{label} has no override.", "`kongtui status` lists the overrides.")
    shape = subject.masker.shapes.of(entity.type, entity.fields.get("name"))
    path = field_path(field, shape) if field else ()
    fields = sorted({path for values in own for path in values.values})
    if not any(other[: len(path)] == path for other in fields):
        names = ", ".join(subject.masker.path(".".join(other)) for other in fields)
        raise BadInput(f"The override of {label} has no {field}.", f"It has: {names}.")
    if own[0].adds and path and path[0] in kind_of(entity.type).identity:
        raise BadInput(f"An edit added {label}, so its {field} must stay.", "Unset all of it.")
    return _without(kept, own[0], [path])


def _carried(before: Config, after: Config, onto: Config) -> Config:
    """`onto`, with each entity that differs between the other two as `after` has it."""

    def differing(one: Config, other: Config) -> list[Entity]:
        return [entity for entity in one if other.of(entity.type).get(entity.key) != entity]

    gone = {(entity.type, entity.key) for entity in differing(before, after)}
    stay = [entity for entity in onto if (entity.type, entity.key) not in gone]
    return onto.with_entities([*stay, *differing(after, before)])


def _overwritten(edited: Edited, plan: Plan) -> list[Finding]:
    names = tuple(name for name in plan.writes if name in edited.differing)
    if not names:
        return []
    message = (
        f"{some(names)} will get more than this edit: "
        f"the edit is made to r{edited.revision.number}, and another config runs there"
    )
    hint = "Read the diff. To leave a gateway as it is, pause it first."
    return [Finding("warning", "other-config", message, hint, names)]
