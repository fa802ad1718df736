"""`pause` and `resume`. Each returns whether all is well."""

import math
import sys
import time
from dataclasses import asdict

import click

from engine.errors import BadInput, Refused
from engine.sync.notices import after_resume, pause_reach
from engine.sync.words import paused_by, some, span
from kongtui import shapes, show
from kongtui.call import Call
from kongtui.output import say
from kongtui.values import split
from kongtui.writing import agrees

_OBJECTS_SHOWN = 20


async def pause(call: Call) -> bool:
    given, names = call.given, split(call.given["gateways"])
    if given["controller"] and (names or given["seconds"]):
        hint = "The controller manages every gateway, and only `kongtui resume` starts it again."
        raise BadInput("--controller cannot be used with gateway names or --for.", hint)
    engine = await call.open()
    if given["controller"]:
        call.spinner.show("Waiting for the controller's pods to stop")
        made = await engine.pause_controller(given["reason"])
        call.spinner.stop()
        for warning in await engine.controller_warnings():
            say(warning, tone="warning", err=True)
    else:
        made = await engine.pause(names, given["reason"], given["seconds"])
    if engine.caution:
        say(engine.caution, tone="warning", err=True)
    if names:
        text = f"Paused {some(names)}: nothing is written there until `kongtui resume {names[0]}`."
    else:
        text = f"Paused {show.where(engine.snapshot())}: nothing new rolls out until it is resumed."
    if made.until:
        text += f" It resumes automatically in {span(made.until - time.time() + 1)}."
    if given["seconds"] and (made.until or math.inf) > made.time + given["seconds"] + 1:
        text += f" It was {paused_by(made)} already, and that longer pause stays."
    if reach := pause_reach(engine.snapshot()):
        text += f"\n{reach}"
    data = {"ok": True, "paused": True, "gateways": names, "pause": shapes.pause_json(made)}
    data["shared"] = engine.shares_history
    call.answer(lambda: data, lambda: say(text))
    return True


async def resume(call: Call) -> bool:
    engine, names = await call.open(), split(call.given["gateways"])
    coming = after_resume(engine.snapshot(), names)
    returning = None if names else await engine.returning()
    call.spinner.stop()
    for index, line in enumerate(returning.lines(_OBJECTS_SHOWN) if returning else ()):
        warns = returning and returning.likely
        say("  " * bool(index) + line, tone="warning" if warns else "ok", err=True)
    if returning and returning.likely and not call.given["yes"] and sys.stdin.isatty():
        if not agrees(lambda: click.confirm("Resume anyway?", err=True)):
            raise Refused("Not confirmed.", "Nothing was resumed.")
    lifted = await engine.resume(names)
    snapshot, coming = engine.snapshot(), coming if lifted else None
    what = some(names) or show.where(snapshot)
    still = [gateway.name for gateway in snapshot.gateways if gateway.pause]

    def text() -> None:
        say(f"Resumed {what}." if lifted else f"There was no pause on {what}.")
        if coming:
            say(coming, tone="warning")
        if still:
            say(f"Still paused, until resumed by name: {', '.join(still)}.")

    data = {"ok": True, "paused": False, "gateways": names, "changed": lifted, "next": coming}
    data["returning"] = asdict(returning) if returning else None
    call.answer(lambda: data, text)
    return True
