"""The commands that change nothing. Each returns whether all is well."""

import asyncio
from collections.abc import Sequence

import click
import yaml

from engine.compat.shipped import dump_profile
from engine.config.finding import Finding, errors, without, worst_first
from engine.errors import BadInput, KongtuiError, Unreachable
from engine.sync.session import check_offline, check_running_offline
from engine.sync.words import is_stored
from kongtui import shapes, show
from kongtui.annotations import annotate
from kongtui.call import Call
from kongtui.values import split


async def status(call: Call) -> bool:
    engine = await call.survey()
    await asyncio.gather(engine.check(validate=False), engine.read_controller())
    await engine.outlook.refresh()
    if not call.json:  # Only the text has alerts.
        await engine.traffic.sample()
    snapshot = engine.snapshot()
    call.answer(lambda: shapes.status_json(snapshot), lambda: show.status(snapshot))
    if snapshot.controller_health and snapshot.controller_health.broken:
        return False
    return all(gateway.well for gateway in snapshot.gateways) and not errors(snapshot.findings)


async def check(call: Call) -> bool:
    if against := split(call.given["against"]):
        call.spinner.show("Checking")
        given = call.session.source
        found = await (
            check_offline(given, against) if given else _check_fleet_offline(call, against)
        )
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
    source = call.session.source
    found = without(call.options.ignore, source.excusing(found) if source else found)
    failing = ("error", "warning") if call.given["strict"] else ("error",)
    ok = all(finding.severity not in failing for finding in found)
    if call.given["output"] == "github":
        call.spinner.stop()
        annotate(found)
        return ok
    call.answer(
        lambda: {"ok": ok, "findings": [shapes.finding_json(finding) for finding in found]},
        lambda: show.verdict(found),
    )
    return ok


async def _check_fleet_offline(call: Call, against: Sequence[str]) -> tuple[Finding, ...]:
    """Each config that the fleet runs now."""
    try:
        engine = await call.survey()
    except KongtuiError as error:
        error.hint += " To check a file instead of what the fleet runs, give it with -f."
        raise
    gateways = [g for g in engine.snapshot().gateways if g.writable and g.config_hash]
    found: list[Finding] = []
    for name in {g.content or g.config_hash: g.name for g in gateways}.values():
        found += await check_running_offline(await engine.inspector.browse(name), against)
    if not gateways:
        raise BadInput("No gateway's config can be read.", "Give a config with -f.")
    return worst_first(dict.fromkeys(found))


async def export(call: Call) -> bool:
    what, at = call.given["what"], call.given["at"]
    if what and at:
        raise BadInput(f"Give {what} or --at, not both.", "--at picks the revision by its time.")
    engine, what = await call.open(), f"@{at}" if at else what
    known, exporter = engine.snapshot().last_valid, engine.inspector.exporter
    everything, for_deck = call.given["everything"], call.given["file_format"] == "deck"
    if what is None and known and known.outcome == "valid" and not (everything or for_deck):
        what = str(known.number)
    elif what is None or not is_stored(what):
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
