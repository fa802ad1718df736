"""One fleet's engine: the facade that the console and the commands both call."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from engine.config.finding import Finding
from engine.errors import BadInput, Refused
from engine.fleet import ControllerEvent, Fleet
from engine.history.ledger import Event, Pause
from engine.history.store import Store
from engine.http import read_only_refusal
from engine.options import Options
from engine.sync import decide, pauses
from engine.sync.alerts import alerts_of
from engine.sync.applier import Applier, require_unpaused
from engine.sync.duty import Duty
from engine.sync.inspector import Inspector
from engine.sync.parts import Parts
from engine.sync.plan import Plan
from engine.sync.pushing import PushPlanner
from engine.sync.reverting import RevertPlanner
from engine.sync.rollout import Order
from engine.sync.scope import Scope, scope_of
from engine.sync.snapshot import findings_of, gateway_views
from engine.sync.source import Reading, Source
from engine.sync.views import Mode, RolloutView, Snapshot

if TYPE_CHECKING:
    from engine.cluster.cluster import Cluster

CONTROLLER_WARNING = (
    "While the controller is scaled to zero, upstream targets freeze: pods that come and go are "
    "not followed. A GitOps tool may scale it back at any time."
)
_READS_FOR_A_PLAN = 4
_STOP_WAIT = 20.0


class Engine:
    def __init__(
        self,
        options: Options,
        find: Callable[[], Fleet],
        store: Store,
        source: Source | None = None,
        cluster: "Cluster | None" = None,
    ) -> None:
        self.options = options
        self.caution: str | None = None
        self._cluster = cluster
        self._parts = parts = Parts(options, find, store, source)
        self._pushes = PushPlanner(parts.journal, parts.judge, parts.surveyor, options.rollout)
        self._reverts = RevertPlanner(parts)
        self._applier = Applier(parts)
        self._duty = Duty(parts, self._applier, self._plan_push)
        self._exits = AsyncExitStack()
        self.inspector = Inspector(parts, self._controller_events)

    async def open(self) -> None:
        """Read history. Nothing is asked of a gateway yet."""
        await self._parts.journal.look()

    async def poll(self, *, require: bool = True) -> None:
        """Ask every gateway once. With `require`, raises `Unreachable` if none answers."""
        await self._parts.roster.poll_all()
        if require:
            self._parts.roster.require_one()

    async def survey(self) -> None:
        """After a poll, find out what each gateway runs. For a command that then ends."""
        await self._parts.observer.survey()

    def start(self) -> None:
        """Watch the fleet from now on, and keep or follow it if the options say so."""
        self._duty.start()

    def watch_for_shared_state(self) -> None:
        if self._cluster:
            exists = partial(self._cluster.has_state, self._parts.roster.fleet)
            self._parts.tasks.start("shared", self._duty.watch_for_shared_state, exists)

    async def stand_for_leader(self) -> None:
        """Where state is shared, only one of several unattended engines keeps and follows."""
        if self._cluster and not self.options.read_only:
            election = self._cluster.leadership(
                self._parts.roster.fleet, self._parts.journal.holder
            )
            self._duty.candidacy = await self._exits.enter_async_context(election)

    async def close(self) -> None:
        self._duty.ending = True
        self._applier.steer("stop")
        with suppress(TimeoutError):
            await asyncio.wait_for(self._applier.idle(), _STOP_WAIT)
        await self._parts.tasks.close()
        await self._exits.aclose()
        await self._parts.roster.close()
        await self._parts.journal.store.close()

    @property
    def mode(self) -> Mode:
        return self._duty.mode

    @property
    def superseded(self) -> bool:
        """Its history is no longer the fleet's, so the fleet must be opened again."""
        return self._duty.superseded

    def not_ready(self) -> str | None:
        problem = self._parts.journal.problem
        if problem or self._parts.roster.fleet.stale:
            return problem.message if problem else self._parts.roster.fleet.stale
        return None if self._parts.roster.settled else "the first polls have not ended"

    def rollout(self) -> RolloutView | None:
        return self._applier.progress.view() if self._applier.progress else None

    def snapshot(self) -> Snapshot:
        parts, ledger, now = self._parts, self._parts.journal.ledger, time.time()
        rollout = self.rollout()
        findings = findings_of(parts, self._duty.review, rollout)
        refusal = self._write_refusal()
        snapshot = Snapshot(
            time=now,
            fleet=parts.roster.fleet,
            mode=self.mode,
            source=parts.tracker.name if parts.tracker else None,
            store=parts.journal.store.place,
            wanted=ledger.get(ledger.wanted),
            last_valid=ledger.get(ledger.last_valid),
            pause=ledger.fleet_pause(now),
            gateways=gateway_views(parts, findings),
            alerts=(),
            findings=findings,
            checked=self._duty.review.subject,
            revisions=tuple(reversed(ledger.revisions)),
            events=parts.journal.events,
            rollout=rollout,
            write_refusal=f"{refusal.message} {refusal.hint}" if refusal else None,
            basis=self._basis(),
            caution=self.caution,
        )
        alerts = alerts_of(snapshot, parts, self._duty, rolling=self._applier.busy)
        return replace(snapshot, alerts=alerts)

    async def source(self) -> Reading | None:
        return await self._parts.tracker.current() if self._parts.tracker else None

    async def check(self, *, validate: bool = True) -> tuple[Finding, ...]:
        """Run the standing check now."""
        await self.source()
        return await self._duty.review.run(validate=validate)

    async def events(self, limit: int) -> list[Event]:
        return await self._parts.journal.store.events(limit)

    async def plan_push(self, gateways: Sequence[str] = ()) -> Plan:
        reading = await self.source()
        return await self._plan_push(reading, gateways)

    async def plan_revert(
        self, to: int | None = None, gateways: Sequence[str] = (), keep_targets: bool | None = None
    ) -> Plan:
        scope = await self._scope(gateways)
        basis = self._basis()
        return await self._finish(await self._reverts.plan(to, scope, keep_targets), basis)

    async def apply(
        self, plan: Plan, *, message: str = "", resume: bool = False, allow_deletes: bool = False
    ) -> RolloutView:
        """Returns when the rollout has ended. `snapshot` shows it meanwhile."""
        self.require_writable()
        if plan.guards and not plan.blocked and not allow_deletes:
            raise Refused(f"Refused: {plan.guards[0].message}.", plan.guards[0].hint)
        try:
            with self._duty.minding(plan):
                outcome = await self._applier.apply(
                    plan, message, resume=resume, may_go_on=self._why_not
                )
        finally:
            if not self._duty.started:
                await self._parts.tasks.close()
        self._duty.keeps |= not plan.blocked
        return outcome

    def steer(self, order: Order) -> None:
        self._applier.steer(order)

    def require_writable(self) -> None:
        if refusal := self._write_refusal():
            raise refusal

    def require_unpaused(self, plan: Plan, *, resume: bool) -> None:
        require_unpaused(plan, self._parts.journal.ledger, resume)

    async def pause(
        self, gateways: Sequence[str] = (), reason: str = "", seconds: float | None = None
    ) -> Pause:
        self.require_writable()  # Under a controller, a pause would only seem to hold.
        names = [self._parts.roster.named(name).name for name in gateways]
        return await pauses.pause(self._parts.journal, names, reason, seconds)

    async def resume(self, gateways: Sequence[str] = ()) -> bool:
        """Whether anything was paused."""
        if self.options.read_only:
            raise read_only_refusal()
        journal, fleet = self._parts.journal, self._parts.roster.fleet
        held = (await journal.refresh()).gateway_pauses  # A paused pod may be gone by now.
        names = [name if name in held else self._parts.roster.named(name).name for name in gateways]
        lifted = await pauses.resume(journal, names)
        if not names and self._cluster and fleet.controller and fleet.controller.paused_by:
            await self._cluster.resume_controller(fleet)
            await journal.log("resume", "done", f"restored {fleet.controller.name}")
            return True
        return lifted

    async def pause_controller(self, reason: str = "") -> Pause:
        journal, roster = self._parts.journal, self._parts.roster
        if self.options.read_only:
            raise read_only_refusal()
        if not self._cluster or not roster.fleet.controller:
            raise BadInput("No controller manages this fleet.", "Pause it without --controller.")
        name = roster.fleet.controller.name
        await self._cluster.pause_controller(roster.fleet, journal.who)
        await journal.log("pause", "done", f"scaled {name} to zero", why=reason)
        roster.update()
        return await pauses.pause(journal, (), reason)

    def _write_refusal(self) -> Refused | None:
        controller = self._parts.roster.fleet.controller
        if self.options.read_only:
            return read_only_refusal()
        if self.superseded:
            return Refused(
                "This fleet's history has moved to the cluster.", "Open the fleet again."
            )
        if not controller or not controller.running or self.options.rollout.force:
            return None
        way = "Stop it with `kongtui pause --controller`, or give"
        if controller.kind != "deployment":
            way = f"It cannot be paused ({controller.kind}): change the Kubernetes objects, or give"
        return Refused(
            f"{controller.name} manages this fleet, and overwrites it at its next change.",
            f"{way} --force for a write that will not hold.",
        )

    def _why_not(self) -> str | None:
        refusal = self._write_refusal()
        return refusal.message if refusal else None

    def _basis(self) -> int:
        return decide.basis(self._parts.journal.ledger)

    async def _scope(self, gateways: Sequence[str]) -> Scope:
        parts = self._parts
        if self._duty.started:
            await parts.roster.first_polls()
            await parts.roster.poll_stale()
            parts.roster.require_one()
        await parts.observer.survey(at_once=_READS_FOR_A_PLAN)
        return scope_of(parts.roster, parts.journal.ledger, gateways)

    async def _plan_push(self, reading: Reading | None, gateways: Sequence[str] = ()) -> Plan:
        scope, tracker = await self._scope(gateways), self._parts.tracker
        basis = self._basis()
        if reading and tracker:
            plan = await self._pushes.of_source(reading, tracker.name, scope)
            if not scope.narrowed:
                guards = plan.guards
                found = (finding for finding in plan.findings if finding not in guards)
                self._duty.review.borrow(reading, tracker.name, found)
            return await self._finish(plan, basis)
        return await self._finish(await self._pushes.of_wanted(scope), basis)

    async def _finish(self, plan: Plan, basis: int) -> Plan:
        if plan.config is not None:
            steps = [await self._parts.surveyor.unless_there(s, plan.config) for s in plan.steps]
            plan = replace(plan, steps=tuple(steps))
        notes, controller = plan.notes, self._parts.roster.fleet.controller
        if controller and controller.running and self.options.rollout.force:
            notes += (f"This will not hold: {controller.name} overwrites it at its next change.",)
        notes += (self.caution,) if self.caution else ()
        pause = self._parts.journal.ledger.fleet_pause(time.time())
        return replace(plan, pause=pause, basis=basis, notes=notes, refusal=self._write_refusal())

    async def _controller_events(self) -> list[ControllerEvent]:
        cluster = self._cluster
        return await cluster.controller_events(self._parts.roster.fleet) if cluster else []
