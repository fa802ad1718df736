"""Planning a revert: which change to undo, where each gateway goes, and what to warn of."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, replace

from msgspec.structs import replace as revise

from engine.config.finding import errors, worst_first
from engine.config.model import Config
from engine.errors import BadInput, KongtuiError
from engine.history.journal import Journal
from engine.history.ledger import Revision
from engine.sync.decide.desired import is_bad, revision_of
from engine.sync.decide.overrides import EDIT, in_force
from engine.sync.decide.reverting import (
    failed_attempt,
    left_behind,
    most_run,
    own_revision,
    revert_aim,
    revert_choices,
    with_head,
)
from engine.sync.live.compare import Comparer
from engine.sync.live.members import Members
from engine.sync.live.poller import Gateway
from engine.sync.live.secrets import Secrets
from engine.sync.plan import Desired, Plan, Step
from engine.sync.planning import outdated
from engine.sync.planning.overrides import revert_notes
from engine.sync.planning.scope import Scope
from engine.sync.planning.steps import StepPlanner
from engine.sync.words import some

_PICK = "Pick a revision from `kongtui history` and give --to N, or push a source."


@dataclass(frozen=True)
class _Course:
    target: Revision
    aims: dict[Gateway, Revision]
    current: Revision | None
    leaving: tuple[int, ...]


class RevertPlanner:
    def __init__(
        self,
        members: Members,
        journal: Journal,
        steps: StepPlanner,
        comparer: Comparer,
        secrets: Secrets,
    ) -> None:
        self._members = members
        self._journal = journal
        self._steps = steps
        self._comparer = comparer
        self._secrets = secrets

    async def plan(self, to: int | None, scope: Scope, keep_targets: bool | None) -> Plan:
        journal = self._journal
        course = await (self._undoing(scope) if to is None else self._going_to(to, scope))
        target = course.target
        configs = {
            r: Desired(r, await journal.config_of(r)) for r in {target, *course.aims.values()}
        }
        old = configs[target].config
        now = await journal.config_of(course.current) if course.current else old
        warnings, keeps = outdated.age_warning(target), None
        warnings += outdated.gap_warning(journal.ledger, target, course.current)
        if not await asyncio.to_thread(outdated.same_targets, old, now):
            # Targets that an edit changed are what this revert is meant to undo.
            edited = bool(course.current and course.current.origin == EDIT)
            usual = self._members.fleet.controller is not None and not edited
            keeps = usual if keep_targets is None else keep_targets
            if keeps:
                configs = {
                    r: await self._with_targets(desired, now) for r, desired in configs.items()
                }
            else:
                warnings += outdated.stale_targets_warning(old, now)
        sent = {gateway: configs[aim] for gateway, aim in course.aims.items()}
        layout = await self._steps.lay_out(sent, validate=False)
        lost = [f for f in errors(layout.findings) if f.rule == "hash-only"]
        if lost and any(revision.databases for revision in configs):
            labels = {finding.entity for finding in lost}
            configs = {r: await self._with_passwords(c, now, labels) for r, c in configs.items()}
            sent = {gateway: configs[aim] for gateway, aim in course.aims.items()}
            layout = await self._steps.lay_out(sent, validate=False)
            hint = "It is not restored: it stays as it is now. Push its plain secret afterwards."
            warnings += [replace(f, severity="warning", hint=hint) for f in lost]
        layout.skip_refusers()
        idle = all(step.action == "unchanged" for step in layout.steps.values())
        if to is None and idle and course.current and course.current.number in course.leaving:
            message = (
                f"A revert of r{course.current.number} would change nothing: "
                f"r{target.number} is the same config on these gateways."
            )
            raise KongtuiError(message, _PICK)

        unaimed = [gateway.name for gateway in scope.gateways if gateway not in sent]
        # One database's revision cannot become the fleet's while others stay as they are.
        partial = scope.narrowed or (to is not None and bool(unaimed))
        if partial:
            scope = replace(scope, gateways=tuple(sent))
        else:
            layout.steps |= {
                n: Step(n, "skip", "history has nothing earlier for it") for n in unaimed
            }
        repair = partial and configs[target].revision.number == journal.ledger.wanted
        notes = [] if partial else list(self._fleet_notes(course))
        if not partial:
            notes += revert_notes(in_force(journal.ledger), target)
        if target.outcome == "reverted":
            notes.append(f"r{target.number} was itself reverted earlier.")
        if not target.entities:
            notes.append(f"r{target.number} is empty: all that kongtui put there will be removed.")
        if keeps:
            notes.append("The current upstream targets stay, since the old ones may be gone.")
        return Plan(
            kind="revert",
            title=f"Revert to r{target.number}",
            revision=configs[target].revision,
            config=configs[target].config,
            steps=scope.with_skipped(layout.steps),
            sets=tuple(layout.sets),
            findings=worst_first([*layout.findings, *await self._secrets.masked(warnings, old)]),
            notes=(*notes, *scope.notes(trial=partial and not repair)),
            trial=partial and not repair,
            repair=repair,
            lifts=scope.pauses,
            keeps_targets=keeps,
            leaving=() if partial else course.leaving,
        )

    def _running(self, gateways: Scope | None = None) -> dict[Gateway, Revision]:
        """Of the gateways in a scope, or of all."""
        found = {}
        for gateway in gateways.gateways if gateways else self._members:
            digest = gateway.content(self._journal.ledger) if gateway.reachable else None
            if revision := revision_of(self._journal.ledger, digest, gateway.database):
                found[gateway] = revision
        return found

    def _unsure(self) -> bool:
        """Whether a gateway may run something that cannot be seen now."""
        ledger = self._journal.ledger
        unseen = (g.writable and not (g.empty or g.content(ledger)) for g in self._members)
        return bool(ledger.half_written) or any(unseen)

    async def _undoing(self, scope: Scope) -> _Course:
        ledger, running = self._journal.ledger, self._running(scope)
        current = most_run(ledger, list(running.values()))
        # A trial's gateways are paused, and so out of the fleet's scope.
        anywhere = running if scope.narrowed else self._running()
        attempt = failed_attempt(ledger, anywhere.values())
        target = ledger.get(ledger.last_valid)
        if current and not attempt:
            on_it = [
                g for g in scope.gateways if g.reachable and running.get(g, current) == current
            ]
            target = await self._before(current, on_it) or (None if running else target)
        undone = attempt or current
        aims = self._aims(scope, target, undone)
        if undone and undone.digest and not attempt:
            for gateway, aim in aims.items():
                if gateway.database:
                    aims[gateway] = await self._database_aim(gateway.database, aim, undone)
        # Emptying the databases while the other gateways keep the config would undo nothing.
        split = len(aims) < len(scope.gateways) and not any(aim.entities for aim in aims.values())
        if aims and split:
            message = "There is no earlier revision: before this one, the gateways were empty."
            raise KongtuiError(
                message, "Push a fixed source, or an empty one with --allow-deletes."
            )
        if not aims:
            raise KongtuiError("There is no earlier valid revision to revert to.", _PICK)
        target = target or next(iter(aims.values()))
        left = [*with_head(ledger, current), attempt or ledger.get(ledger.wanted)]
        if attempt and current and current.digest not in (attempt.digest, target.digest):
            # Someone else's config has replaced the attempt, so only that config is undone.
            if not self._unsure() and all(r.digest != attempt.digest for r in anywhere.values()):
                left = with_head(ledger, current)
        later = [r for r in left if r and r.number > target.number]
        return _Course(target, aims, current, left_behind(target, later))

    async def _going_to(self, number: int, scope: Scope) -> _Course:
        ledger = self._journal.ledger
        target = ledger.get(number)
        if not target:
            raise BadInput(f"History has no revision {number}.", _PICK)
        if target.outcome == "rejected":
            message = f"r{number} was rejected, so it is no place to revert to: {target.problem}"
            raise BadInput(message, _PICK)
        if target.databases and not (await self._journal.config_of(target)).owner:
            message = f"r{number} records entities that others own, and kongtui never writes those."
            hint = f"To take them over, push the output of `kongtui export {number}` with --adopt."
            raise BadInput(message, hint)
        if not (aims := self._aims(scope, target, None)):
            raise BadInput(f"r{number} is meant for no gateway that can be written to.", _PICK)
        current = most_run(ledger, list(self._running(scope).values()))
        attempt = failed_attempt(ledger, self._running().values())
        heads = [current] if current and current.head == target.head else with_head(ledger, current)
        left = (attempt, *heads, ledger.get(ledger.wanted))
        return _Course(target, aims, current, left_behind(target, left))

    def _aims(
        self, scope: Scope, target: Revision | None, undone: Revision | None
    ) -> dict[Gateway, Revision]:
        ledger = self._journal.ledger
        aims = {g: revert_aim(ledger, g.database, target, undone) for g in scope.gateways}
        return {gateway: aim for gateway, aim in aims.items() if aim}

    async def _database_aim(self, database: str, aim: Revision, undone: Revision) -> Revision:
        """`aim`, unless it would delete what `undone` adopted, or not reach what it wrote."""
        journal = self._journal
        old, new = await journal.config_of(aim), await journal.config_of(undone)
        own = own_revision(journal.ledger, database, undone)
        if own and own.number > aim.number:
            held = await journal.config_of(own)
            adopted = (e for e in held if e.key in new.of(e.type) and e.key not in old.of(e.type))
            if held.owner == new.owner and any(adopted):
                return own
        if set(old.owner) <= set(new.owner):
            return aim
        for earlier in reversed(journal.ledger.revisions):
            seen = database in earlier.databases and not is_bad(earlier)
            usable = seen or (earlier.outcome == "valid" and earlier.pushed)
            if usable and earlier.number < undone.number:
                if (await journal.config_of(earlier)).owner == new.owner:
                    return earlier
        return aim

    async def _before(self, current: Revision, gateways: list[Gateway]) -> Revision | None:
        """The newest earlier revision that would change anything."""
        builds = {gateway.node.build: gateway for gateway in gateways if gateway.node}
        for choice in revert_choices(self._journal.ledger, current):
            config = await self._journal.config_of(choice)
            for gateway in builds.values():
                if not await self._comparer.has(gateway, config):
                    return choice
        return None

    def _fleet_notes(self, course: _Course) -> Iterator[str]:
        if course.leaving:
            yield f"{' and '.join(f'r{n}' for n in course.leaving)} will be marked as reverted."
        yield "The fleet will be paused, so that nothing new rolls out until you resume."
        trials = [g.name for g, r in self._running().items() if r.trial and g not in course.aims]
        if trials:
            yield (
                f"The trial stays on {some(trials)}, which is paused. To end it: "
                f"kongtui push --resume --gateway {','.join(trials)}"
            )

    async def _with_targets(self, desired: Desired, now: Config) -> Desired:
        config = await asyncio.to_thread(outdated.take_targets, desired.config, now)
        return await self._variant(desired.revision, config, "targets")

    async def _with_passwords(
        self, desired: Desired, now: Config, labels: set[str | None]
    ) -> Desired:
        """A database cannot be given a hash back, and that must not hold up all the rest."""
        old = desired.config
        lost = {(e.type, e.key) for e in old if e.hashed and old.label(e) in labels}
        if not lost or not desired.revision.databases:
            return desired
        kept = [e for e in old if (e.type, e.key) not in lost]
        consumers = old.of("consumers")
        taken = [
            e for e in now if (e.type, e.key) in lost and e.fields.get("consumer") in consumers
        ]
        return await self._variant(
            desired.revision, old.with_entities([*kept, *taken]), "passwords"
        )

    async def _variant(self, old: Revision, config: Config, kept: str) -> Desired:
        origin = (
            f"r{old.number} with the current {kept}" if old.number else f"{old.origin} and {kept}"
        )
        draft = await asyncio.to_thread(self._journal.draft, config, origin)
        series = old.head
        draft = revise(draft, databases=old.databases, pushed=old.pushed, series=series)
        return Desired(revise(draft, overrides=old.overrides, base=old.base), config)
