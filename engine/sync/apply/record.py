"""What history says of a rollout, before and after. Only for the holder of the lock."""

from contextlib import suppress
from dataclasses import dataclass, replace

from engine.config.finding import errors, worst_first
from engine.errors import StoreError
from engine.history.journal import Journal
from engine.history.ledger import Ledger, Revision
from engine.kong.failures import GatewayError
from engine.sync.apply import pauses
from engine.sync.apply.progress import Progress
from engine.sync.apply.rollout import Rollout
from engine.sync.decide import transitions
from engine.sync.decide.admission import Write
from engine.sync.live.members import Members
from engine.sync.live.recorder import Recorder
from engine.sync.plan import Desired
from engine.sync.views import RolloutView
from engine.sync.words import cause, count


@dataclass(frozen=True)
class Begun:
    write: Write
    revision: Revision
    before: Ledger


class Record:
    def __init__(self, journal: Journal, members: Members, recorder: Recorder) -> None:
        self._journal = journal
        self._members = members
        self._recorder = recorder

    async def clear_abandoned(self) -> None:
        journal = self._journal
        if intent := (await journal.refresh()).intent:
            problem = "its rollout was cut short"
            await journal.update(
                lambda ledger: transitions.leave_unfinished(ledger, intent.revision, problem)
            )
            text = f"the rollout of r{intent.revision} by {intent.who} did not finish"
            await journal.log("recover", "stopped", text, (), intent.revision)

    async def block(self, write: Write) -> Progress:
        """An attempt that the check stopped."""
        journal, plan, message = self._journal, write.plan, write.message
        problem = cause(errors(plan.findings))
        if plan.config is not None:
            await journal.save(plan.config)
        revision = await journal.update(lambda led: transitions.block(led, plan, problem, message))
        progress = Progress(plan)
        progress.revision = revision.number
        progress.skip_waiting("the check found errors")
        summary = f"r{revision.number} is blocked: {problem}"
        await journal.log(plan.kind, "blocked", summary, (), revision.number, message)
        await self._recorder.tidy()
        progress.finish(False, summary, plan.findings)
        return progress

    async def begin(self, write: Write, progress: Progress) -> Begun:
        """Save what is about to be sent and overwritten, and put the rollout on record."""
        journal, plan, own_pause = self._journal, write.plan, write.own_pause
        assert own_pause
        assert plan.revision
        assert plan.config is not None
        await self.clear_abandoned()
        if write.resume:
            await pauses.lift_for(journal, plan)
        before, databases = journal.ledger, {}
        for step in plan.steps:
            gateway = self._members.get(step.name)
            if gateway and gateway.database:
                databases[step.name] = gateway.database
            if gateway and step.before is not None:
                await self._recorder.save_database(gateway, step.before)
        sent = [*(s.desired for s in plan.steps if s.desired), Desired(plan.revision, plan.config)]
        for config in {desired.config for desired in sent if not desired.revision.number}:
            await journal.save(config)
        revision = await journal.update(
            lambda ledger: transitions.begin(ledger, plan, databases, own_pause, write.message)
        )
        progress.revision = revision.number
        return Begun(write, revision, before)

    async def announce(self, write: Write, progress: Progress) -> None:
        if names := progress.names("waiting"):
            text = f"sending r{progress.revision} to {count(len(names), 'gateway')}"
            kind = write.plan.kind
            await self._journal.log(kind, "started", text, names, progress.revision, write.message)

    async def finish(self, begun: Begun, rollout: Rollout) -> RolloutView:
        write, revision, progress = begun.write, begun.revision, rollout.progress
        plan, name = write.plan, f"r{revision.number}"
        took = progress.names("applied", "unchanged")
        missed = progress.names("skipped", "failed", "rejected", "rolled-back")
        stopped = rollout.stopped if missed or plan.staged else None
        cut_short = stopped or (None if took else "no gateway took it")

        def end(ledger: Ledger) -> None:
            if rollout.failure:
                transitions.reject(ledger, plan, revision, rollout.failure)
            elif cut_short:
                if rollout.refusals and not took:
                    transitions.take_back(ledger, begun.before)
                transitions.leave_unfinished(ledger, revision.number, cut_short)
            else:
                transitions.land(ledger, plan, revision)
            if plan.trial and write.own_pause:
                unchanged = list(ledger.gateway_pauses) if rollout.failure else missed
                transitions.lift(ledger, unchanged, write.own_pause)

        if rollout.failure:
            outcome, summary = "rejected", f"{name} was rejected. {rollout.failure}"
        elif cut_short:
            outcome = "stopped" if stopped else "failed"
            summary = f"{name} did not land: {cut_short}"
        else:
            verb = "is on trial" if plan.trial else "landed"
            outcome, summary = "partial" if missed else "done", f"{name} {verb}"
        summary += f" ({progress.tally()})" if plan.steps else ""
        try:
            await self._journal.update(end)
            if not plan.staged:
                await self._note_refusals(rollout)
            await self._recorder.tidy()
        except StoreError as error:
            outcome, summary = "failed", f"{summary}. {error.message}"
        written = progress.names("applied", "rolled-back", "rejected", "failed")
        await self._journal.log(
            plan.kind, outcome, summary, written, revision.number, write.message
        )
        refused = [
            replace(finding, gateways=(gateway.name,))
            for gateway, rejection in rollout.refusals.items()
            for finding in rejection.findings
        ]
        return progress.finish(outcome == "done", summary, worst_first([*plan.findings, *refused]))

    async def _note_refusals(self, rollout: Rollout) -> None:
        for gateway, rejection in rollout.refusals.items():
            with suppress(GatewayError):
                config, said = rollout.configs[gateway], cause(rejection.findings)
                await self._recorder.note_refusal(gateway, config, rejection.status, said)
