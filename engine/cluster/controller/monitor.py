"""Reads the pods, metrics and Events of one fleet's controller, to judge its health."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace

from engine.cluster.api import Api
from engine.cluster.controller.events import Events
from engine.cluster.controller.failures import Facts
from engine.cluster.controller.health import health_of
from engine.cluster.controller.metrics import Scraper
from engine.cluster.discovery import Writer
from engine.errors import KongtuiError
from engine.fleet import ControllerHealth

_SCRAPED_PODS = 3
"""Sidecars all read the same objects, so it is enough to read a few."""
_REST_AFTER_FAILURE = 30.0
_WORST_FIRST = ("down", "failing", "degraded", "unknown", "healthy", "stopped")


class Monitor:
    def __init__(self, api: Api, writers: Callable[[], list[Writer]]) -> None:
        self._api = api
        self._writers = writers
        self._events: Events | None = None
        self._scrapers: dict[tuple[str, str], Scraper] = {}
        self._failed_at: dict[tuple[str, str], float] = {}
        self._last_success = 0.0

    async def read(self) -> ControllerHealth | None:
        """Its health as far as one reading shows. None if the fleet has no controller."""
        writers = self._writers()
        if not writers:
            return None
        events = self._events = self._events or Events(self._api, writers[0].workload.namespace)
        try:
            await events.open()
        except KongtuiError as error:
            return ControllerHealth("unknown", None, error.message.rstrip("."), error.hint)
        await self._scrape(writers)
        facts = Facts(
            now=self._api.now(),
            writer=writers[0],
            reports=list(events),
            events_visible=events.visible,
            hidden=events.hidden,
            last_success=self._last_success,
        )
        found = []
        for writer in writers:
            scrapers = [self._scrapers.get(key) for key in _scraped(writer)]
            trends = [scraper.trend for scraper in scrapers if scraper and scraper.trend]
            found.append(health_of(replace(facts, writer=writer, trends=trends)))
        health = min(found, key=lambda health: _WORST_FIRST.index(health.state))
        if health.state in ("healthy", "degraded") and not self._undecided():
            self._last_success = facts.now
        return health

    async def settled(self) -> ControllerHealth | None:
        """For a command that then ends. After a recent refusal, it waits to see one more sync."""
        health = await self.read()
        period = max((writer.period for writer in self._writers()), default=0)
        deadline = time.monotonic() + min(2 * period + 1, self._api.timeout)
        while self._undecided() and time.monotonic() < deadline:
            if health and health.state == "healthy" and self._events and self._events.visible:
                break  # Its last refusal is long over.
            await asyncio.sleep(0.5)
            health = await self.read()
        return health

    def _undecided(self) -> bool:
        trends = [scraper.trend for scraper in self._scrapers.values() if scraper.trend]
        return any(trend.refused is None and not trend.latest.skipped for trend in trends)

    async def _scrape(self, writers: list[Writer]) -> None:
        ports = {key: port for writer in writers for key, port in _scraped(writer).items()}
        for gone in self._scrapers.keys() - ports.keys():
            self._failed_at.pop(gone, None)
            await self._scrapers.pop(gone).close()
        for key in ports.keys() - self._scrapers.keys():
            self._scrapers[key] = Scraper(self._api, *key, ports[key])
        now = time.monotonic()
        due = {
            key: scraper
            for key, scraper in self._scrapers.items()
            if key not in self._failed_at or now - self._failed_at[key] > _REST_AFTER_FAILURE
        }
        await asyncio.gather(*(scraper.read() for scraper in due.values()))
        self._failed_at |= {key: now for key, scraper in due.items() if not scraper.trend}

    async def close(self) -> None:
        if self._events:
            await self._events.close()
        for scraper in self._scrapers.values():
            await scraper.close()


def _scraped(writer: Writer) -> dict[tuple[str, str], int]:
    """The namespace and name of each pod to read, and its port."""
    port = writer.kic.metrics_port if writer.kic else None
    pods = [pod.name for pod in writer.pods if pod.ready][:_SCRAPED_PODS]
    return {(writer.workload.namespace, pod): port for pod in pods if port}
