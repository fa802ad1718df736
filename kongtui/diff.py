"""`kongtui diff`: what differs, and what that does to requests."""

import os
from dataclasses import replace

import click
from click.core import ParameterSource

from engine.errors import BadInput
from engine.sync.plan import Comparison, denial
from engine.sync.words import is_stored, some
from kongtui import across, impact, shapes, show
from kongtui.call import Call
from kongtui.output import say
from kongtui.values import split


async def diff(call: Call) -> bool:
    # A variable or the settings may give profiles that are meant for `check`.
    source_of = click.get_current_context().get_parameter_source
    offline = call.given["base"] or source_of("against") is ParameterSource.COMMANDLINE
    comparison = await (_of_sources(call) if offline else _of_the_fleet(call))
    refusal = denial(comparison.impact, call.options.rollout.deny)

    def data() -> shapes.Json:
        return {
            "changes": shapes.changes_json(comparison.sets),
            "unknown": comparison.unknown,
            "others": shapes.others_json(comparison.others),
            "findings": [shapes.finding_json(f) for f in comparison.obstacles],
            **comparison.impact.to_json(),
        }

    call.spinner.stop()
    if call.given["output"] == "markdown":
        impact.markdown(comparison, refusal)
    elif not (refusal and call.json):
        call.answer(data, lambda: _show(comparison))
    if refusal:
        impact.refuse(call, refusal, data() if call.json else {})
    return not comparison.sets and not comparison.unknown


async def _of_sources(call: Call) -> Comparison:
    session, against = call.session, split(call.given["against"])
    base = session.other_source(tuple(map(os.path.expanduser, call.given["base"])))
    if not (base and session.source and against) or call.given["sides"] or call.given["at"]:
        hint = "Write `kongtui diff -f NEW --base OLD --against 3.9`."
        raise BadInput("To compare two sources, give -f, --base and --against.", hint)
    call.spinner.show("Comparing")
    return await session.preview(against).compare(base, session.source)


async def _of_the_fleet(call: Call) -> Comparison:
    given = [f"@{call.given['at']}"] * bool(call.given["at"]) + list(call.given["sides"])
    sides = ["peers" if side == across.NOW else side for side in given]
    if len(sides) > 2:
        raise BadInput("diff compares two things.", "Give A and B, or A and -f SOURCE.")
    if len(sides) < 2 and call.options.sources:
        sides = [*(sides or ["fleet"]), "source"]
    elif len(sides) == 1:
        sides.insert(0, "fleet" if is_stored(sides[0]) else "peers")
    if any(across.fleet_in(side, call.options) for side in sides):
        return await across.compare(call, *sides)
    engine = await call.open()
    if not sides or not all(map(is_stored, sides)):
        await call.survey(engine, contents="fleet" in sides or "peers" in sides)
    if sides:
        comparison = await engine.inspector.compare(*sides)
    else:
        plan = await engine.plan_push()
        unknown = tuple(step.name for step in plan.steps if step.action == "skip")
        comparison = Comparison(plan.title, plan.sets, unknown, (), plan.others, plan.impact)
    if not call.json and (not sides or "fleet" in sides):
        comparison = replace(comparison, impact=await engine.traffic.sampled(comparison.impact))
    return comparison


def _show(comparison: Comparison) -> None:
    say(comparison.title)
    if comparison.sets:
        impact.show(comparison.impact, impact.ROWS_IN_A_DIFF)
    show.changes(comparison.sets)
    show.findings(comparison.obstacles)
    if comparison.unknown:
        say(f"{some(comparison.unknown)} could not be compared.", tone="warning")
    elif not comparison.sets:
        scope = " in what kongtui owns" if comparison.others else ""
        say(f"No differences{scope}.", tone="ok")
    show.others(comparison.others)
