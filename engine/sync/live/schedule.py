"""When each gateway is polled."""

import asyncio
import math
import random

from engine.sync.live.poller import Gateway

_BATCHES = 30
"""For each interval. Polls that wake together cost far less CPU than polls that wake alone."""
_QUICK_RETRY = 0.5
_QUICK_FOR = 60.0


async def poll_for_ever(gateway: Gateway, interval: float) -> None:
    """Gateways are polled at different moments, to spread the load."""
    loop = asyncio.get_running_loop()
    delay = interval * random.Random(gateway.name).uniform(0.1, 1)
    if gateway.polled:
        await asyncio.sleep(delay)
        delay = interval
    quick_until = loop.time() + _QUICK_FOR
    while True:
        started = loop.time()
        if not gateway.writing.locked() or gateway.has_database:  # Loading makes it slow, not dead.
            await gateway.poll()
        if not gateway.failure:
            quick_until = loop.time() + _QUICK_FOR
        elif gateway.failure.cause in ("refused", "broken") and loop.time() < quick_until:
            delay = min(interval, _QUICK_RETRY)  # It is probably starting, and empty.
        elif gateway.failure.cause != "refused":
            delay = interval * min(gateway.failures, 5)
        step = min(interval, 3) / _BATCHES
        due = math.floor((started + delay) / step + 0.001) * step
        await asyncio.sleep(max(due - loop.time(), min(interval, _QUICK_RETRY) / 2))
        delay = interval
