"""Keeping a fleet: filling empty and pending gateways with what they should run."""

import asyncio
import time
from collections.abc import Callable, Container

from engine.errors import KongtuiError, Refused
from engine.history.ledger import Ledger, Revision
from engine.kong.rejections import Rejected
from engine.sync import decide
from engine.sync.applier import clear_abandoned
from engine.sync.gates import gate_for
from engine.sync.gateway import Gateway
from engine.sync.parts import Parts
from engine.sync.scope import held
from engine.sync.states import against_wanted
from engine.sync.views import Sync
from engine.sync.words import cause
from engine.sync.writer import Attempt

_LONGEST_WAIT = 30.0
_ROUNDS_OF_500 = 6
_WAS = {"empty": "was empty", "pending": "was behind", "drifted": "had drifted"}


class Keeper:
    def __init__(self, parts: Parts, may_go_on: Callable[[], str | None]) -> None:
        self._parts = parts
        self._may_go_on = may_go_on
        self._failures: dict[Gateway, tuple[object, int, float]] = {}
        self.doubtful = False
        """The gateways run only configs that history never saw, so they may be another fleet's."""

    def tick(self, *, rolling: bool, only: Container[str] | None = None) -> None:
        """While a rollout is `rolling`, a gateway on another revision is that rollout's affair."""
        parts, ledger = self._parts, self._parts.journal.ledger
        if parts.journal.abandoned and not rolling:
            parts.tasks.start("recover", self._recover)
        rolling = rolling or ledger.intent is not None
        running = [g for g in parts.roster if g.reachable and g.writable and not g.empty]
        sure = parts.options.self_heal or any(gateway.recognised for gateway in running)
        wanting = [
            (gateway, need)
            for gateway in parts.roster
            if (only is None or gateway.name in only)
            and (need := self._need(gateway))
            and (need == "empty" or not rolling)
        ]
        judged = all(parts.recorder.content(g) or g.trouble for g in running)
        doubtful = bool(wanting and running) and not sure and judged and parts.roster.settled
        if doubtful and not self.doubtful:
            text = "nothing is filled: the gateways run only configs that history has never seen"
            parts.tasks.start("doubt", parts.journal.log, "refill", "held", text)
        self.doubtful = doubtful
        if sure or (parts.roster.settled and not running):
            now = asyncio.get_running_loop().time()
            self._failures = {g: f for g, f in self._failures.items() if f[0] == _situation(g)}
            for gateway, need in wanting:
                if gateway not in self._failures or self._failures[gateway][2] <= now:
                    parts.tasks.start(("fill", gateway), self._fill, gateway, need)

    def _need(self, gateway: Gateway) -> Sync | None:
        parts, ledger, standing = self._parts, self._parts.journal.ledger, gateway.standing
        torn = gateway.database in ledger.half_written
        if not standing.goal or (standing.has_goal and not torn):
            return None
        if not gateway.reachable or not gateway.writable or gateway.writing.locked():
            return None
        if not parts.observer.is_current(gateway) or held(parts.roster, ledger, gateway):
            return None
        state = against_wanted(gateway, parts.recorder.content(gateway), ledger)
        if state == "pending" and not (ledger.wanted or gateway.database):
            state = "drifted"  # With nothing wanted, there is nothing to be behind.
        return (
            state
            if state in ("empty", "pending") or (state == "drifted" and parts.options.self_heal)
            else None
        )

    async def _fill(self, gateway: Gateway, need: Sync) -> None:
        parts, journal = self._parts, self._parts.journal
        goal, situation, started = gateway.standing.goal, _situation(gateway), time.monotonic()
        if not goal:
            return
        roles = {journal.ledger.last_valid: " (last valid)", journal.ledger.wanted: ""}
        what = f"r{goal.number}" + roles.get(goal.number, " (the newest that it can take)")
        first_goals = decide.goals(journal.ledger, gateway.database)[:1]

        def reason_to_stop(ledger: Ledger) -> str | None:
            if decide.goals(ledger, gateway.database)[:1] != first_goals:
                return "what it should run has changed"
            if gateway.mark != situation[0] or (ledger.intent and need != "empty"):
                return "it has changed"
            return self._may_go_on()

        try:
            config = await journal.config_of(goal)
            async with journal.writing() as lock:
                gate = gate_for(gateway, parts.roster, journal, lock, reason_to_stop=reason_to_stop)
                try:
                    wrote = await parts.writer.send(gateway, config, gate, Attempt())
                except Rejected as rejection:
                    # A gateway that is starting may fail for a while, and must not be left empty.
                    if rejection.status >= 500 and self._failed(gateway) < _ROUNDS_OF_500:
                        raise
                    await parts.observer.note_refusal(gateway, config, rejection)
                    text = f"{gateway.name} refused {what}: {cause(rejection.findings)}"
                    await journal.log("refill", "rejected", text, [gateway.name], goal.number)
                    return
        except Refused:
            self._back_off(gateway, situation, grow=False)
        except KongtuiError as error:
            gateway.trouble = f"{what} could not be sent: {error.message}"
            if self._back_off(gateway, situation, grow=True) == 1:
                text = f"{gateway.name} {_WAS[need]}; {gateway.trouble}"
                await journal.log("refill", "failed", text, [gateway.name], goal.number)
        else:
            if wrote:
                gateway.pushes += 1
                gateway.fallbacks += goal.number != journal.ledger.wanted
                took = time.monotonic() - started
                text = f"{gateway.name} {_WAS[need]}; sent {what} in {took:.1f} s"
                await journal.log("refill", "done", text, [gateway.name], goal.number)
            # If it still seems to lack the config, something is amiss, and haste will not help.
            self._back_off(gateway, situation, grow=not wrote)

    def _failed(self, gateway: Gateway) -> int:
        return self._failures[gateway][1] if gateway in self._failures else 0

    def _back_off(self, gateway: Gateway, situation: object, *, grow: bool) -> int:
        failures = self._failed(gateway) + grow
        wait = min(0.25 * 2**failures, _LONGEST_WAIT)
        self._failures[gateway] = (situation, failures, asyncio.get_running_loop().time() + wait)
        return failures

    async def _recover(self) -> None:
        journal = self._parts.journal
        try:
            async with journal.writing():
                await journal.refresh()
                if journal.abandoned:
                    await clear_abandoned(self._parts)
        except KongtuiError:
            await asyncio.sleep(self._parts.options.interval)


def _situation(gateway: Gateway) -> tuple[str | None, Revision | None, int]:
    """A failure counts against a gateway only while this stays the same."""
    return gateway.mark, gateway.standing.goal, gateway.starts
