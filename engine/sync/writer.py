"""Bringing one gateway to one config, in whichever way its dbmode calls for."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from engine.config.finding import errors
from engine.config.model import Config
from engine.errors import KongtuiError, StoreError
from engine.history.ledger import Ledger
from engine.kong.database.apply import SyncFailed, apply_sync
from engine.kong.database.plan import SyncPlan, plan_sync
from engine.kong.database.read import read_live
from engine.kong.rejections import Rejected, explain_entity
from engine.kong.whole import send_whole
from engine.options import RolloutOptions
from engine.sync.gateway import Gateway
from engine.sync.journal import Journal
from engine.sync.judge import Judge
from engine.sync.recorder import Recorder
from engine.sync.roster import Roster
from engine.sync.words import count

Gate = Callable[[], Awaitable[None]]
"""Awaited before each write. Raises `Refused` if the write must not be made."""

_PLAN_LIFE = 5.0
"""Short, since a plan holds the seconds that a key has left."""


@dataclass
class Attempt:
    """Filled in as a write goes, so that it tells how far a failed one got."""

    undoing: bool = False
    """It puts back what the gateway ran, which needs no check."""
    begun: bool = False
    """Something was sent, so the gateway may have changed."""
    before: Config | str | None = None
    """What it ran, or its digest. None if it was empty."""
    done: int = 0
    total: int = 0


class Writer:
    def __init__(
        self,
        roster: Roster,
        journal: Journal,
        judge: Judge,
        recorder: Recorder,
        options: RolloutOptions,
    ) -> None:
        self._roster = roster
        self._journal = journal
        self._judge = judge
        self._recorder = recorder
        self._options = options
        self._databases: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._last_plan: tuple[object, SyncPlan] | None = None

    async def send(self, gateway: Gateway, config: Config, gate: Gate, attempt: Attempt) -> bool:
        """False if it had the config. Raises `Rejected`, `GatewayError` or what `gate` does."""
        async with gateway.writing:
            await gateway.poll()
            if gateway.failure:
                raise gateway.failure
            if not attempt.undoing and (refusals := await self._judge.errors(gateway, config)):
                if gateway.has_database or not await self._judge.has(gateway, config):
                    raise Rejected(refusals)  # It was upgraded since the plan was made.
            try:
                if not gateway.has_database:
                    return await self._send_whole(gateway, config, gate, attempt)
                # Nodes that may share a database take turns, so that the second finds it written.
                # Only its name is compared, since one host can have several.
                assert gateway.node
                async with self._databases[str(gateway.node.database).rpartition("/")[2]]:
                    return await self._sync(gateway, config, gate, attempt)
            except Rejected as rejection:
                findings = await self._judge.masked(rejection.findings, config)
                raise Rejected(findings, rejection.status) from None

    async def _send_whole(
        self, gateway: Gateway, config: Config, gate: Gate, attempt: Attempt
    ) -> bool:
        if await self._judge.has(gateway, config):
            return False
        if self._recorder.unread(gateway):
            try:
                await self._recorder.record(gateway)
            except KongtuiError as error:
                if not self._options.force:
                    message = f"its config could not be saved first: {error.message}"
                    raise KongtuiError(message, "--force overwrites it all the same.") from None
            if await self._judge.has(gateway, config):
                return False
        rendered = await self._judge.rendered(gateway, config)
        attempt.before = self._recorder.content(gateway)
        await self._journal.remember(gateway.mark_for(rendered.hash), config.digest)

        async def begin() -> None:
            await gate()
            attempt.begun = True

        try:
            await send_whole(gateway.admin, rendered, begin)
        except KongtuiError:
            if attempt.begun:
                await gateway.poll()
            raise
        await gateway.poll()
        return True

    async def plan_database(self, gateway: Gateway, config: Config) -> SyncPlan:
        live = await read_live(gateway.admin, config.tables)
        ours = gateway.owned.config if gateway.owned else Config()
        # The plan reads what the database holds too, which needs those schemas as well.
        types, plugins = {*config.tables, *ours.tables}, config.plugin_names | ours.plugin_names
        profile = await self._judge.profile_for(gateway, types, plugins)
        facts = await self._judge.rendered(gateway, config), live, profile, self._judge.shapes
        passwords, now = await self._judge.passwords(config, ours), time.time()
        # With --yes or live sync, the plan that was checked is still good when it is carried out.
        if last := self._last_plan:
            given, plan = last
            if now - plan.layout.read_at < _PLAN_LIFE and given == (facts, passwords):
                return plan
        plan = await asyncio.to_thread(
            plan_sync, *facts, adopt=self._options.adopt, now=now, passwords=passwords
        )
        self._last_plan = (facts, passwords), plan
        return plan

    async def save_database(self, gateway: Gateway, before: Config) -> None:
        """Keep what a sync is about to change, unless a pushed revision says it all."""
        known = self._journal.ledger.with_digest(self._recorder.content(gateway))
        ours = gateway.owned.config if gateway.owned else None
        adopts = ours is None or (len(before), before.owner) != (len(ours), ours.owner)
        torn = gateway.database in self._journal.ledger.half_written
        if not torn and (adopts or not any(revision.pushed for revision in known)):
            await self._recorder.file(gateway, before)

    async def _sync(self, gateway: Gateway, config: Config, gate: Gate, attempt: Attempt) -> bool:
        plan, self._last_plan = await self.plan_database(gateway, config), None
        if refusals := errors(plan.findings):
            raise Rejected(refusals)
        database = gateway.database or ""
        torn = database in self._journal.ledger.half_written
        names = {database} | (self._twins(gateway) - {*self._journal.ledger.half_written})

        def begin(ledger: Ledger) -> None:
            ledger.half_written = sorted({*ledger.half_written, *names})

        def end(ledger: Ledger) -> None:
            ledger.half_written = [other for other in ledger.half_written if other not in names]
            ledger.database_written = max(time.time(), ledger.database_written + 1e-3)

        def progress(done: int, total: int) -> None:
            attempt.done, attempt.total = done, total

        if plan.writes:
            await gate()
            if len(plan.before):
                await self._recorder.read_database(gateway, config)
                await self.save_database(gateway, plan.before)
            await self._journal.update(begin)
            attempt.before, attempt.begun = plan.before, True
            try:
                lag = gateway.node.lag if gateway.node else 0
                await apply_sync(gateway.admin, plan, gate=gate, progress=progress, lag=lag)
            except SyncFailed as failure:
                attempt.begun = bool(failure.left)
                if not failure.left and not torn:
                    with suppress(StoreError):
                        await self._journal.update(end)
                raise await self._explain(failure, config, plan.before) from None
        if plan.writes or torn:
            await self._journal.update(end)
        await self._recorder.read_database(gateway, config)
        # The digest is the quicker proof, but cannot foretell what Kong makes up.
        foretold = await asyncio.to_thread(lambda: plan.after.digest)
        as_planned = gateway.owned and gateway.owned.config.digest == foretold
        if gateway.mark and (as_planned or await self._judge.has(gateway, config)):
            await self._journal.remember(gateway.mark, config.digest)
        return bool(plan.writes)

    def _twins(self, gateway: Gateway) -> set[str]:
        """Other nodes that seem to share its database, and can mend that if this one dies."""
        return {
            other.database
            for other in self._roster
            if other.database and gateway.shares_database(other) and other.last_mark == gateway.mark
        }

    async def _explain(self, failure: SyncFailed, config: Config, before: Config) -> KongtuiError:
        masker = self._judge.masker(config, before, show=False)
        if failure.left:
            left = f"{count(len(failure.left), 'write')} could not be undone"
            message = f"{failure.message}; {left}: {', '.join(failure.left)}"
            return KongtuiError(masker.text(message), "Push again to finish or undo them.")
        if failure.stopped:
            return failure.stopped
        if failure.rejected and failure.entity and failure.reply:
            findings = explain_entity(failure.reply, config, failure.entity)
            return Rejected([masker.finding(f) for f in findings], failure.reply.status)
        return KongtuiError(masker.text(failure.message) + "; its writes were undone", failure.hint)
