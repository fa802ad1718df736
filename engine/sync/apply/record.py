"""What history says of a rollout, before and after. Only for the holder of the lock."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from engine.backoff import Backoff
from engine.config.finding import errors, worst_first
from engine.errors import Refused, StoreError
from engine.history.journal import Journal
from engine.history.ledger import Ledger, Revision
from engine.kong.failures import GatewayError
from engine.sync.apply import pauses
from engine.sync.apply.outcome import Outcome, outcome_of
from engine.sync.apply.progress import Progress
from engine.sync.apply.rollout import Rollout
from engine.sync.decide import overrides, transitions
from engine.sync.decide.admission import Write
from engine.sync.decide.held import landing_event
from engine.sync.live.members import Members
from engine.sync.live.recorder import Recorder
from engine.sync.plan import Desired
from engine.sync.views import RolloutView
from engine.sync.words import cause, count

_STORE_RETRY = Backoff(first=0.25, longest=2.0)
_STORE_TRIES = 5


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
            await journal.update_locked(
                lambda ledger: transitions.leave_unfinished(ledger, intent.revision, problem)
            )
            text = f"the rollout of r{intent.revision} by {intent.who} did not finish"
            await journal.log("recover", "stopped", text, (), intent.revision)

    async def block(self, write: Write) -> Progress:
        """An attempt that the check stopped."""
        journal, plan, message = self._journal, write.plan, write.message
        problem = cause(errors(plan.findings))
        for config in (plan.config, plan.base):
            if config is not None:
                await journal.save(config)
        revision = await journal.update_locked(
            lambda led: transitions.block(led, plan, problem, message)
        )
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
        if plan.base is not None and not plan.revision.number:
            await journal.save(plan.base)
        revision = await journal.update_locked(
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
        plan, outcome = write.plan, outcome_of(write.plan, revision, rollout)
        name, summary = outcome.name, outcome.summary
        summary += progress.caveats() if name in ("done", "partial") else ""
        if plan.files is not None:
            with suppress(StoreError):  # Without it, isolation holds back more.
                await self._journal.save(plan.files)
        try:
            await self._store(lambda ledger: _end(ledger, begun, rollout, outcome))
        except Refused as lost:
            name = "stopped"
            summary = (
                f"r{revision.number} did not finish ({progress.tally()}). {lost.message} "
                "Nothing more was written, to gateways or to history."
            )
        except StoreError as error:
            name = "failed"
            summary = (
                f"r{revision.number} did not finish ({progress.tally()}): its result could not be "
                f"recorded. {error.message} {error.hint} Then run this {plan.kind} again."
            )
        else:
            with suppress(StoreError):  # The journal reports it, and the result is on record.
                if not plan.staged:
                    await self._note_refusals(rollout)
                await self._recorder.tidy()
            for override in overrides.ended(begun.before, self._journal.ledger):
                text = f"the override of {overrides.label(override)} has ended"
                await self._journal.log("override", "done", text, (), revision.number)
        written = progress.names("applied", "rolled-back", "rejected", "failed")
        await self._journal.log(plan.kind, name, summary, written, revision.number, write.message)
        if event := landing_event(begun.before, self._journal.ledger):
            await self._journal.log(plan.kind, *event, (), revision.number)
        refused = [
            replace(finding, gateways=(gateway.name,))
            for gateway, rejection in rollout.sender.refusals.items()
            for finding in rejection.findings
        ]
        return progress.finish(name == "done", summary, worst_first([*plan.findings, *refused]))

    async def _store(self, end: Callable[[Ledger], None]) -> None:
        """A short outage of the store must not undo a good rollout."""
        for failures in range(1, _STORE_TRIES):
            try:
                return await self._journal.update_locked(end)
            except Refused:
                raise
            except Exception:
                await asyncio.sleep(_STORE_RETRY.delay(failures))
        return await self._journal.update_locked(end)

    async def _note_refusals(self, rollout: Rollout) -> None:
        for gateway, rejection in rollout.sender.refusals.items():
            with suppress(GatewayError):
                config, said = rollout.sender.configs[gateway], cause(rejection.findings)
                await self._recorder.note_refusal(gateway, config, rejection.status, said)


def _end(ledger: Ledger, begun: Begun, rollout: Rollout, outcome: Outcome) -> None:
    write, plan, revision = begun.write, begun.write.plan, begun.revision
    if rollout.progress.failure:
        transitions.reject(ledger, plan, revision, rollout.progress.failure)
    elif outcome.cut_short:
        if rollout.sender.refusals and not outcome.took:
            transitions.take_back(ledger, begun.before)
        transitions.leave_unfinished(ledger, revision.number, outcome.cut_short)
    else:
        transitions.land(ledger, plan, revision)
        if not plan.trial:
            ledger.synced |= rollout.sender.node_ids
    if plan.trial and write.own_pause:
        unchanged = list(ledger.gateway_pauses) if rollout.progress.failure else outcome.missed
        transitions.lift(ledger, unchanged, write.own_pause)
