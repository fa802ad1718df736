"""The commands that change nothing. Each returns whether all is well."""

import asyncio
from dataclasses import replace

import click
import yaml

from engine.compat.shipped import dump_profile
from engine.config.finding import errors
from engine.errors import BadInput, KongtuiError, Unreachable
from engine.history.ledger import KEPT_EVENTS
from engine.sync.plan import Comparison
from engine.sync.session import rehearse
from engine.sync.words import revision_number, some
from kongtui import impact, shapes, show
from kongtui.call import Call
from kongtui.output import say
from kongtui.values import split


async def status(call: Call) -> bool:
    engine = await call.survey()
    await asyncio.gather(engine.check(validate=False), engine.read_controller())
    await engine.outlook.refresh()
    snapshot = engine.snapshot()
    call.answer(lambda: shapes.status_json(snapshot), lambda: show.status(snapshot))
    if snapshot.controller_health and snapshot.controller_health.broken:
        return False
    return all(gateway.well for gateway in snapshot.gateways) and not errors(snapshot.findings)


async def check(call: Call) -> bool:
    if against := split(call.given["against"]):
        if not call.session.source:
            raise BadInput("--against needs a config to check.", "Give one with -f.")
        call.spinner.show("Checking")
        found = await rehearse(call.session.source, against)
    else:
        try:
            engine = await call.survey()
        except KongtuiError as error:
            if call.options.sources and (
                isinstance(error, Unreachable) or not call.session.fleets()
            ):
                error.hint += " To check with no gateway, add --against 3.9."
            raise
        call.spinner.show("Checking")
        found = await engine.check()
    ok = not errors(found)
    call.answer(
        lambda: {"ok": ok, "findings": [shapes.finding_json(finding) for finding in found]},
        lambda: show.verdict(found),
    )
    return ok


async def diff(call: Call) -> bool:
    sides = list(call.given["sides"])
    if len(sides) > 2:
        raise BadInput("diff compares two things.", "Give A and B, or A and -f SOURCE.")
    if len(sides) < 2 and call.options.sources:
        sides = [*(sides or ["fleet"]), "source"]
    elif len(sides) == 1:
        sides.insert(0, "peers" if revision_number(sides[0]) is None else "fleet")
    engine = await call.open()
    if not sides or None in map(revision_number, sides):
        await call.survey(engine, contents="fleet" in sides or "peers" in sides)
    if sides:
        comparison = await engine.inspector.compare(*sides)
    else:
        plan = await engine.plan_push()
        unknown = tuple(step.name for step in plan.steps if step.action == "skip")
        comparison = Comparison(
            plan.title, plan.sets, unknown, others=plan.others, impact=plan.impact
        )

    if not call.json and (not sides or "fleet" in sides):
        comparison = replace(comparison, impact=await engine.traffic.sampled(comparison.impact))

    def text() -> None:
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

    call.answer(
        lambda: {
            "changes": shapes.changes_json(comparison.sets),
            "unknown": comparison.unknown,
            "others": shapes.others_json(comparison.others),
            "findings": [shapes.finding_json(f) for f in comparison.obstacles],
            **comparison.impact.to_json(),
        },
        text,
    )
    return not comparison.sets and not comparison.unknown


async def history(call: Call) -> bool:
    engine = await call.open()
    snapshot = engine.snapshot()
    data = {"revisions": [shapes.revision_json(revision) for revision in snapshot.revisions]}
    if call.given["events"]:
        events = await engine.events(KEPT_EVENTS)
        data["events"] = [shapes.event_json(event) for event in events]
        call.answer(lambda: data, lambda: show.events(events))
    else:
        call.answer(lambda: data, lambda: show.revisions(snapshot))
    return True


async def export(call: Call) -> bool:
    engine, what = await call.open(), call.given["what"]
    known, exporter = engine.snapshot().last_valid, engine.inspector.exporter
    everything, for_deck = call.given["everything"], call.given["file_format"] == "deck"
    if what is None and known and known.outcome == "valid" and not (everything or for_deck):
        what = str(known.number)
    elif what is None or revision_number(what) is None:
        await call.survey(engine, contents=False)
    elif for_deck:
        await engine.poll(require=False)  # A file for decK is spelled for one version.
    if for_deck:
        workspace = call.options.admin.workspace
        file = await exporter.for_deck(what or "peers", workspace, everything=everything)
    else:
        file = await exporter.for_kong(what or "peers", everything=everything)
    text = file.text
    masked = {} if call.options.show_secrets or for_deck else {"_comment": "Secrets are masked."}
    call.spinner.stop()
    show.findings(file.findings, err=True)
    call.answer(
        lambda: masked | yaml.load(text, yaml.CSafeLoader), lambda: click.echo(text, nl=False)
    )
    return True


async def profile(call: Call) -> bool:
    engine = await call.survey(contents=False)
    text = dump_profile(await engine.inspector.profile(call.given["gateway"]))
    call.spinner.stop()
    click.echo(text, nl=False)
    return True
