"""Bringing a database gateway to a config, entity by entity."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress
from functools import partial

from engine.config.finding import errors
from engine.config.model import Config
from engine.errors import KongtuiError, Refused, StoreError
from engine.history.journal import Journal
from engine.history.ledger import Ledger
from engine.kong.database.apply import SyncFailed, apply_sync
from engine.kong.database.plan import SyncPlan
from engine.kong.rejections import Rejected, explain_entity
from engine.sync.apply.attempt import Attempt, BeforeWrite
from engine.sync.live.compare import Comparer
from engine.sync.live.members import Members
from engine.sync.live.poller import Gateway
from engine.sync.live.recorder import Recorder
from engine.sync.live.secrets import Secrets
from engine.sync.planning.database import DatabasePlanner
from engine.sync.words import count, fields_in


class DatabaseWriter:
    def __init__(
        self,
        members: Members,
        journal: Journal,
        planner: DatabasePlanner,
        recorder: Recorder,
        comparer: Comparer,
        secrets: Secrets,
    ) -> None:
        self._members = members
        self._journal = journal
        self._planner = planner
        self._recorder = recorder
        self._comparer = comparer
        self._secrets = secrets
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def send(
        self, gateway: Gateway, config: Config, gate: BeforeWrite, attempt: Attempt
    ) -> bool:
        # Nodes that may share a database take turns, so that the second finds it written.
        # Only its name is compared, since one host can have several.
        assert gateway.node
        async with self._turns[str(gateway.node.database).rpartition("/")[2]]:
            return await self._sync(gateway, config, gate, attempt)

    async def _sync(
        self, gateway: Gateway, config: Config, gate: BeforeWrite, attempt: Attempt
    ) -> bool:
        plan = await self._planner.take(gateway, config)
        if refusals := errors(plan.findings):
            raise Rejected(refusals)
        database = gateway.database or ""
        half_written = database in self._journal.ledger.half_written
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
                await self._recorder.read_database(gateway, config, reuse=True)
                await self._recorder.save_database(gateway, plan.before)
            await self._journal.update_locked(begin)
            attempt.before, attempt.begun = plan.before, True
            try:
                lag = gateway.node.lag if gateway.node else 0
                await apply_sync(
                    gateway.admin,
                    plan,
                    gate=gate,
                    undo_gate=partial(gate, restoring=True),
                    progress=progress,
                    lag=lag,
                )
            except SyncFailed as failure:
                attempt.begun = bool(failure.left)
                if not failure.left and not half_written:
                    with suppress(StoreError, Refused):
                        await self._journal.update_locked(end)
                raise await self._explain(failure, config, plan.before) from None
        if plan.writes or half_written:
            await self._journal.update_locked(end)
        written = {ref[0] for write in plan.writes for ref in (write.ref, *write.takes)}
        await self._recorder.read_database(gateway, config, written=written)
        # The digest is the quicker proof, but cannot predict what Kong makes up.
        expected = await asyncio.to_thread(lambda: plan.after.digest)
        as_planned = gateway.owned and gateway.owned.config.digest == expected
        config_key = gateway.config_key
        known = as_planned or await self._comparer.has(gateway, config)
        if config_key and (known or await self._is_its_look(gateway, config, plan, attempt)):
            await self._journal.remember(config_key, config.digest)
        return bool(plan.writes)

    async def _is_its_look(
        self, gateway: Gateway, config: Config, sent: SyncPlan, attempt: Attempt
    ) -> bool:
        """Kong may give back other values than it was sent. That is then how the config looks.

        Any other difference is someone's change, and stays drift.
        """
        again = await self._planner.take(gateway, config)
        written = {write.ref for write in sent.writes}
        if not again.writes or not all(write.ref in written for write in again.writes):
            return False
        masker = self._secrets.masker(config, again.before, show=False)
        changes = await asyncio.to_thread(again.changes, masker)
        if any(change.action != "update" for change in changes):
            return False
        fields = await asyncio.to_thread(fields_in, changes)
        if attempt.restores and not attempt.undoing and again.before.digest == sent.before.digest:
            message = f"Kong took the writes, but nothing changed. It still has another {fields}"
            raise KongtuiError(message, "Kong, or a plugin, sets that value by itself.")
        attempt.remark = f"Kong gives back another {fields} than it was sent"
        await self._journal.log("observe", "observed", attempt.remark, [gateway.name])
        return True

    def _twins(self, gateway: Gateway) -> set[str]:
        """Other nodes that seem to share its database, and can repair it if this one dies."""
        return {
            other.database
            for other in self._members
            if other.database
            and gateway.shares_database(other)
            and other.last_config_key in (gateway.config_key, None)
        }

    async def _explain(self, failure: SyncFailed, config: Config, before: Config) -> KongtuiError:
        masker = self._secrets.masker(config, before, show=False)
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
