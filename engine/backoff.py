"""How long to wait before trying again. The caller counts the failures and does the waiting."""

import random
from dataclasses import dataclass

_MOST_DOUBLINGS = 64  # A float overflows long before a count of failures does.


@dataclass(frozen=True, slots=True)
class Backoff:
    """Waits `first` seconds after one failure, and twice as long after each more."""

    first: float
    longest: float

    def delay(self, failures: int, retry_after: float | None = None) -> float:
        """The wait after this many failures in a row: 0 after none, and never over `longest`.

        `retry_after` is the wait that the server asked for. It can only make the wait longer.
        """
        own = self.first * 2.0 ** min(failures - 1, _MOST_DOUBLINGS) if failures > 0 else 0.0
        return min(max(own, retry_after or 0.0), self.longest)

    def jittered(self, failures: int) -> float:
        """A random part of `delay`, so that writers who collided do not collide again."""
        return random.uniform(0, self.delay(failures))
