"""One fleet's engine: the facade that the console and the commands both call."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from engine.config.finding import Finding
from engine.errors import BadInput, KongtuiError, Refused, StoreError
from engine.fleet import ControllerEvent, Fleet
from engine.history.ledger import Event, Pause
from engine.history.store import Store
from engine.http import read_only_refusal
from engine.options import Options
from engine.sync import decide, pauses
from engine.sync.alerts import alerts_of
from engine.sync.applier import Applier, require_unpaused
from engine.sync.follower import Follower
from engine.sync.inspector import Inspector
from engine.sync.keeper import Keeper
from engine.sync.parts import Parts
from engine.sync.plan import Plan
from engine.sync.pushing import PushPlanner
from engine.sync.reverting import RevertPlanner
from engine.sync.review import Review
from engine.sync.rollout import Order
from engine.sync.scope import Scope, scope_of
from engine.sync.snapshot import findings_of, gateway_views
from engine.sync.source import Reading, Source
from engine.sync.views import Alert, Mode, RolloutView, Snapshot

if TYPE_CHECKING:
    from engine.cluster.cluster import Cluster
    from engine.cluster.lease import Claim

CONTROLLER_WARNING = (
    "While the controller is scaled to zero, upstream targets freeze: pods that come and go are "
    "not followed. A GitOps tool may scale it back at any time."
)
_PULSE = 0.25
_GATHER = 0.02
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
        self._cluster = cluster
        self._parts = parts = Parts(options, find, store, source)
        self._pushes = PushPlanner(parts.journal, parts.judge, parts.surveyor, options.rollout)
        self._reverts = RevertPlanner(parts)
        self._applier = Applier(parts)
        self._review = Review(parts)
        self._keeper = Keeper(parts, self._why_not_unattended)
        self._follower = Follower(parts, self._plan_followed, self._apply_followed)
        self._keeps = options.sync
        self._started = self._closing = False
        self._minded: set[str] = set()
        self.superseded = False
        """The team's history has appeared in the cluster since this engine opened a local one."""
        self._claim: Claim | None = None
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
        parts, self._started = self._parts, True
        parts.roster.watch()
        parts.tasks.keep("pulse", self._pulse)
        parts.tasks.keep("history", self._watch_history)
        if parts.tracker:
            parts.tasks.keep("source", parts.tracker.follow, parts.tasks.wake)

    def watch_for_shared_state(self) -> None:
        """Two histories of one fleet would each miss the other's pauses and lock."""

        async def watch(cluster: "Cluster") -> None:
            while not self.superseded:
                await asyncio.sleep(self.options.interval)
                with suppress(KongtuiError):
                    self.superseded = await cluster.has_state(self._parts.roster.fleet)

        if self._cluster:
            self._parts.tasks.start("shared", watch, self._cluster)

    async def stand_for_leader(self) -> None:
        """Where state is shared, only one of several unattended engines keeps and follows."""
        if self._cluster and not self.options.read_only:
            election = self._cluster.leadership(
                self._parts.roster.fleet, self._parts.journal.holder
            )
            self._claim = await self._exits.enter_async_context(election)

    async def close(self) -> None:
        self._closing = True
        self._applier.steer("stop")
        with suppress(TimeoutError):
            await asyncio.wait_for(self._applier.idle(), _STOP_WAIT)
        await self._parts.tasks.close()
        await self._exits.aclose()
        await self._parts.roster.close()
        await self._parts.journal.store.close()

    @property
    def mode(self) -> Mode:
        if self.options.read_only:
            return "read-only"
        if self._parts.roster.managed:
            return "managed"
        if not (self._keeps and self._started) or self._closing or self.superseded:
            return "watching"
        if self._claim and not self._claim.leading:
            return "standby"
        return "following" if self.options.sync and self._parts.tracker else "keeping"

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
        findings = findings_of(parts, self._review, rollout)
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
            checked=self._review.subject,
            revisions=tuple(reversed(ledger.revisions)),
            events=parts.journal.events,
            rollout=rollout,
            write_refusal=f"{refusal.message} {refusal.hint}" if refusal else None,
        )
        rolling = self._applier.busy
        alerts = alerts_of(snapshot, parts, self._keeper, self._follower, rolling=rolling)
        if self.superseded and snapshot.write_refusal:
            alerts = (Alert("error", snapshot.write_refusal), *alerts)
        return replace(snapshot, alerts=alerts)

    async def source(self) -> Reading | None:
        return await self._parts.tracker.current() if self._parts.tracker else None

    async def check(self, *, validate: bool = True) -> tuple[Finding, ...]:
        """Run the standing check now."""
        await self.source()
        return await self._review.run(validate=validate)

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
        return self._finish(await self._reverts.plan(to, scope, keep_targets), basis)

    async def apply(
        self, plan: Plan, *, message: str = "", resume: bool = False, allow_deletes: bool = False
    ) -> RolloutView:
        """Returns when the rollout has ended. `snapshot` shows it meanwhile."""
        self.require_writable()
        if plan.guards and not plan.blocked and not allow_deletes:
            raise Refused(f"Refused: {plan.guards[0].message}.", plan.guards[0].hint)
        if plan.staged and not (plan.trial or plan.blocked):
            self._mind(plan)
        try:
            outcome = await self._applier.apply(
                plan, message, resume=resume, may_go_on=self._why_not
            )
        finally:
            self._minded = set()
            if not self._started:
                await self._parts.tasks.close()
        self._keeps = self._keeps or not plan.blocked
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

    def _mind(self, plan: Plan) -> None:
        """While a rollout holds the lock, nobody else can refill a gateway that restarts."""
        parts = self._parts
        meant = {step.name for step in plan.steps if step.cargo}
        self._minded = {g.name for g in parts.roster if g.name in meant and not g.empty}
        parts.roster.watch()
        parts.tasks.keep("pulse", self._pulse)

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

    def _why_not_unattended(self) -> str | None:
        writes = self.mode in ("keeping", "following") or (self.mode == "watching" and self._minded)
        return None if writes else f"kongtui is now {self.mode}"

    def _basis(self) -> int:
        return decide.basis(self._parts.journal.ledger)

    async def _scope(self, gateways: Sequence[str]) -> Scope:
        parts = self._parts
        if self._started:
            await parts.roster.first_polls()
            await parts.roster.poll_stale()
            parts.roster.require_one()
        await parts.observer.survey(at_once=_READS_FOR_A_PLAN)
        return scope_of(parts.roster, parts.journal.ledger, gateways)

    async def _plan_push(self, reading: Reading | None, gateways: Sequence[str]) -> Plan:
        scope, tracker = await self._scope(gateways), self._parts.tracker
        basis = self._basis()
        if reading and tracker:
            return self._finish(await self._pushes.of_source(reading, tracker.name, scope), basis)
        return self._finish(await self._pushes.of_wanted(scope), basis)

    def _finish(self, plan: Plan, basis: int) -> Plan:
        notes, controller = plan.notes, self._parts.roster.fleet.controller
        if controller and controller.running and self.options.rollout.force:
            notes += (f"This will not hold: {controller.name} overwrites it at its next change.",)
        pause = self._parts.journal.ledger.fleet_pause(time.time())
        return replace(plan, pause=pause, basis=basis, notes=notes, refusal=self._write_refusal())

    async def _plan_followed(self, reading: Reading) -> Plan:
        return await self._plan_push(reading, ())

    async def _apply_followed(self, plan: Plan) -> RolloutView:
        if reason := self._why_not_unattended():
            raise Refused(reason)
        return await self._applier.apply(plan, "", resume=False, may_go_on=self._why_not_unattended)

    async def _controller_events(self) -> list[ControllerEvent]:
        cluster = self._cluster
        return await cluster.controller_events(self._parts.roster.fleet) if cluster else []

    async def _pulse(self) -> None:
        """Look at the whole fleet when something has changed, and now and then for timers."""
        parts, loop = self._parts, asyncio.get_running_loop()
        due = 0.0
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_PULSE):
                    await parts.tasks.wake.wait()
            started = loop.time()
            if parts.tasks.wake.is_set() or parts.roster.moved() or started >= due:
                parts.tasks.wake.clear()
                self._tick()
                due = started + (1.0 if parts.roster.settled else 0)
                # Changes come in bursts, and a large fleet takes a while to look at.
                await asyncio.sleep(max(_GATHER, 4 * (loop.time() - started)))

    def _tick(self) -> None:
        parts, rolling = self._parts, self._applier.busy
        parts.roster.update()
        parts.observer.tick(parts.tasks)
        mode = self.mode
        if mode == "standby":
            self._follower.change()  # So that a new leader knows what the old one did.
        if mode == "following" and not (rolling and "follow" not in parts.tasks):
            rolling = self._follower.tick()
        if mode in ("keeping", "following"):
            self._keeper.tick(rolling=rolling)
        elif mode == "watching" and self._minded:
            self._keeper.tick(rolling=True, only=self._minded)
        if self._started and not rolling:
            self._review.tick()

    async def _watch_history(self) -> None:
        journal = self._parts.journal
        while True:
            await asyncio.sleep(min(self.options.interval, 1.0))
            try:
                await journal.look()
                if self._parts.roster.settled:
                    await self._parts.recorder.note_majority()
            except StoreError as error:
                journal.problem = error
            except KongtuiError:
                continue
