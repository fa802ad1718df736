"""Tells a gateway that someone changed from one that is only behind.

Its config cannot tell: someone may send a config that history knows, such as a reverted one. So
the ledger notes who was in sync. If such a gateway changes before our next write, it has drifted.
"""

from contextlib import suppress

from engine.errors import KongtuiError
from engine.history.journal import Journal
from engine.history.ledger import Ledger
from engine.sync.decide.desired import revision_of
from engine.sync.decide.status import left_sync
from engine.sync.live.members import Members
from engine.sync.live.poller import Gateway
from engine.sync.live.recorder import Recorder

_SPARE_NOTES = 100


class DriftWatch:
    def __init__(self, members: Members, journal: Journal, recorder: Recorder) -> None:
        self._members = members
        self._journal = journal
        self._recorder = recorder

    async def note(self) -> None:
        ledger = self._journal.ledger
        if ledger.intent or not ledger.wanted or self._members.managed:
            return
        gateways = [g for g in self._members if g.reachable and g.writable and g.is_current(ledger)]
        await self._note_synced(ledger, gateways)
        for gateway in gateways:
            if not gateway.sync_status.has_desired and left_sync(gateway.state(ledger), ledger):
                with suppress(KongtuiError):
                    await self._note_drift(gateway)

    async def _note_synced(self, seen: Ledger, gateways: list[Gateway]) -> None:
        synced = {
            g.name: g.node.id
            for g in gateways
            if g.node and g.sync_status.has_desired and not g.sync_status.conflict
            if g.name not in seen.gateway_pauses
            if seen.synced.get(g.name) != g.node.id or g.name in seen.drifted
        }
        if not synced:
            return
        present = {gateway.name for gateway in self._members}

        def note(ledger: Ledger) -> None:
            if _no_rollout_between(seen, ledger):
                # Pods come and go. Another process may know other URLs, so leave some room.
                if len(ledger.synced) > 2 * len(present) + _SPARE_NOTES:
                    ledger.synced = {n: i for n, i in ledger.synced.items() if n in present}
                ledger.synced |= synced
                stale = ledger.drifted.keys() - (ledger.synced.keys() | present) | synced.keys()
                ledger.drifted = {n: k for n, k in ledger.drifted.items() if n not in stale}

        await self._journal.update(note)

    async def _note_drift(self, gateway: Gateway) -> None:
        journal, key = self._journal, gateway.config_key
        seen = journal.ledger
        revision = revision_of(seen, gateway.content(seen), gateway.database)
        if not key or not revision:
            return
        # The last reading may be older than a teammate's push, which the ledger already has.
        await gateway.poll()
        if gateway.has_database and gateway.reachable:
            await self._recorder.read_database(gateway)
        state = gateway.state(seen)

        def note(ledger: Ledger) -> bool:
            sure = state.config_key == key and _no_rollout_between(seen, ledger)
            if sure := sure and left_sync(state, ledger):
                ledger.drifted[gateway.name] = key
            return sure

        if await journal.update(note):
            text = f"{gateway.name} was changed outside kongtui: it now runs r{revision.number}"
            await journal.log("observe", "drifted", text, [gateway.name], revision.number)


def _no_rollout_between(before: Ledger, after: Ledger) -> bool:
    def pushes(ledger: Ledger) -> object:
        return ledger.generation, [(r.number, r.judged) for r in ledger.revisions if r.pushed][-1:]

    return not after.intent and pushes(before) == pushes(after)
