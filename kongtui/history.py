"""`history`: what changed, when, and who did it."""

import time

from engine.config.diff import Change
from engine.history.ledger import KEPT_EVENTS, Event, Revision
from engine.history.timeline import reverts_by_revision
from engine.sync.engine import Engine
from engine.sync.plan import ChangeSet
from engine.sync.words import count
from engine.times import moment
from kongtui import shapes, show
from kongtui.call import Call
from kongtui.output import say

_SUMMARY_SECONDS = 10.0


async def history(call: Call) -> bool:
    given = call.given
    since = moment(given["since"], time.time()) if given["since"] else 0
    engine = await call.open()
    events = [event for event in await engine.events(KEPT_EVENTS) if event.time >= since]
    snapshot = engine.snapshot()
    reverts = reverts_by_revision(events)
    revisions = [r for r in snapshot.revisions if r.time >= since or r.number in reverts]
    call.spinner.show("Comparing revisions")
    changes: dict[int, list[Change]] = {}
    if entity := given["entity"]:
        changes = await _changes(engine, revisions, entity)
        revisions = [revision for revision in revisions if revision.number in changes]
        events = [event for event in events if _concerns(event, entity, changes)]
    if call.json or not given["events"]:
        revisions = await engine.inspector.changelog.summarised(revisions, _SUMMARY_SECONDS)
        if left := sum(1 for r in revisions if r.digest and not r.summary):
            call.spinner.stop()
            say(f"No summary yet for {count(left, 'revision')}. Run this again for more.", err=True)

    def data() -> shapes.Json:
        listed = [shapes.revision_json(revision) for revision in revisions]
        for row in listed:
            row["reverts"] = [shapes.event_json(e) for e in reverts.get(row["number"], ())]
            if entity:
                row["entity_changes"] = shapes.changes_json([ChangeSet((), changes[row["number"]])])
        more = {"events": [shapes.event_json(e) for e in events]} if given["events"] else {}
        return {"revisions": listed, **more}

    def text() -> None:
        if given["events"]:
            show.events(events)
        elif revisions or not snapshot.revisions:
            show.revisions(snapshot, revisions, reverts)
            for number, found in changes.items():
                say(f"\nr{number}")
                show.changes([ChangeSet((), found)])
        else:
            say("No revision matches.")

    call.answer(data, text)
    return True


async def _changes(engine: Engine, revisions: list[Revision], name: str) -> dict[int, list[Change]]:
    changelog = engine.inspector.changelog
    found = {r.number: await changelog.changes_of(r, name) for r in revisions}
    return {number: changes for number, changes in found.items() if changes}


def _concerns(event: Event, entity: str, changes: dict[int, list[Change]]) -> bool:
    if event.action == "revert" and event.revision:
        return any(number > event.revision for number in changes)
    return event.revision in changes or entity.lower() in event.text.lower().split()
