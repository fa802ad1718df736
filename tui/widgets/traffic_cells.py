"""Shares of failed requests, as tables show them."""

from collections.abc import Sequence

from engine.sync.figures import share
from engine.sync.views import GatewayView
from tui.text import Line, Tone


def failures(rate: float, of: float, tone: Tone) -> Line:
    """Under 1% is usual, and is not coloured."""
    if not of:
        return [(" idle", "dim")]
    return [(f"{share(rate, of):>5}", tone if rate >= of / 100 else "dim")]


def error_share(gateways: Sequence[GatewayView]) -> Line:
    """The 5xx of those that are measured. Empty if none is."""
    states = [gateway.traffic for gateway in gateways if gateway.traffic]
    if not states:
        return []
    return failures(sum(s.error_rate for s in states), sum(s.rate for s in states), "bad")
