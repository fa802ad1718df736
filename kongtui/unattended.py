"""`kongtui run`: auto-sync with no screen, until a signal ends it."""

import asyncio
import json
import logging
import sys
from contextlib import AsyncExitStack, suppress
from typing import Any

from engine.sync.engine import Engine
from engine.sync.views import Snapshot
from engine.text import printable
from kongtui import shapes, show
from kongtui.call import Call
from kongtui.process import on_stop_signals

log = logging.getLogger("kongtui")
_LEVELS = {"error": logging.ERROR, "warning": logging.WARNING, "info": logging.INFO}
_SNAPSHOT_SECONDS = 1.0


async def run(call: Call) -> bool:
    handler = logging.StreamHandler(sys.stderr)
    as_json = (call.given["log_format"] or call.given["output"]) == "json"
    handler.setFormatter(_JsonLines() if as_json else _TextLines())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    stop, opening = asyncio.Event(), asyncio.create_task(call.open())

    def end() -> None:
        stop.set()
        opening.cancel()  # It may be waiting for a pipe or a cluster.

    on_stop_signals(end)
    await asyncio.wait([opening])
    call.spinner.stop()
    if not opening.cancelled():
        engine = opening.result()
        while await _keep(call, engine, stop):
            engine = await call.session.open(engine.snapshot().fleet)
    log.info("stopping")
    call.answer(lambda: {"ok": True}, lambda: None)
    return True


async def _keep(call: Call, engine: Engine, stop: asyncio.Event) -> bool:
    """Returns True if the fleet must be opened again."""
    async with AsyncExitStack() as stack:
        if address := call.given["listen"]:
            from kongtui.endpoints import serving

            log.info("listening on %s", await stack.enter_async_context(serving(address, engine)))
        if call.session.shares_state:
            await engine.stand_for_leader()
        engine.start()
        logged: set[tuple[int, str]] = set()
        while not (stop.is_set() or engine.superseded):
            snapshot = engine.snapshot()
            lines = _state_of(snapshot)
            for level, text in (line for line in lines if line not in logged):
                log.log(level, "%s", text)
            logged = set(lines)
            # A snapshot's cost grows with the fleet, so a large one is read less often.
            rest = min(max(_SNAPSHOT_SECONDS, len(snapshot.gateways) / 300), call.options.interval)
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), rest)
    return not stop.is_set()


def _state_of(snapshot: Snapshot) -> list[tuple[int, str]]:
    """Each of these is logged when it becomes true."""
    source = f", source {snapshot.source}" if snapshot.source else ""
    lines = [(logging.INFO, f"{snapshot.mode}: {show.where(snapshot)}{source}")]
    lines.append((logging.INFO, f"history is in {snapshot.store}"))
    for alert in snapshot.alerts:
        place = f" ({alert.place})" if alert.place else ""
        if alert.remedy != "rollout":
            lines.append((_LEVELS[alert.level], alert.text + place))
    if snapshot.gateways and all(gateway.well for gateway in snapshot.gateways):
        lines.append((logging.INFO, "every gateway is healthy and in sync"))
    return lines


class _TextLines(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        stamp, level = shapes.timestamp(record.created), record.levelname.lower()
        return f"{stamp} {level:7} {printable(record.getMessage())}"


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, Any] = shapes.event_json(e) if (e := vars(record).get("event")) else {}
        line |= {"time": shapes.timestamp(record.created), "level": record.levelname.lower()}
        line["message"] = line.pop("text", None) or record.getMessage()
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)
