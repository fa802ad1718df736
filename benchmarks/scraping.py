"""What reading `/metrics` costs a real gateway with 10,000 routes, all of which had requests."""

import asyncio
import time
from collections.abc import Awaitable, Iterator

import httpx
import psutil

from benchmarks.common import Figure, Setup
from engine.sync.engine import Engine

ROUTES = 10_000


def _config() -> dict[str, object]:
    routes = [{"name": f"route-{n}", "paths": [f"/{n}/"]} for n in range(ROUTES)]
    counts = {"status_code_metrics": True, "latency_metrics": True}
    return {
        "_format_version": "3.0",
        "services": [{"name": "shop", "url": "http://127.0.0.1:9", "routes": routes}],
        "plugins": [
            {"name": "prometheus", "config": counts},
            {"name": "request-termination", "config": {"status_code": 200}},
        ],
    }


def scraping(setup: Setup) -> Iterator[Figure]:
    """Needs a real DB-less gateway with one worker, on this machine.

    Kong's default 5 MB for metrics holds about 20,000 lines. Give it more for the worst case.
    """
    if setup.dbless:
        yield from asyncio.run(_measure(setup, setup.dbless[0]))


async def _measure(setup: Setup, url: str) -> list[Figure]:
    async with httpx.AsyncClient(trust_env=False, timeout=60) as client:
        async with setup.engine([url], setup.write(_config())) as engine:
            assert (await engine.apply(await engine.plan_push(), allow_deletes=True)).ok
        root = (await client.get(url)).json()
        port = root["configuration"]["proxy_listen"][0].split()[0].rpartition(":")[2]
        for number in range(ROUTES):
            await client.get(f"http://{httpx.URL(url).host}:{port}/{number}/")
        page = (await client.get(f"{url}/metrics")).content
    workers = root["pids"]["workers"]
    worker = psutil.Process(next(iter(workers.values() if isinstance(workers, dict) else workers)))
    size = f"{ROUTES:,} routes ({len(page.splitlines()):,} lines, {len(page) / 1e6:.1f} MB)"
    floor = f"{await _share(worker, asyncio.sleep(30)):.1f}% with no kongtui"
    figures = []
    async with setup.engine([url]) as engine:
        engine.start()
        for when, looking, target in (("someone looks", True, 10), ("nobody looks", False, 2)):
            await _scrapes(engine, 10, looking=looking)
            share = await _share(worker, _scrapes(engine, 60, looking=looking))
            work, ours = f"Scraping {size}: {when}", f"{share:.1f}% of a worker"
            figures.append(Figure(work, ours, floor, f"{target}%", share < target))
    return figures


async def _scrapes(engine: Engine, seconds: float, *, looking: bool) -> None:
    """Ends just after a scrape, so that a measurement has whole periods."""
    end, last = time.monotonic() + seconds, None
    while True:
        if looking:
            await engine.traffic.watch()
        state = engine.snapshot().gateways[0].traffic
        if time.monotonic() < end:
            last = state
        elif state is not last:
            return
        await asyncio.sleep(0.2)


async def _share(worker: psutil.Process, during: Awaitable[None]) -> float:
    started, used = time.monotonic(), sum(worker.cpu_times()[:2])
    await during
    return float(100 * (sum(worker.cpu_times()[:2]) - used) / (time.monotonic() - started))
