"""`push` and `revert`, and how any plan is confirmed and applied."""

import signal
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import click

from engine.config.finding import errors
from engine.errors import BadInput, Refused
from engine.history.held import held_names
from engine.sync.engine import Engine
from engine.sync.plan import Plan
from engine.sync.views import Delivery, RolloutView, Snapshot
from kongtui import shapes, show
from kongtui.call import Call
from kongtui.impact import refuse
from kongtui.output import say
from kongtui.process import on_stop_signals
from kongtui.values import split

_NO_REFILL = (
    "Nothing keeps the fleet in sync now, unless `kongtui run` or a console is open. "
    "A DB-less gateway loses this config if it restarts."
)


async def push(call: Call) -> bool:
    if call.given["resume"] and call.given["keep_paused"]:
        raise BadInput("Give --resume or --keep-paused, not both.")
    engine = await _writable(call)
    return await carry_out(call, engine, await engine.plan_push(split(call.given["gateway"])))


async def revert(call: Call) -> bool:
    engine, given = await _writable(call), call.given
    plan = await engine.plan_revert(given["to"], split(given["gateway"]), given["keep_targets"])
    return await carry_out(call, engine, plan)


async def _writable(call: Call) -> Engine:
    engine = await call.open()
    engine.require_writable()
    await call.survey(engine, contents=False)
    call.spinner.show("Planning")
    return engine


def _choices(call: Call) -> dict[str, Any]:
    """An edit has no options about pauses."""
    return {"resume": False, "keep_paused": False, **call.given}


async def carry_out(call: Call, engine: Engine, plan: Plan) -> bool:
    given, snapshot = _choices(call), engine.snapshot()
    asks = not given["yes"] and sys.stdin.isatty()
    if asks or (plan.kind == "push" and not call.json):  # A script's revert must not wait for it.
        plan = replace(plan, impact=await engine.traffic.sampled(plan.impact))
    call.spinner.stop()
    if asks or not call.json:
        show.plan(plan, snapshot, err=call.json)
    if denial := plan.denial:
        refuse(call, denial, plan.impact.to_json())
    engine.require_unpaused(plan, resume=given["resume"], keep_paused=given["keep_paused"])
    if given["resume"] and plan.pause and plan.kind == "push" and snapshot.next_rollout:
        warning = f"{snapshot.next_rollout} That replaces this push. --keep-paused prevents it."
        say(warning, tone="warning", err=True)
    if plan.blocked and (plan.kind == "edit" or not (asks or given["yes"])):
        outcome = _unattempted(plan)
    else:
        if asks and not plan.blocked:
            _confirm(plan, snapshot)
            await engine.poll()  # The operator may have taken long to answer.
        elif not plan.blocked and not given["yes"]:
            raise Refused("There is no terminal to confirm on.", "Give --yes. Nothing was sent.")
        outcome = await _apply(call, engine, plan, asked=asks)

    if outcome.may_isolate and engine.options.rollout.isolate:
        show.findings(errors(outcome.findings), err=call.json)
        say(f"{outcome.summary}\nPlanning again, without what was refused.", err=call.json)
        return await carry_out(call, engine, await engine.plan_push(split(given["gateway"])))
    held = plan.held or ()
    if held and outcome.ok:
        summary = f"{outcome.summary}. Held back: {held_names(held, len(held))}"
        outcome = replace(outcome, ok=False, summary=summary)

    def text() -> None:
        show.findings([finding for finding in outcome.findings if finding not in plan.findings])
        show.rollout(outcome, engine.snapshot())

    listed = shapes.held_json(held, len(held))
    call.answer(lambda: shapes.rollout_json(outcome) | listed | plan.impact.to_json(), text)
    if not plan.blocked and any(gateway.dbmode == "off" for gateway in snapshot.gateways):
        say(_NO_REFILL, err=True)
    return outcome.ok


def _unattempted(plan: Plan) -> RolloutView:
    """A mistyped edit, or a blocked push that nobody confirmed, leaves no trace in history."""
    skipped = tuple(Delivery(step.name, "skipped", "the check found errors") for step in plan.steps)
    view = RolloutView(plan.kind, None, (), "done", None, skipped)
    return replace(view, summary="Blocked: nothing was sent.", findings=plan.findings)


def _confirm(plan: Plan, snapshot: Snapshot) -> None:
    def ask() -> bool:
        if not plan.guards:
            return click.confirm(f"{plan.kind.capitalize()} on {show.where(snapshot)}?", err=True)
        question = f"Type delete to do this on {show.where(snapshot)}"
        return bool(click.prompt(question, "", show_default=False, err=True) == "delete")

    if not agrees(ask):
        raise Refused("Not confirmed.", "Nothing was sent.")


def agrees(ask: Callable[[], bool]) -> bool:
    # asyncio's own handler would only take note of Ctrl-C, and leave the question waiting.
    former = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return ask()
    except click.Abort:
        return False
    finally:
        signal.signal(signal.SIGINT, former)


async def _apply(call: Call, engine: Engine, plan: Plan, *, asked: bool) -> RolloutView:
    given = _choices(call)

    def stop() -> None:
        engine.steer("stop")
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        say("\nStopping after the writes under way. Press Ctrl-C again to quit at once.", err=True)

    on_stop_signals(stop)
    call.spinner.show(lambda: _progress(engine.rollout()))
    return await engine.apply(
        plan,
        message=given["message"],
        resume=given["resume"],
        keep_paused=given["keep_paused"],
        allow_deletes=asked,
        seen=plan.impact.effects if asked else (),
    )


def _progress(rollout: RolloutView | None) -> str:
    if not rollout:
        return "Waiting for the lock"
    states = Counter(delivery.state for delivery in rollout.deliveries)
    done, total = (sum(getattr(d, part) for d in rollout.deliveries) for part in ("done", "total"))
    parts = [f"{number} {state}" for state, number in states.items()]
    parts += [f"{done} of {total} entity writes"] if total else []
    parts += [stage.message for stage in rollout.traffic[-1:] if not stage.verdict]
    return f"{' '.join(rollout.stages[-1:])} ({rollout.phase}): {', '.join(parts)}"
