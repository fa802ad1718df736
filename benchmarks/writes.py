"""Reverts, large pushes and refills."""

import asyncio
import statistics
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

import psutil

from benchmarks.common import Figure, Setup, document, post_all, running, simulated, timed
from benchmarks.configs import RUNS, loaded
from engine.compat.render import render
from engine.compat.shipped import shipped


def revert(setup: Setup) -> Iterator[Figure]:
    old, new = (setup.write(document(10_000, n), f"{n}.yaml") for n in (0, 10))
    payload, other = (render(loaded(path), shipped("3.9")).payload for path in (old, new))

    async def once(urls: Sequence[str]) -> tuple[float, float]:
        for path in (old, new):
            async with setup.engine(urls, path) as engine:
                await engine.apply(await engine.plan_push(), resume=True, allow_deletes=True)
        async with setup.engine(urls) as engine:
            plan = await engine.plan_revert()
            started = time.perf_counter()
            outcome = await engine.apply(plan)
            seconds = time.perf_counter() - started
        assert [delivery.state for delivery in outcome.deliveries] == ["applied"] * len(urls)
        await post_all(urls, other)  # So that the floor too replaces one config with another.
        return seconds, await post_all(urls, payload)

    with ExitStack() as stack:
        urls = setup.dbless or stack.enter_context(simulated(3, load_time=1)).urls
        runs = [asyncio.run(once(urls)) for _ in range(RUNS)]
    ours, bare = (statistics.median(side) for side in zip(*runs, strict=True))
    kind = "real" if setup.dbless else "simulated"
    yield Figure(
        f"Revert of 10,000 entities on {len(urls)} {kind} gateways",
        f"{ours:.2f} s ({ours / bare:.2f}x)",
        f"{bare:.2f} s for bare POSTs",
        "1.2x",
        ours <= 1.2 * bare,
    )


def memory(setup: Setup) -> Iterator[Figure]:
    large = document(10_000)
    for number, service in enumerate(large["services"]):
        page = {"name": "request-termination", "config": {"body": f"{number:10}" * 860}}
        service["plugins"].append(page)
    path, me = setup.write(large), psutil.Process()
    del large

    async def push(urls: Sequence[str]) -> float:
        async with setup.engine(urls, path) as engine:
            plan = await engine.plan_push()
            peak = before = me.memory_info().rss
            done = threading.Event()

            def watch() -> None:
                nonlocal peak
                while not done.wait(0.005):
                    peak = max(peak, me.memory_info().rss)

            watching = asyncio.create_task(asyncio.to_thread(watch))
            outcome = await engine.apply(plan)
            done.set()
            await watching
            assert outcome.ok, outcome.summary
            return float(peak - before) / 2**20

    with simulated(100) as fleet:
        added = asyncio.run(push(fleet.urls))
    size = len(render(loaded(path), shipped("3.9")).payload) / 1e6
    work = f"One {size:.0f} MB config to 100 gateways at once"
    yield Figure(work, f"{added:.0f} MB added", "", "100 MB", added < 100)


def refill(setup: Setup) -> Iterator[Figure]:
    path = setup.write(document(10_000))
    with simulated(5) as fleet:
        timed(setup.command(fleet.urls, "push", "-f", path, "--yes"))
        with running(setup.command(fleet.urls, "run", "-f", path)):
            fleet.ask("restart", 0, 0)  # Once this is refilled, `run` is up.
            away = [fleet.ask("restart", n % 5, 3.3 + n / 7) for n in range(1, 9)]
            unseen = [fleet.ask("restart", n % 5, 0) for n in range(4, 12)]
    work = "Start of a refill (10,000 entities), worst of 8"
    yield Figure(
        f"{work}: after refused connections", f"{max(away):.2f} s", "", "1 s", max(away) <= 1
    )
    yield Figure(
        f"{work}: between two polls",
        f"{max(unseen):.2f} s",
        "",
        "one poll, 3 s",
        max(unseen) <= 3.1,
    )
