"""`kongtui traffic`: two readings of each gateway's counters, as rates for each route."""

from typing import Any

from engine.sync.figures import latency, per_second, share, unrouted
from engine.sync.views import RouteTraffic, TrafficView
from engine.sync.words import count, some, span
from kongtui import show
from kongtui.call import Call
from kongtui.output import say, table
from kongtui.values import split

_MOST_ROUTES = 50


async def traffic(call: Call) -> bool:
    """All is well if every gateway is measured, whatever its routes answer."""
    engine, window = await call.survey(contents=False), call.given["window"]
    call.spinner.show(f"Counting requests for {span(window)}")
    fleet, each = await engine.traffic.measure(window, split(call.given["gateway"]))
    ok = bool(fleet.measured) and not fleet.unmeasured
    call.answer(
        lambda: {"ok": ok, "window": window, "gateways": [_gateway_json(view) for view in each]},
        lambda: _show(fleet, each, show.where(engine.snapshot())),
    )
    return ok


def _gateway_json(view: TrafficView) -> dict[str, Any]:
    return {
        "name": view.name,
        "measured": bool(view.measured),
        "hint": view.unmeasured.get(view.name) or view.partial or None,
        "unrouted": _rounded(view.unrouted),
        "unrouted_margin": None if view.unrouted is None else _rounded(view.margin),
        "routes": [_route_json(route) for route in view.routes],
    }


def _route_json(route: RouteTraffic) -> dict[str, Any]:
    own = route.by_kong
    return {
        "route": route.route,
        "service": route.service,
        "rate": _rounded(route.rate),
        "statuses": {str(code): _rounded(rate) for code, rate in route.statuses.items()},
        "by_kong": None if own is None else {str(c): _rounded(rate) for c, rate in own.items()},
        "mean_ms": _rounded(route.mean_ms),
        "p95_ms": None if route.p95_ms == float("inf") else route.p95_ms,
    }


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 3)


def _show(fleet: TrafficView, each: list[TrafficView], where: str) -> None:
    say(f"{where}: {len(fleet.measured)} of {count(len(each), 'gateway')} measured")
    # Routes with errors must not be among those that are cut off.
    routes = sorted(fleet.routes, key=lambda route: -route.rate_of(500))[:_MOST_ROUTES]
    if routes:
        table(
            ("ROUTE", "SERVICE", "REQ/S", "4XX", "5XX", "BY KONG", "MEAN", "95%"),
            map(_row, sorted(routes, key=lambda route: -route.rate)),
        )
    elif fleet.measured:
        say(f"No request matched a route in {span(fleet.seconds + 0.5)}.")
    if more := len(fleet.routes) - len(routes):
        say(f"... and {count(more, 'more route')}; `-o json` lists all.")
    if fleet.unrouted is not None:
        say(f"No route: {unrouted(fleet)} (an estimate).")
    if len(fleet.measured) > 1:
        say()
        table(("GATEWAY", "REQ/S", "4XX", "5XX"), (_sums(v) for v in each if v.measured))
    if fleet.partial:
        say(fleet.partial, tone="warning")
    for why, names in fleet.reasons.items():
        say(f"Not measured: {some(names)}. {why}", tone="warning")


def _row(route: RouteTraffic) -> tuple[str | None, ...]:
    shares = (share(route.rate_of(hundred), route.rate) for hundred in (400, 500))
    own = (
        "?"
        if route.by_kong is None
        else ", ".join(f"{code} {share(rate, route.rate)}" for code, rate in route.by_kong.items())
    )
    return route.route, route.service, per_second(route.rate), *shares, own or None, *latency(route)


def _sums(view: TrafficView) -> tuple[str | None, ...]:
    rate = sum(route.rate for route in view.routes)
    parts = (sum(route.rate_of(hundred) for route in view.routes) for hundred in (400, 500))
    return view.name, per_second(rate), *(share(part, rate) if rate else None for part in parts)
