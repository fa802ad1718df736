"""Gives an empty or pending gateway what it should run."""

import asyncio
import time
from collections.abc import Container

from engine.backoff import Backoff
from engine.config.model import Config
from engine.errors import KongtuiError, Refused
from engine.history.journal import Journal
from engine.history.ledger import Revision
from engine.sync.apply.applier import Applier
from engine.sync.decide.admission import Write, pause_on
from engine.sync.decide.state import FleetState
from engine.sync.decide.status import refill_need
from engine.sync.live.members import Members
from engine.sync.live.poller import Gateway
from engine.sync.live.recorder import Recorder
from engine.sync.loop.healing import Healing
from engine.sync.plan import Desired, Plan, Step
from engine.sync.views import Delivery, Sync
from engine.tasks import Tasks

_RETRY = Backoff(first=0.25, longest=30.0)
_ROUNDS_OF_500 = 6
_WAS = {"empty": "was empty", "pending": "was behind", "drifted": "had drifted"}


class Refill:
    def __init__(
        self,
        members: Members,
        journal: Journal,
        applier: Applier,
        recorder: Recorder,
        healing: Healing,
        *,
        self_heal: bool,
    ) -> None:
        self._members = members
        self._journal = journal
        self._applier = applier
        self._recorder = recorder
        self._healing = healing
        self._self_heal = self_heal
        self._failures: dict[Gateway, tuple[object, int, float]] = {}

    def tick(
        self, tasks: Tasks, fleet: FleetState, *, rolling: bool, only: Container[str] | None = None
    ) -> None:
        """During a rollout only empty gateways are filled. The others are left to that rollout."""
        members, ledger = self._members, fleet.ledger
        rolling = rolling or ledger.intent is not None
        now = asyncio.get_running_loop().time()
        self._failures = {g: f for g, f in self._failures.items() if f[0] == _situation(g)}
        for gateway in members:
            need = self._need(gateway, fleet) if only is None or gateway.name in only else None
            if need and (need == "empty" or not rolling):
                if gateway not in self._failures or self._failures[gateway][2] <= now:
                    tasks.start(("fill", gateway), self._fill, gateway, need)

    def _need(self, gateway: Gateway, fleet: FleetState) -> Sync | None:
        ledger = fleet.ledger
        if gateway.sync_status.has_desired and gateway.database not in ledger.half_written:
            return None  # The usual case, so a large fleet costs little.
        if not gateway.reachable or not gateway.is_current(ledger):
            return None
        state = gateway.state(ledger)
        if pause_on(state, fleet):
            return None
        return refill_need(state, ledger, self_heal=self._self_heal)

    async def _fill(self, gateway: Gateway, need: Sync) -> None:
        journal, ledger = self._journal, self._journal.ledger
        revision, situation = gateway.sync_status.desired, _situation(gateway)
        if not revision:
            return
        roles = {ledger.last_valid: " (last valid)", ledger.wanted: ""}
        what = f"r{revision.number}" + roles.get(revision.number, " (the newest that it can take)")
        started, names = time.monotonic(), [gateway.name]
        try:
            config = await journal.config_of(revision)
            desired = Desired(revision, config)
            if need == "drifted" and not await self._healing.goes_on(gateway, desired):
                self._back_off(gateway, situation, grow=True)
                return
            plan = _plan(gateway.name, situation[0], desired, need)
            outcome = await self._applier.apply(Write(plan=plan, unasked=True, start=ledger))
            (delivery,) = outcome.deliveries
            if need == "drifted":
                self._healing.note(delivery)
            if delivery.state == "rejected" and await self._is_final(gateway, config, delivery):
                text = f"{gateway.name} refused {what}: {delivery.message}"
                await journal.log("refill", "rejected", text, names, revision.number)
                return
        except Refused as refusal:
            delivery = Delivery(gateway.name, "skipped", refusal.message)
        except KongtuiError as error:
            delivery = Delivery(gateway.name, "failed", error.message)
        if delivery.state == "applied":
            gateway.fallbacks += revision.number != journal.ledger.wanted
            text = f"{gateway.name} {_WAS[need]}; sent {what} in {time.monotonic() - started:.1f} s"
            await journal.log("refill", "done", text, names, revision.number)
        # If it is unchanged and still seems to lack the config, a quick retry will not help.
        grow = delivery.state not in ("applied", "skipped")
        failures = self._back_off(gateway, situation, grow=grow)
        if delivery.state in ("failed", "rejected"):
            gateway.trouble = f"{what} could not be sent: {delivery.message}"
            if failures == 1:
                text = f"{gateway.name} {_WAS[need]}; {gateway.trouble}"
                await journal.log("refill", "failed", text, names, revision.number)

    async def _is_final(self, gateway: Gateway, config: Config, refusal: Delivery) -> bool:
        """Put a refusal on record, unless it is worth another try."""
        # A gateway that is starting may answer 500 for a while, and must not be left empty.
        if refusal.status >= 500 and self._failed(gateway) < _ROUNDS_OF_500:
            return False
        await self._recorder.note_refusal(gateway, config, refusal.status, refusal.message)
        return True

    def _failed(self, gateway: Gateway) -> int:
        return self._failures[gateway][1] if gateway in self._failures else 0

    def _back_off(self, gateway: Gateway, situation: object, *, grow: bool) -> int:
        failures = self._failed(gateway) + grow
        wait = _RETRY.delay(failures + 1)
        self._failures[gateway] = (situation, failures, asyncio.get_running_loop().time() + wait)
        return failures


def _plan(name: str, config_key: str | None, desired: Desired, need: Sync) -> Plan:
    return Plan(
        kind="refill",
        title=f"Refill {name}",
        revision=desired.revision,
        config=desired.config,
        steps=(Step(name, "write", desired=desired, config_key=config_key),),
        repair=True,
        refills=need,
    )


def _situation(gateway: Gateway) -> tuple[str | None, Revision | None, int]:
    """A failure counts against a gateway only while this stays the same."""
    return gateway.config_key, gateway.sync_status.desired, gateway.starts
