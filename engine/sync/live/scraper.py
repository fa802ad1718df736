"""Decides which gateways' metrics are read, and how often. Scraping costs Kong real work."""

import asyncio
import time
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from engine.history.journal import Journal
from engine.kong.failures import GatewayError
from engine.kong.metrics import Coverage, PluginRow, coverage_of
from engine.kong.tables import read_list
from engine.sync.live.members import Members
from engine.sync.live.meter import UNWATCHED_SHARE, Meter
from engine.sync.live.poller import Gateway
from engine.sync.views import TrafficState
from engine.tasks import Memo

Attention = Literal["fleet", "routes"]
"""What someone is looking at: each gateway's error rate, or each route's."""

_UNWATCHED_GATEWAYS = 3
_UNWATCHED_POLLS = 10
_SCRAPES_A_SECOND = {"fleet": 5, "routes": 20}
_ATTENTION_SPAN = 5.0
_AT_ONCE = 4
_OWN_SHARE = 0.2
"""Of kongtui's time, which reading the pages may use."""
_PLUGIN_LIST_SHARE = 0.004
_PLUGIN_LIST_POLLS = 10


@dataclass(frozen=True)
class _Plugins:
    coverage: Coverage | None
    at: float
    cost: float


class Scraper:
    def __init__(self, members: Members, journal: Journal, interval: float) -> None:
        self._members = members
        self._journal = journal
        self._interval = interval
        self._meters: dict[Gateway, Meter] = {}
        self._plugins: Memo[_Plugins] = Memo(64)
        self._listed: dict[Gateway, tuple[Hashable, _Plugins]] = {}
        self._attention: dict[tuple[Attention, str | None], float] = {}

    def meter(self, gateway: Gateway) -> Meter:
        if gateway not in self._meters:
            self._meters[gateway] = Meter(gateway)
        return self._meters[gateway]

    def attend(self, attention: Attention, gateway: str | None = None) -> None:
        """Someone looks now. If this is not repeated, scraping slows down again."""
        self._attention[attention, gateway] = asyncio.get_running_loop().time() + _ATTENTION_SPAN

    def states(self) -> dict[str, TrafficState]:
        return {
            gateway.name: meter.state
            for gateway, meter in self._meters.items()
            if meter.state and self.is_fresh(meter)
        }

    def is_fresh(self, meter: Meter) -> bool:
        """It counts, it answered last time, and that was not much longer ago than is usual."""
        latest = meter.latest
        if not latest or meter.problem or not meter.counts or not meter.gateway.answering:
            return False
        slowest = max(
            _UNWATCHED_POLLS * self._interval,
            len(self._meters) / _SCRAPES_A_SECOND["fleet"],
            meter.unwatched_rest,
        )
        return asyncio.get_running_loop().time() - latest.at < 2 * slowest + 5

    async def read(self, gateways: Sequence[Gateway], *, now: bool = False) -> None:
        """Scrape those that can afford it. With `now`, scrape all, and let them rest after."""
        moment = asyncio.get_running_loop().time()
        meters = [self.meter(gateway) for gateway in gateways if can_be_scraped(gateway)]
        await asyncio.gather(
            *(self._read(m, now=now) for m in meters if now or m.paid_at <= moment)
        )

    async def watch(self) -> None:
        await self._members.first_polls()
        while True:
            due = self._due()
            cpu = time.process_time()
            for start in range(0, len(due), _AT_ONCE):
                await asyncio.gather(*map(self._read, due[start : start + _AT_ONCE]))
            rest = (time.process_time() - cpu) * (1 / _OWN_SHARE - 1)
            await asyncio.sleep(max(min(self._interval, 1.0) / 2, min(rest, 10.0)))

    def _due(self) -> list[Meter]:
        now = asyncio.get_running_loop().time()
        self._attention = {key: end for key, end in self._attention.items() if end > now}
        for gone in [gateway for gateway in self._meters if gateway not in self._members]:
            del self._meters[gone]
            self._listed.pop(gone, None)
        usable = (gateway for gateway in self._members if can_be_scraped(gateway))
        gateways = list(usable if self._attention else islice(usable, _UNWATCHED_GATEWAYS))
        waiting = []
        for gateway in gateways:
            meter = self.meter(gateway)
            if meter.busy.locked() or gateway.writing.locked():
                continue
            if meter.tried is None or now >= self._due_at(meter, meter.tried, len(gateways)):
                waiting.append(meter)
        # A rate needs two readings, so a second one comes before another gateway's first.
        waiting.sort(key=lambda meter: (len(meter.readings) != 1, meter.tried or 0))
        return waiting[: _SCRAPES_A_SECOND["routes"] // 2]

    def _due_at(self, meter: Meter, tried: float, gateways: int) -> float:
        quickest, attention = min(self._interval, 1.0), self._attention
        if ("routes", meter.gateway.name) in attention:
            return max(tried + quickest, meter.paid_at)
        if attention and len(meter.readings) == 1 and not meter.problem:
            return max(tried + quickest, meter.paid_at)
        if ("routes", None) in attention:
            period = max(quickest, gateways / _SCRAPES_A_SECOND["routes"])
            return max(tried + period, meter.paid_at)
        # A console is often left open, so the fleet screen gets no larger share than nobody does.
        period = max(self._interval, gateways / _SCRAPES_A_SECOND["fleet"])
        period = period if attention else _UNWATCHED_POLLS * self._interval
        return max(tried + max(period, meter.unwatched_rest), meter.paid_at)

    async def _read(self, meter: Meter, *, now: bool = False) -> None:
        gateway = meter.gateway
        async with meter.busy:
            meter.coverage = await self._coverage(gateway, now=now)
            meter.tried = asyncio.get_running_loop().time()
            if meter.coverage in ("none", "off"):
                meter.forget()
                return
            # Each of Kong Enterprise's workspaces has plugins of its own.
            node = gateway.node
            workspaces = node and node.build.edition != "community" and not node.build.dbless
            await meter.scrape(complete=meter.coverage == "all" and not workspaces)

    async def _coverage(self, gateway: Gateway, *, now: bool) -> Coverage | None:
        """`/metrics` looks the same with no traffic as with no plugin, so ask for the plugins."""
        if not gateway.target.admin:
            planes = (g for g in self._members if g.reachable and not g.serves_traffic)
            control_plane = next(planes, None)
            return await self._coverage(control_plane, now=now) if control_plane else None
        content = gateway.content(self._journal.ledger) or gateway.config_key
        key: Hashable = (gateway.version, gateway.database, content)
        if listed := self._listed.get(gateway):
            old_key, old = listed
            age = asyncio.get_running_loop().time() - old.at
            share = UNWATCHED_SHARE if self._attention else _PLUGIN_LIST_SHARE
            if not now and age < old.cost / share:
                return old.coverage
            # In a database, the plugin may be someone else's, and change while ours stay.
            doubtful = gateway.has_database or old.coverage is None
            if key == old_key and not (doubtful and age > _PLUGIN_LIST_POLLS * self._interval):
                return old.coverage
            if key == old_key:
                self._plugins.forget(key)
        found = await self._plugins.get(key, lambda: _list_plugins(gateway))
        self._listed[gateway] = key, found
        return found.coverage


def can_be_scraped(gateway: Gateway) -> bool:
    return (
        gateway.serves_traffic
        and bool(gateway.target.url and gateway.status)
        and not gateway.failure
    )


async def _list_plugins(gateway: Gateway) -> _Plugins:
    loop = asyncio.get_running_loop()
    started = loop.time()
    try:
        rows = await read_list(gateway.admin, "/plugins", PluginRow)
    except GatewayError:
        return _Plugins(None, loop.time(), 0.0)
    # Time beyond a millisecond for each plugin went to the network.
    return _Plugins(coverage_of(rows), loop.time(), min(loop.time() - started, len(rows) / 1000))
