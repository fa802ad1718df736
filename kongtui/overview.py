"""`status --all-fleets`."""

from engine.config.finding import errors
from engine.sync.fleet_row import COLUMNS, FleetRow
from engine.sync.overview import Overview
from kongtui import shapes
from kongtui.call import Call
from kongtui.output import table

_STATES = {"well": "ok", "waiting": "unknown"}


async def status(call: Call) -> bool:
    call.spinner.show("Reading every fleet")
    rows = await Overview(call.options).read()
    ok = all(map(_is_well, rows))
    call.answer(
        lambda: {"ok": ok, "fleets": [_row_json(row) for row in rows]},
        lambda: table(
            ("FLEET", "STATE", *COLUMNS, ""),
            (
                (row.name, _state(row), *(text or None for text in row.cells.values()), row.problem)
                for row in rows
            ),
        ),
    )
    return ok


def _state(row: FleetRow) -> str:
    return _STATES.get(row.level, row.level)


def _is_well(row: FleetRow) -> bool:
    """A pause or a warning is shown, but as in `status`, it is no failure."""
    snapshot = row.snapshot
    if not snapshot or row.level == "error":
        return False
    if snapshot.controller_health and snapshot.controller_health.broken:
        return False
    return all(gateway.well for gateway in snapshot.gateways) and not errors(snapshot.findings)


def _row_json(row: FleetRow) -> shapes.Json:
    revision = row.revision
    return {
        "name": row.name,
        "ok": _is_well(row),
        "state": _state(row),
        "problem": row.problem or None,
        "revision": revision and revision.number,
        "commit": shapes.commit_json(revision.commit if revision else None),
        "status": shapes.status_json(row.snapshot) if row.snapshot else None,
    }
