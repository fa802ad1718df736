"""One fleet's engine: the facade that the console and the commands both call."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from engine.config.edit import Edit
from engine.config.editable import Editable
from engine.config.finding import Finding, without
from engine.errors import read_only_refusal
from engine.fleet import Fleet, Returning
from engine.history.journal import Journal
from engine.history.ledger import Event, Pause
from engine.history.store import Store
from engine.options import Options
from engine.routing.effects import Effect
from engine.sync.apply import pauses
from engine.sync.apply.controller import ControllerSwitch
from engine.sync.apply.rollout import Order
from engine.sync.decide import admission
from engine.sync.decide.admission import Write, admit_any
from engine.sync.decide.alerts import Activity, alerts_of
from engine.sync.decide.following import next_rollout
from engine.sync.decide.overrides import override_views
from engine.sync.decide.snapshot import findings_of, gateway_views
from engine.sync.live.controller import known_by_tags
from engine.sync.live.members import Members
from engine.sync.live.scraper import Scraper
from engine.sync.live.traffic import TrafficReader
from engine.sync.plan import Plan
from engine.sync.source import Source
from engine.sync.source.reading import Reading
from engine.sync.views import Mode, RolloutView, Snapshot
from engine.sync.wiring import wire
from engine.tasks import Tasks

if TYPE_CHECKING:
    from engine.cluster.cluster import Cluster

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
        self.shares_history = False
        self._cluster = cluster
        self._exits = AsyncExitStack()
        self._tasks = tasks = Tasks()
        self._journal = journal = Journal(store, tasks.wake)
        find = find if cluster else known_by_tags(find, journal, has_source=source is not None)
        self._members = members = Members(find, options, tasks)
        self._switch = ControllerSwitch(cluster, members, journal)
        self._scraper = scraper = Scraper(members, journal, options.interval)
        self.traffic = TrafficReader(members, scraper)
        self._reconciler, self._planner, self.inspector, self.explainer = wire(
            options, tasks, members, journal, scraper, source, cluster
        )
        self._fleet, self._applier = self._reconciler.fleet, self._reconciler.applier
        self.outlook = self._reconciler.outlook

    async def open(self) -> None:
        """Read history. Nothing is asked of a gateway yet."""
        await self._journal.look()
        self._members.update_fleet()

    async def poll(self, *, require: bool = True) -> None:
        """Ask every gateway once. With `require`, raises `Unreachable` if none answers."""
        await self._members.poll_all()
        if require:
            self._members.require_one()

    def read_ahead(self) -> None:
        """After a poll, start reading databases, so that Kong works while the source is loaded."""
        for gateway in self._members:
            if gateway.reachable and gateway.writable and gateway.has_database:
                gateway.rows.read_ahead(self._journal.ledger)

    async def survey(self) -> None:
        """After a poll, find out what each gateway runs. For a command that then ends."""
        await self._reconciler.observer.survey()

    async def read_controller(self) -> None:
        """Find out the controller's health. For a command that then ends."""
        await self._reconciler.controller.read()

    def start(self) -> None:
        """Watch the fleet from now on, and keep or follow it if the options say so."""
        self._reconciler.start()
        self._tasks.keep("traffic", self._scraper.watch)

    def watch_for_move(self, moved: Callable[[], Awaitable[bool]]) -> None:
        self._tasks.start("moved", self._reconciler.watch_for_move, moved)

    async def stand_for_leader(self) -> None:
        """Where state is shared, only one of several unattended engines keeps and follows."""
        if self._cluster and not self.options.read_only:
            election = self._cluster.leadership(self._members.fleet, self._journal.lock.holder)
            self._reconciler.stand_for_leader(await self._exits.enter_async_context(election))

    async def close(self) -> None:
        self._reconciler.end()
        self._applier.steer("stop")
        with suppress(TimeoutError):
            await asyncio.wait_for(self._applier.idle(), _STOP_WAIT)
        await self._tasks.close()
        if self._reconciler.autosync:
            await self._reconciler.autosync.close()
        await self._reconciler.controller.close()
        await self._exits.aclose()
        await self._members.close()
        await self._journal.store.close()

    @property
    def mode(self) -> Mode:
        return self._fleet.mode

    @property
    def superseded(self) -> bool:
        """Its history is no longer the fleet's, so the fleet must be opened again."""
        return self._fleet.superseded

    def not_ready(self) -> str | None:
        problem = self._journal.problem
        if problem or self._members.fleet.stale:
            return problem.message if problem else self._members.fleet.stale
        return None if self._members.settled else "the first polls have not ended"

    def rollout(self) -> RolloutView | None:
        return self._applier.progress.view() if self._applier.progress else None

    def snapshot(self) -> Snapshot:
        reconciler, journal, fleet = self._reconciler, self._journal, self._fleet.state()
        ledger, rollout, autosync = fleet.ledger, self.rollout(), reconciler.autosync
        gateways = [gateway.state(ledger) for gateway in self._members]
        source = autosync.state(following=fleet.mode == "auto-sync") if autosync else None
        findings = findings_of(
            without(self.options.ignore, reconciler.check.findings),
            gateways,
            ledger,
            source,
            rollout,
            abandoned=journal.abandoned,
        )
        refusal, problem = admit_any(fleet, force=self.options.rollout.force), journal.problem
        snapshot = Snapshot(
            time=fleet.now,
            fleet=fleet.fleet,
            mode=fleet.mode,
            source=source.name if source else None,
            store=journal.store.place,
            wanted=ledger.get(ledger.wanted),
            last_valid=ledger.get(ledger.last_valid),
            pause=ledger.fleet_pause(fleet.now),
            gateways=gateway_views(
                gateways, fleet, findings, self.options.interval, self._scraper.states()
            ),
            alerts=(),
            findings=findings,
            checked=reconciler.check.subject,
            revisions=tuple(reversed(ledger.revisions)),
            events=journal.events,
            rollout=rollout,
            other_rollout=None if self._applier.busy or journal.abandoned else ledger.intent,
            write_refusal=f"{refusal.message} {refusal.hint}" if refusal else None,
            generation=ledger.generation,
            held=ledger.held,
            held_count=ledger.held_count,
            caution=self.caution,
            controller_health=reconciler.controller.health,
            next_rollout=next_rollout(ledger),
            shares_history=self.shares_history,
            overrides=override_views(ledger, autosync.watcher.source.config if autosync else None),
            targets=self.outlook.targets,
            certificates=self.outlook.certificates,
        )
        activity = Activity(
            source=source,
            rolling=self._applier.busy,
            abandoned=journal.abandoned,
            doubtful=self._fleet.doubtful,
            store_problem=f"{problem.message} {problem.hint}" if problem else None,
            internal_error=self._tasks.failure,
            has_client_cert=bool(self.options.admin.client_cert),
        )
        return replace(snapshot, alerts=alerts_of(snapshot, fleet, activity))

    async def source(self) -> Reading | None:
        autosync = self._reconciler.autosync
        return await autosync.watcher.source.current() if autosync else None

    async def check(self, *, validate: bool = True) -> tuple[Finding, ...]:
        """Run the standing check now."""
        await self.source()
        return await self._reconciler.check.run(validate=validate)

    async def events(self, limit: int) -> list[Event]:
        return await self._journal.store.events(limit)

    async def plan_push(self, gateways: Sequence[str] = (), *, isolate: bool = False) -> Plan:
        """With `isolate`, or with that option, what has errors is held back."""
        return self._to_show(
            await self._planner.push(await self.source(), gateways, isolate=isolate)
        )

    async def plan_revert(
        self, to: int | None = None, gateways: Sequence[str] = (), keep_targets: bool | None = None
    ) -> Plan:
        return self._to_show(await self._planner.revert(to, gateways, keep_targets))

    async def plan_edit(self, edit: Edit) -> Plan:
        return self._to_show(await self._planner.edit(edit))

    async def open_for_edit(self, entity: str) -> Editable:
        return await self._planner.open_for_edit(entity)

    def _to_show(self, plan: Plan) -> Plan:
        plan = replace(plan, impact=self.traffic.rated(plan.impact))
        return replace(plan, notes=(*plan.notes, self.caution)) if self.caution else plan

    async def apply(
        self,
        plan: Plan,
        *,
        message: str = "",
        resume: bool = False,
        keep_paused: bool = False,
        allow_deletes: bool = False,
        traffic_gate: bool | None = None,
        seen: Sequence[Effect] = (),
    ) -> RolloutView:
        """Returns when the rollout has ended. `snapshot` shows it meanwhile."""
        write = Write(
            plan=plan,
            message=message,
            resume=resume,
            keep_paused=keep_paused,
            allow_deletes=allow_deletes,
            traffic_gate=traffic_gate,
            seen=tuple(seen),
            force=self.options.rollout.force,
        )
        try:
            with self._reconciler.applying(plan):
                outcome = await self._applier.apply(write)
            again = await self._planner.isolator.note_refusal(plan, outcome)
            return replace(outcome, may_isolate=again)
        finally:
            if not self._fleet.started:
                await self._tasks.close()

    def steer(self, order: Order) -> None:
        self._applier.steer(order)

    def require_writable(self) -> None:
        if refusal := admit_any(self._fleet.state(), force=self.options.rollout.force):
            raise refusal

    def require_unpaused(self, plan: Plan, *, resume: bool, keep_paused: bool = False) -> None:
        """So that nobody is asked to confirm a plan that a pause will refuse."""
        write = Write(plan=plan, resume=resume, keep_paused=keep_paused)
        if refusal := admission.paused(write, self._fleet.state()):
            raise refusal

    async def pause(
        self, gateways: Sequence[str] = (), reason: str = "", seconds: float | None = None
    ) -> Pause:
        self.require_writable()  # Under a controller, a pause would only seem to hold.
        names = [self._members.named(name).name for name in gateways]
        return await pauses.pause(self._journal, names, reason, seconds)

    async def resume(self, gateways: Sequence[str] = ()) -> bool:
        """Whether anything was paused."""
        if self.options.read_only:
            raise read_only_refusal()
        journal = self._journal
        held = (await journal.refresh()).gateway_pauses  # A paused pod may be gone by now.
        names = [name if name in held else self._members.named(name).name for name in gateways]
        # The controller first: its webhook may guard the Secrets that hold the pause.
        started = not names and await self._switch.start()
        return await pauses.resume(journal, names) or started

    async def returning(self) -> Returning | None:
        """After a revert: the Kubernetes objects that would bring the config back."""
        controller = self._members.fleet.controller
        return await self._planner.resumes.returning() if controller else None

    async def controller_warnings(self) -> list[str]:
        """What to know before `pause_controller`."""
        return await self._switch.warnings(shares_history=self.shares_history)

    async def pause_controller(self, reason: str = "") -> Pause:
        if self.options.read_only:
            raise read_only_refusal()
        return await self._switch.stop(reason, shares_history=self.shares_history)
