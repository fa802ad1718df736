"""Making and lifting pauses. None of this waits for the write lock."""

import math
import time
from collections.abc import Sequence

from engine.history.journal import Journal
from engine.history.ledger import Ledger, Pause
from engine.sync.plan import Plan
from engine.sync.words import paused_by, some, span


async def pause(
    journal: Journal,
    names: Sequence[str],
    reason: str,
    seconds: float | None = None,
    *,
    revert: bool = False,
) -> Pause:
    """Pause those gateways or, with none, the fleet."""
    now = time.time()
    made = Pause(journal.who, now, reason, now + seconds if seconds else None, revert=revert)

    def longer(current: Pause | None) -> Pause:
        """A short pause must not end someone's longer one when it runs out."""
        lasts = current and made.until and (current.until or math.inf) > made.until
        return current if current and lasts else made

    def change(ledger: Ledger) -> Pause:
        current = {n: p for n in ledger.gateway_pauses if (p := ledger.gateway_pause(n, now))}
        ledger.gateway_pauses = current | {name: longer(current.get(name)) for name in names}
        if names:
            return ledger.gateway_pauses[names[0]]
        ledger.pause = longer(ledger.fleet_pause(now))
        return ledger.pause

    holding = await journal.update(change)
    text = f"paused {some(names) or 'the fleet'}" + (f" for {span(seconds)}" if seconds else "")
    if holding != made:
        text += f"; it was {paused_by(holding)} already, for longer"
    await journal.log("pause", "done", text, names, why=reason)
    return holding


async def resume(journal: Journal, names: Sequence[str]) -> bool:
    """Whether anything was paused."""
    now = time.time()

    def change(ledger: Ledger) -> bool:
        if not names:
            was, ledger.pause = ledger.fleet_pause(now), None
            return was is not None
        held = [name for name in names if ledger.gateway_pause(name, now)]
        ledger.gateway_pauses = {n: p for n, p in ledger.gateway_pauses.items() if n not in names}
        return bool(held)

    if lifted := await journal.update(change):
        await journal.log("resume", "done", f"resumed {some(names) or 'the fleet'}", names)
    return lifted


async def hold_for_revert(journal: Journal, reason: str) -> None:
    """Someone's earlier pause keeps its reason, unless it would run out."""
    current = journal.ledger.fleet_pause(time.time())
    if not current or current.until or journal.ledger.intent:  # Only a new pause stops a rollout.
        await pause(journal, (), reason, revert=True)


async def lift_for(journal: Journal, plan: Plan) -> None:
    ledger = journal.ledger
    # With no pause in its way, a push that is told to resume can only mean the fleet's.
    lifts = plan.lifts or ((plan.pause,) if plan.kind == "push" else ())
    if ledger.pause and ledger.pause in lifts:
        await resume(journal, ())
    meant = [step.name for step in plan.steps if step.desired]
    if paused := [name for name in meant if ledger.gateway_pauses.get(name) in plan.lifts]:
        await resume(journal, paused)
