"""Makes a plan from fresh readings of the fleet."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from engine.config.edit import Edit
from engine.config.editable import Editable
from engine.config.finding import without
from engine.history.journal import Journal
from engine.sync.decide.admission import admit_any
from engine.sync.decide.auto_probes import with_auto_probes
from engine.sync.decide.following import other_source
from engine.sync.decide.guards import last_route_guard
from engine.sync.live.fleet import LiveFleet
from engine.sync.live.members import Members
from engine.sync.live.observer import Observer
from engine.sync.live.poller import Gateway
from engine.sync.plan import Plan
from engine.sync.planning.check import StandingCheck
from engine.sync.planning.edit import EditPlanner
from engine.sync.planning.impact import UNCHECKED, impact_of_steps
from engine.sync.planning.isolation import Isolator
from engine.sync.planning.maintenance import with_reopened
from engine.sync.planning.push import PushPlanner
from engine.sync.planning.resume import ResumePlanner
from engine.sync.planning.revert import RevertPlanner
from engine.sync.planning.scope import Scope, scope_of
from engine.sync.planning.steps import StepPlanner
from engine.sync.source.reading import Reading

_READS_AT_ONCE = 4


@dataclass(frozen=True, kw_only=True)
class Planner:
    members: Members
    journal: Journal
    fleet: LiveFleet
    observer: Observer
    steps: StepPlanner
    pushes: PushPlanner
    edits: EditPlanner
    reverts: RevertPlanner
    resumes: ResumePlanner
    check: StandingCheck
    isolator: Isolator
    isolates: bool
    source_name: str
    force: bool
    deny: tuple[str, ...]
    auto_probes: bool
    ignore: frozenset[str]
    allow_deletes: bool

    async def push(
        self, reading: Reading | None, gateways: Sequence[str] = (), *, isolate: bool = False
    ) -> Plan:
        """Of a source or, with none, of what each gateway should run already."""
        scope = await self._scope(gateways)
        if not reading:
            return await self._finish(await self.pushes.of_wanted(scope), scope)
        plan_of = partial(self.pushes.of_source, origin=self.source_name, scope=scope)
        plan = await self.isolator.plan(reading, plan_of, isolate=isolate or self.isolates)
        digest = plan.revision.source_digest if plan.revision else None
        if not self.fleet.follows and not plan.trial:
            if warning := other_source(self.journal.ledger, self.source_name, digest):
                plan = replace(plan, notes=(*plan.notes, warning))
        if not scope.narrowed:
            guards = plan.guards
            self.check.borrow(reading, (f for f in plan.findings if f not in guards))
        return await self._finish(plan, scope)

    async def revert(
        self, to: int | None, gateways: Sequence[str], keep_targets: bool | None
    ) -> Plan:
        scope = await self._scope(gateways)
        return await self._finish(await self.reverts.plan(to, scope, keep_targets), scope)

    async def edit(self, edit: Edit) -> Plan:
        scope = await self._scope(())
        return await self._finish(await self.edits.plan(edit, scope), scope)

    async def open_for_edit(self, name: str) -> Editable:
        return await self.edits.open(name, await self._scope(()))

    async def push_unasked(self, reading: Reading) -> Plan:
        """For auto-sync. Nobody sees this plan, so admission needs more facts."""
        plan, journal = await self.push(reading), self.journal
        if plan.config is None or plan.blocked:
            return plan
        # Those that have it count too, since a revert may be about to take it from them.
        meant = [g for step in plan.steps if step.desired and (g := self.members.get(step.name))]
        known_bad = plan.known_bad or await self.pushes.bad_in_other_words(plan.config, meant)
        last_valid, guard = journal.ledger.get(journal.ledger.last_valid), None
        if last_valid and not (plan.guards or self.allow_deletes):
            guard = last_route_guard(await journal.config_of(last_valid), plan.config)
        return replace(plan, known_bad=known_bad, findings=(*plan.findings, *filter(None, [guard])))

    async def _scope(self, gateways: Sequence[str]) -> Scope:
        if self.fleet.started:
            await self.members.first_polls()
            await self.members.poll_stale()
            self.members.require_one()
        await self.observer.survey(at_once=_READS_AT_ONCE)
        self.fleet.recognise()
        return scope_of(self.members, self.fleet.state(), gateways)

    async def _finish(self, plan: Plan, scope: Scope) -> Plan:
        if plan.config is not None:
            steps = [await self.steps.unless_there(step, plan.config) for step in plan.steps]
            plan = replace(plan, steps=tuple(steps))
        impact = UNCHECKED if plan.blocked else await impact_of_steps(plan.steps)
        impact = await with_reopened(self.journal, plan, impact)
        findings = without(self.ignore, plan.findings)
        plan = replace(plan, impact=impact, deny=self.deny, findings=findings)
        if self.auto_probes and plan.staged:
            plan = with_auto_probes(plan, {g.name: _schemes(g) for g in scope.gateways})
        state, notes = self.fleet.state(), plan.notes
        if (controller := state.fleet.controller) and controller.running and self.force:
            notes += (f"This will not hold: {controller.name} overwrites it at its next change.",)
        return replace(
            plan,
            pause=state.ledger.fleet_pause(state.now),
            generation=scope.generation,
            notes=notes,
            refusal=admit_any(state, force=self.force) or plan.denial,
        )


def _schemes(gateway: Gateway) -> set[str]:
    if not gateway.node or not gateway.serves_traffic:
        return set()
    return {"https" if tls else "http" for tls in gateway.node.proxy_ports.values()} or {"http"}
