"""How often a gateway's config may be read, from what the reads have cost it."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from engine.sync.live.poller import Gateway

SHARE = 0.05
"""Of the time of one of Kong's workers."""
SAVED = 60.0
"""Seconds' worth of that share which a quiet gateway saves up, for a burst of changes."""


class ReadBudget:
    def __init__(self) -> None:
        self._paid_at: WeakKeyDictionary[Gateway, float] = WeakKeyDictionary()
        """When the share will have paid for every read so far."""

    def allows(self, gateway: Gateway) -> bool:
        return self._paid_at.get(gateway, 0) <= asyncio.get_running_loop().time() + SAVED

    def put_off(self, gateway: Gateway, seconds: float) -> None:
        until = asyncio.get_running_loop().time() + SAVED + seconds
        self._paid_at[gateway] = max(self._paid_at.get(gateway, 0), until)

    @contextmanager
    def charging(self, gateway: Gateway) -> Iterator[None]:
        """Around a read. One that fails costs Kong too."""
        before, started = gateway.admin.busy, asyncio.get_running_loop().time()
        try:
            yield
        finally:
            cost = gateway.admin.busy - before
            self._paid_at[gateway] = max(self._paid_at.get(gateway, 0), started) + cost / SHARE
