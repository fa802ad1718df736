"""Rates for each route, for the traffic screen, `kongtui traffic` and the impact of a plan."""

import asyncio
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter

from engine.routing.effects import Impact
from engine.sync.decide.traffic import routes_of
from engine.sync.decide.window import Window
from engine.sync.live.members import Members
from engine.sync.live.meter import HINTS, Meter, window_of
from engine.sync.live.poller import Gateway
from engine.sync.live.scraper import Scraper, can_be_scraped
from engine.sync.views import TrafficView

_AT_ONCE = 50
_LOSSY = (
    "Kong's memory for metrics is full, so it drops counters, and these figures are too low. "
    "Raise it in kong.conf: nginx_http_lua_shared_dict = prometheus_metrics 50m"
)
_SAMPLE = 5
_LONGEST_SAMPLE = 3.0
_SHORTEST_SILENCE = 8.0


class TrafficReader:
    def __init__(self, members: Members, scraper: Scraper) -> None:
        self._members = members
        self._scraper = scraper
        self._shown: tuple[object, TrafficView] | None = None

    def glance(self) -> None:
        """Someone looks at the fleet, so every gateway is scraped now and then."""
        self._scraper.attend("fleet")

    async def watch(self, name: str | None = None) -> TrafficView:
        """The last seconds of the fleet or a gateway. While this is repeated, scraping is quick."""
        self._scraper.attend("routes", name)
        gateways = [self._members.named(name)] if name else self._serving()
        meters = [self._scraper.meter(gateway) for gateway in gateways]
        windows = {m: m.recent if self._scraper.is_fresh(m) else None for m in meters}
        key = name, [(m.tried, w is None, m.problem, m.coverage) for m, w in windows.items()]
        if not self._shown or self._shown[0] != key:
            self._shown = key, await _view(name or self._members.fleet.name, windows)
        return self._shown[1]

    async def measure(
        self, seconds: float, names: Sequence[str] = ()
    ) -> tuple[TrafficView, list[TrafficView]]:
        """Read each gateway twice, `seconds` apart. Returns the sum, and each gateway's part."""
        gateways = [self._members.named(name) for name in names] or self._serving()
        windows = await self._twice(gateways, seconds)
        each = [await _view(m.gateway.name, {m: window}) for m, window in windows.items()]
        return await _view(self._members.fleet.name, windows), each

    def rated(self, impact: Impact) -> Impact:
        """With the fleet's rate for each route that it affects, as far as that is known."""
        routes = {effect.before.route for effect in impact.effects}
        serving = self._serving() if routes - {None} else []
        meters = [
            meter for meter in map(self._scraper.meter, serving) if self._scraper.is_fresh(meter)
        ]
        windows = [meter.recent for meter in meters if meter.recent]
        if not windows:
            return impact
        # The gateways that were read stand for the rest.
        scale = sum(gateway.answering for gateway in serving) / len(windows)
        rates = {
            route: scale * sum(window.requests[route] / window.seconds for window in windows)
            for route in routes
            if route
        }
        # In a short time, no request says little of a route.
        sure = all(w.complete and w.seconds >= _SHORTEST_SILENCE for w in windows)
        return replace(impact, rates={route: rate for route, rate in rates.items() if rate or sure})

    async def sampled(self, impact: Impact) -> Impact:
        """As `rated`, for a command, which has no readings yet."""
        if any(effect.before.route for effect in impact.effects):
            await self.sample()
        return self.rated(impact)

    async def sample(self) -> None:
        """Count the requests of a few gateways for a second. With no metrics, it does not wait."""
        with suppress(TimeoutError):  # A command has other work, which a slow page must not delay.
            async with asyncio.timeout(_LONGEST_SAMPLE):
                await self._twice(list(filter(can_be_scraped, self._serving()))[:_SAMPLE], 1.0)

    async def _twice(
        self, gateways: Sequence[Gateway], seconds: float
    ) -> dict[Meter, Window | None]:
        meters = [self._scraper.meter(gateway) for gateway in gateways]
        loop = asyncio.get_running_loop()
        await self._read(gateways)
        firsts = {meter: meter.latest for meter in meters}
        if starts := [first.at for first in firsts.values() if first]:
            # Workers report once a second. Whole seconds between two readings cancel that out.
            await asyncio.sleep(min(starts) + seconds - loop.time())
            await self._read([meter.gateway for meter, first in firsts.items() if first])
        return {
            meter: window_of(first, meter.latest) if self._scraper.is_fresh(meter) else None
            for meter, first in firsts.items()
        }

    async def _read(self, gateways: Sequence[Gateway]) -> None:
        for start in range(0, len(gateways), _AT_ONCE):
            await self._scraper.read(gateways[start : start + _AT_ONCE], now=True)

    def _serving(self) -> list[Gateway]:
        serving = (gateway for gateway in self._members if gateway.serves_traffic)
        return sorted(serving, key=attrgetter("name"))


async def _view(name: str, found: Mapping[Meter, Window | None]) -> TrafficView:
    measured = {meter: window for meter, window in found.items() if window}
    windows = list(measured.values())
    large = sum(len(window.responses) for window in windows) > 1000
    complete = bool(windows) and all(window.complete for window in windows)
    some_routes = any(meter.coverage == "some" for meter in measured)
    return TrafficView(
        name=name,
        measured=tuple(meter.gateway.name for meter in measured),
        unmeasured={m.gateway.name: m.why_unknown for m in found if m not in measured},
        partial=_LOSSY if any(window.lossy for window in windows) else HINTS["some"] * some_routes,
        metrics_off=any(
            m.coverage in ("none", "off", "some") for m in found if not m.gateway.empty
        ),
        routes=await asyncio.to_thread(routes_of, windows) if large else routes_of(windows),
        unrouted=max(sum(w.uncounted / w.seconds for w in windows), 0) if complete else None,
        margin=sum(window.margin / window.seconds for window in windows),
        seconds=max((window.seconds for window in windows), default=0),
        history=_history(list(measured)),
    )


def _history(meters: Sequence[Meter]) -> tuple[tuple[float, float, float], ...]:
    """Gateways are read at different moments. A reading holds for the time since the one before."""
    histories = [list(meter.history) for meter in meters if meter.history]
    if not histories:
        return ()
    start, total = max(history[0][0] for history in histories), []
    for moment, _, _ in max(histories, key=len):
        if moment >= start:
            points = [h[min(bisect_left(h, (moment,)), len(h) - 1)] for h in histories]
            total.append((moment, sum(p[1] for p in points), sum(p[2] for p in points)))
    return tuple(total)
