"""How fast writes may go: many at once, but never ahead of the proxies where that is unsafe.

A Kong node rebuilds its router and its plugins separately, each on its own timer. If one round
sees both a route and its guard change, requests pass unguarded until the slower rebuild ends.
"""

import asyncio
import math
from collections.abc import Callable, Coroutine, Iterator, Mapping
from typing import Any

from engine.kong.admin import WRITERS
from engine.kong.database.layout import GUARDS
from engine.kong.database.script import Stage
from engine.kong.database.writes import Write

_MARGIN = 1.0
_INCREMENTAL = ("cluster_incremental_sync", "cluster_rpc_sync")
_ROUTING = ("services", "routes", *GUARDS)


def proxy_lag(configuration: Mapping[str, Any]) -> float:
    """The seconds to leave between two writes, so that no node loads both in one round."""
    if configuration.get("role") == "control_plane":
        # Without incremental sync, data planes get whole configs.
        if not any(configuration.get(name) for name in _INCREMENTAL):
            return 0.0
        # Their own settings cannot be read from here, so assume no less than the default.
        return max(float(configuration.get("worker_state_update_frequency") or 0), 5) + _MARGIN
    if configuration.get("worker_consistency") == "strict":
        return _MARGIN
    rebuild = float(configuration.get("worker_state_update_frequency") or 5)
    poll = max(float(configuration.get("db_update_frequency") or 5), 0.001)
    return math.ceil(rebuild / poll) * poll + _MARGIN


class Pace:
    def __init__(self, lag: float) -> None:
        self._lag = lag
        self._caught_up = -math.inf

    async def run(
        self, stage: Stage, writer: Callable[[Iterator[Write]], Coroutine[None, None, None]]
    ) -> None:
        """Run several writers on one queue of a stage's writes."""
        loop = asyncio.get_running_loop()
        if stage.waits:
            await asyncio.sleep(max(self._caught_up - loop.time(), 0))
        queue = iter(stage.writes)
        async with asyncio.TaskGroup() as group:
            for _ in range(min(WRITERS, len(stage.writes))):
                group.create_task(writer(queue))
        if stage.writes[0].type in _ROUTING:
            self._caught_up = loop.time() + self._lag
