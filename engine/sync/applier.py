"""Applying a plan: the refusals, the lock, and what history says before and after."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from engine.config.finding import errors, worst_first
from engine.errors import Refused, StoreError
from engine.history.ledger import Ledger, Pause, Revision
from engine.history.store import LOCK_WAIT, Held
from engine.kong.failures import GatewayError
from engine.sync import bookkeeping, decide, pauses
from engine.sync.gateway import Gateway
from engine.sync.parts import Parts
from engine.sync.plan import Cargo, Plan
from engine.sync.progress import Progress
from engine.sync.rollout import Order, Rollout
from engine.sync.verifier import Verifier
from engine.sync.views import RolloutView
from engine.sync.words import cause, count, paused_by


class Applier:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._turn = asyncio.Lock()
        self._rollout: Rollout | None = None
        self._early_orders: list[Order] = []
        self.progress: Progress | None = None

    @property
    def busy(self) -> bool:
        return self._turn.locked()

    def steer(self, order: Order) -> None:
        if self._rollout:
            self._rollout.steer(order)
        elif self.busy:
            self._early_orders.append(order)

    async def idle(self) -> None:
        async with self._turn:
            pass

    async def apply(
        self, plan: Plan, message: str, *, resume: bool, may_go_on: Callable[[], str | None]
    ) -> RolloutView:
        journal = self._parts.journal
        _require_current(plan, await journal.refresh(), resume)
        if not plan.blocked and not any(step.cargo for step in plan.steps):
            self.progress = Progress(plan)
            summary = f"Nothing was sent: no gateway can be written to ({self.progress.tally()})"
            return self.progress.finish(False, summary, plan.findings)
        if plan.kind == "push" or plan.trial or plan.repair:
            return await self._with_lock(plan, message, resume, may_go_on)
        # Before the lock: this is what stops a rollout that holds it.
        await pauses.hold_for_revert(journal, message or plan.title.lower())
        try:
            return await self._with_lock(plan, message, resume, may_go_on)
        except Refused as refusal:
            raise Refused(refusal.message, f"{refusal.hint} The fleet is paused now.") from None

    async def _with_lock(
        self, plan: Plan, message: str, resume: bool, may_go_on: Callable[[], str | None]
    ) -> RolloutView:
        journal = self._parts.journal
        try:
            async with asyncio.timeout(LOCK_WAIT):
                await self._turn.acquire()
        except TimeoutError:
            raise Refused("A rollout is under way.", "Wait for it, or abort it.") from None
        try:
            async with journal.writing() as lock:
                before = await journal.refresh()
                _require_current(plan, before, resume)
                if plan.blocked:
                    return await self._block(plan, message)

                def reason_to_stop(ledger: Ledger) -> str | None:
                    pause = ledger.fleet_pause(time.time())
                    return paused_by(pause) if pause and pause != before.pause else may_go_on()

                return await self._roll_out(plan, message, resume, lock, reason_to_stop)
        finally:
            self._rollout, self._early_orders = None, []
            self._turn.release()
            self._parts.tasks.wake.set()

    async def _block(self, plan: Plan, message: str) -> RolloutView:
        journal, problem = self._parts.journal, cause(errors(plan.findings))
        if plan.config is not None:
            await journal.save(plan.config)
        revision = await journal.update(lambda led: bookkeeping.block(led, plan, problem, message))
        self.progress = progress = Progress(plan)
        progress.revision = revision.number
        progress.skip_waiting("the check found errors")
        summary = f"r{revision.number} is blocked: {problem}"
        await journal.log(plan.kind, "blocked", summary, (), revision.number, message)
        await self._parts.recorder.tidy()
        return progress.finish(False, summary, plan.findings)

    async def _roll_out(
        self,
        plan: Plan,
        message: str,
        resume: bool,
        lock: Held,
        reason_to_stop: Callable[[Ledger], str | None],
    ) -> RolloutView:
        parts, journal = self._parts, self._parts.journal
        progress = Progress(plan)
        cargoes = self._cargoes(plan, progress)
        if plan.staged:
            meant = [g for step in plan.steps if step.cargo and (g := parts.roster.get(step.name))]
            await Verifier(parts.roster, parts.judge, parts.options).require_proxies(meant)
        await clear_abandoned(parts)
        if resume:
            await pauses.lift_for(journal, plan)
        before = journal.ledger
        mark = Pause(
            journal.who, time.time(), f"trial: {message or plan.title.lower()}", trial=True
        )
        revision = await self._begin(plan, mark, message)
        progress.revision, self.progress = revision.number, progress
        rollout = self._rollout = Rollout(
            parts, plan, progress, lock, own_pause=mark, reason_to_stop=reason_to_stop
        )
        for order in self._early_orders:
            rollout.steer(order)
        if cargoes:
            text = f"sending r{revision.number} to {count(len(cargoes), 'gateway')}"
            names = [gateway.name for gateway in cargoes]
            await journal.log(plan.kind, "started", text, names, revision.number, message)
        await rollout.run(cargoes)
        return await self._end(plan, revision, rollout, progress, before, mark, message)

    def _cargoes(self, plan: Plan, progress: Progress) -> dict[Gateway, Cargo]:
        """The gateways to write to. Time has passed since the plan was shown."""
        cargoes = {}
        for step in plan.steps:
            gateway = self._parts.roster.get(step.name)
            if not step.cargo:
                continue
            if not gateway:
                progress.set(step.name, "skipped", "it has left the fleet")
            elif step.action == "write" or gateway.mark != step.mark:
                progress.set(gateway, "waiting", step.note)
                cargoes[gateway] = step.cargo
        return cargoes

    async def _begin(self, plan: Plan, mark: Pause, message: str) -> Revision:
        parts = self._parts
        databases = {}
        for step in plan.steps:
            gateway = parts.roster.get(step.name)
            if gateway and gateway.database:
                databases[step.name] = gateway.database
            if gateway and step.before is not None:
                await parts.writer.save_database(gateway, step.before)
        cargoes = [step.cargo for step in plan.steps if step.cargo]
        assert plan.revision
        assert plan.config is not None
        drafts = {
            c.config for c in [*cargoes, Cargo(plan.revision, plan.config)] if not c.revision.number
        }
        for config in drafts:
            await parts.journal.save(config)
        return await parts.journal.update(
            lambda ledger: bookkeeping.begin(ledger, plan, databases, mark, message)
        )

    async def _end(
        self,
        plan: Plan,
        revision: Revision,
        rollout: Rollout,
        progress: Progress,
        before: Ledger,
        mark: Pause,
        message: str,
    ) -> RolloutView:
        parts, name = self._parts, f"r{revision.number}"
        took = progress.names("applied", "unchanged")
        missed = progress.names("skipped", "failed", "rejected", "rolled-back")
        stopped = rollout.stopped if missed or plan.staged else None
        cut_short = stopped or (None if took else "no gateway took it")

        def end(ledger: Ledger) -> None:
            if rollout.failure:
                bookkeeping.reject(ledger, plan, revision, rollout.failure)
            elif cut_short:
                if rollout.refusals and not took:
                    bookkeeping.take_back(ledger, before)
                bookkeeping.leave_unfinished(ledger, revision.number, cut_short)
            else:
                bookkeeping.land(ledger, plan, revision)
            if plan.trial:
                bookkeeping.lift(
                    ledger, list(ledger.gateway_pauses) if rollout.failure else missed, mark
                )

        if rollout.failure:
            outcome, summary = "rejected", f"{name} was rejected. {rollout.failure}"
        elif cut_short:
            outcome, summary = (
                "stopped" if stopped else "failed",
                f"{name} did not land: {cut_short}",
            )
        else:
            verb = "is on trial" if plan.trial else "landed"
            outcome, summary = "partial" if missed else "done", f"{name} {verb}"
        summary += f" ({progress.tally()})" if plan.steps else ""
        try:
            await parts.journal.update(end)
            if not plan.staged:
                await self._note_refusals(plan, rollout)
            await parts.recorder.tidy()
        except StoreError as error:
            outcome, summary = "failed", f"{summary}. {error.message}"
        written = progress.names("applied", "rolled-back", "rejected", "failed")
        await parts.journal.log(plan.kind, outcome, summary, written, revision.number, message)
        refused = [
            replace(f, gateways=(g.name,))
            for g, no in rollout.refusals.items()
            for f in no.findings
        ]
        return progress.finish(outcome == "done", summary, worst_first([*plan.findings, *refused]))

    async def _note_refusals(self, plan: Plan, rollout: Rollout) -> None:
        configs = {step.name: step.cargo.config for step in plan.steps if step.cargo}
        for gateway, rejection in rollout.refusals.items():
            with suppress(GatewayError):
                await self._parts.observer.note_refusal(gateway, configs[gateway.name], rejection)


def _require_current(plan: Plan, ledger: Ledger, resume: bool) -> None:
    require_unpaused(plan, ledger, resume)
    if decide.basis(ledger) != plan.basis:
        message = "Another push or revert landed after this plan was made."
        raise Refused(message, "Nothing was sent. Ask again, for a new plan.")
    bad = decide.barred(ledger, plan.revision.digest) if plan.staged and plan.revision else None
    if bad and not plan.barred:
        message = f"r{bad.number} has this content, and was {bad.outcome} after this plan was made."
        raise Refused(message, "Nothing was sent. Push again if you still want it.")


def require_unpaused(plan: Plan, ledger: Ledger, resume: bool) -> None:
    pause = ledger.fleet_pause(time.time()) if plan.staged else None
    if (pause and pause not in plan.lifts) or (plan.lifts and not resume):
        who = f"The fleet is {paused_by(pause)}" if pause else "A chosen gateway is paused"
        raise Refused(f"{who}.", "Give --resume to lift the pause and go on.")


async def clear_abandoned(parts: Parts) -> None:
    """Close the books on a rollout whose process died. Only for the holder of the lock."""
    journal = parts.journal
    if intent := (await journal.refresh()).intent:
        problem = "its rollout was cut short"
        await journal.update(
            lambda led: bookkeeping.leave_unfinished(led, intent.revision, problem)
        )
        text = f"the rollout of r{intent.revision} by {intent.who} did not finish"
        await journal.log("recover", "stopped", text, (), intent.revision)
