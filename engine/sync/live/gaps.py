"""Whether the fleet ran a config that was never read, since the last one that was."""

import time
from collections.abc import Iterable
from typing import NamedTuple
from weakref import WeakKeyDictionary

from engine.history.ledger import Gap, Ledger
from engine.sync.live.poller import Gateway

_BLIND_POLLS = 10
_BLIND = 30.0
"""With no answer for this many polls and seconds, the fleet was not watched."""


class _Sighting(NamedTuple):
    config_key: str
    after: float | None
    """When the gateway last reported its config before this one. None for its first."""
    seen: float


class Gaps:
    def __init__(self) -> None:
        self.gap: Gap = "unwatched"
        self._sightings: WeakKeyDictionary[Gateway, _Sighting] = WeakKeyDictionary()
        self._last_poll = self._last_read = 0.0

    def note_polls(self, gateways: Iterable[Gateway], ledger: Ledger, interval: float) -> None:
        newest = self._last_poll
        for gateway in gateways:
            key, seen, last = gateway.config_key, gateway.seen, self._sightings.get(gateway)
            if not (key and seen and gateway.reachable) or gateway.empty:
                continue
            newest = max(newest, seen)
            if last and last.config_key != key:
                # Peers have other hashes for one config, so a read of any of them counts.
                unread = last.config_key not in ledger.hashes and not gateway.has_database
                if unread and last.after and last.after > self._last_read:
                    self.gap = "missed"
                self._sightings[gateway] = _Sighting(key, last.seen, seen)
            else:
                self._sightings[gateway] = _Sighting(key, last.after if last else None, seen)
        if self._last_poll and newest - self._last_poll > max(_BLIND_POLLS * interval, _BLIND):
            self.gap = self.gap or "unwatched"
        self._last_poll = newest

    def note_read(self) -> None:
        self._last_read = time.time()

    def has_changed(self, gateway: Gateway) -> bool:
        """Whether it was seen to take the config that it runs."""
        sighting = self._sightings.get(gateway)
        return bool(sighting and sighting.after)

    def close(self) -> None:
        """History has caught up with the fleet."""
        self.gap = ""
