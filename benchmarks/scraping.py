"""What reading `/metrics` costs a real gateway with 10,000 routes, all of which had requests."""

import asyncio
import time
from collections.abc import Iterator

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
    """Needs a real DB-less gateway with one worker, on this machine."""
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
    floor = await _share(worker, 30, None, "")
    size = f"{ROUTES:,} routes ({len(page.splitlines()):,} lines, {len(page) / 1e6:.1f} MB)"
    figures = []
    async with setup.engine([url]) as engine:
        engine.start()
        await asyncio.sleep(20)
        for looking, seconds, target in (
            ("nobody", 180, 2),
            ("fleet", 180, 10),
            ("routes", 60, 10),
        ):
            share = await _share(worker, seconds, engine, looking)
            work = f"Scraping {size}: " + _LOOKING[looking]
            ours, idle = f"{share:.1f}% of a worker", f"{floor:.1f}% with no kongtui"
            figures.append(Figure(work, ours, idle, f"{target}%", share < target))
    return figures


_LOOKING = {"nobody": "nobody looks", "fleet": "the fleet screen", "routes": "the traffic screen"}


async def _share(
    worker: psutil.Process, seconds: int, engine: Engine | None, looking: str
) -> float:
    started, used = time.monotonic(), sum(worker.cpu_times()[:2])
    for _ in range(seconds):
        if engine and looking == "fleet":
            engine.traffic.glance()
        elif engine and looking == "routes":
            await engine.traffic.watch()
        await asyncio.sleep(1)
    return float(100 * (sum(worker.cpu_times()[:2]) - used) / (time.monotonic() - started))
