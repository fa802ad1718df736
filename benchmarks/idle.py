"""The cost of watching a fleet in which nothing happens."""

import asyncio
import json
import ssl
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import httpx
import psutil

from benchmarks.common import (
    Figure,
    Setup,
    SimulatedFleet,
    bare_socket,
    document,
    running,
    simulated,
    timed,
)
from benchmarks.terminal import console
from kongtui import process

INTERVAL = 3
WARM_UP = 20
WINDOW = 45


async def bare_loop(client: str, urls: Sequence[str]) -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    async def poll(index: int, url: str) -> None:
        due = time.monotonic() + INTERVAL * index / len(urls)
        async with (
            httpx.AsyncClient(verify=context, trust_env=False) as web,
            bare_socket(url) as ask,
        ):
            while True:
                await asyncio.sleep(due - time.monotonic())
                if client == "httpx":
                    (await web.get(f"{url}/status")).json()
                else:
                    json.loads(await ask("GET", "/status", b""))
                due += INTERVAL

    await asyncio.gather(*(poll(index, url) for index, url in enumerate(urls)))


def _of_loop(fleet: SimulatedFleet, client: str) -> "Cost":
    with running([sys.executable, "-m", "benchmarks.idle", client, *fleet.urls]) as loop:
        return _cost(loop.pid, fleet, time.sleep, warm_up=10)


@dataclass(frozen=True)
class Cost:
    cpu: float
    """As a share of one core."""
    memory: float
    requests: float
    """For each gateway and poll."""


def _cost(
    pid: int, fleet: SimulatedFleet, wait: Callable[[float], None], warm_up: float = WARM_UP
) -> Cost:
    watched = psutil.Process(pid)
    wait(warm_up)
    cpu, requests = sum(watched.cpu_times()[:2]), fleet.ask("requests")
    wait(WINDOW)
    cpu, requests = sum(watched.cpu_times()[:2]) - cpu, fleet.ask("requests") - requests
    polls = len(fleet.urls) * WINDOW / INTERVAL
    return Cost(cpu / WINDOW, watched.memory_info().rss / 2**20, requests / polls)


def _of_run(setup: Setup, fleet: SimulatedFleet, path: str) -> Cost:
    timed(setup.command(fleet.urls, "push", "-f", path, "--yes", "--wave", "500"))
    with running(setup.command(fleet.urls, "run", "-f", path)) as run:
        return _cost(run.pid, fleet, time.sleep)


def idle(setup: Setup) -> Iterator[Figure]:
    path = setup.write(document(1000))
    with simulated(100) as fleet:
        small = _of_run(setup, fleet, path)
    with simulated(1000) as fleet:
        run = _of_run(setup, fleet, path)
        bare, sockets = _of_loop(fleet, "httpx"), _of_loop(fleet, "sockets")
        with console(setup.command(fleet.urls, "-f", path, "--sync")) as terminal:
            early = _cost(terminal.pid, fleet, terminal.watch)
            watched, sizes = psutil.Process(terminal.pid), [early.memory]
            for _ in range(round(setup.idle_minutes) - 1):
                terminal.watch(60)
                sizes.append(watched.memory_info().rss / 2**20)
    for name, cost in (("`run`", run), ("the console", early)):
        yield Figure(
            f"Idle, 1,000 gateways: {name}",
            f"{cost.requests:.2f} requests a poll, "
            f"{cost.cpu:.0%} of a core ({cost.cpu / bare.cpu:.2f}x), {cost.memory:.0f} MB",
            f"{bare.cpu:.0%} for a bare httpx loop, {sockets.cpu:.0%} for bare sockets",
            "1 request, 0.3x, 250 MB",
            cost.requests < 1.05 and cost.cpu <= 0.3 * bare.cpu and cost.memory < 250,
        )
    # Sparklines fill in the first three minutes.
    if len(sizes) > 4:
        sizes = sizes[3:]
        work = f"The console's memory, from minute 4 to minute {len(sizes) + 3}"
        flat = max(sizes) < min(250, 1.05 * sizes[0])
        yield Figure(work, f"{sizes[0]:.0f} MB to {sizes[-1]:.0f} MB", "", "flat", flat)
    slower, larger = run.cpu / small.cpu, run.memory / small.memory
    growth = f"{slower:.1f}x the CPU, {larger:.1f}x the memory"
    yield Figure(
        "`run`, from 100 to 1,000 gateways", growth, "", "about 10x", max(slower, larger) < 12
    )


if __name__ == "__main__":
    process.prepare()
    asyncio.run(bare_loop(sys.argv[1], sys.argv[2:]))
