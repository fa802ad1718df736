"""Traffic's figures as text, the same in the console and in the commands."""

import math

from engine.sync.views import RouteTraffic, TrafficView


def per_second(rate: float) -> str:
    """A few requests never read as none."""
    if rate >= 9.95 or not rate:
        return f"{rate:,.0f}"
    return f"{rate:.1f}" if rate >= 0.05 else "<0.1"


def share(part: float, whole: float) -> str:
    """Only none is 0%, and only all is 100%."""
    value = 100 * part / whole if whole else 0
    if 0 < value < 9.95:
        return f"{value:.1f}%" if value >= 0.05 else "<0.1%"
    return ">99%" if 99.5 <= value < 99.9999 else f"{value:.0f}%"


def latency(route: RouteTraffic) -> tuple[str | None, str | None]:
    """The mean, and the time within which 95% were answered. None where latency is off."""
    if route.mean_ms is None or route.p95_ms is None:
        return None, None
    # Kong's last bucket ends at a minute.
    slow = ">60 s" if math.isinf(route.p95_ms) else f"<={_duration(route.p95_ms)}"
    return _duration(route.mean_ms), slow


def _duration(milliseconds: float) -> str:
    return f"{milliseconds:.0f} ms" if milliseconds < 999.5 else f"{milliseconds / 1000:.1f} s"


def unrouted(view: TrafficView) -> str:
    rate = view.unrouted or 0.0
    if view.margin and rate <= view.margin:
        return f"under {per_second(rate + view.margin)} req/s"
    return f"about {per_second(rate)} req/s"
