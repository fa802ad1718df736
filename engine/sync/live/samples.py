"""A gateway's recent request rate, connections and memory, from its polls."""

from engine.kong.status import Status
from engine.sync.views import Sample

_SAMPLES = 60


class Sampler:
    def __init__(self, shortest: float) -> None:
        self.samples: tuple[Sample, ...] = ()
        self._shortest = shortest
        self._counted = (0.0, 0, 0)

    def add(self, status: Status, now: float, *, restarted: bool) -> None:
        """A rollout polls in bursts, which are too short to give a rate."""
        since, requests, polls = self._counted
        if restarted or not since:
            self._counted = (now, status.requests, 0)
        elif now - since < self._shortest:
            self._counted = (since, requests, polls + 1)
        else:
            rate = max(status.requests - requests - polls - 1, 0) / (now - since)  # Less our own.
            sample = Sample(now, rate, status.connections, status.memory)
            self.samples = (*self.samples[1 - _SAMPLES :], sample)
            self._counted = (now, status.requests, 0)
