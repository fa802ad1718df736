"""Loading and diffing large configs."""

import asyncio
import resource
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks.common import Figure, Setup, document, post_all
from engine.compat.check import check
from engine.compat.render import settle
from engine.compat.shipped import shipped
from engine.config.diff import diff
from engine.config.load import SourceFile, build, parse
from engine.config.model import Config
from engine.config.secrets import Masker
from engine.history.local import LocalStore
from engine.sync.live.profiles import known_shapes
from kongtui import process

RUNS = 3


def loaded(path: str) -> Config:
    return build(parse([SourceFile(path, Path(path).read_bytes())], {}), known_shapes()).config


def pipeline(path: str, folder: Path) -> tuple[float, float, bytes]:
    """Seconds, peak MB and the payload, in a process that has done nothing else."""
    process.prepare()
    started = time.perf_counter()
    config, profile = loaded(path), shipped("3.9")
    report = check(config, [(profile, ["3.9"])], now=time.time())
    assert not report.refuses(profile)
    payload = report.rendered(profile).payload
    asyncio.run(LocalStore(folder, "fleet").put_body(config.digest, config.to_bytes()))
    seconds = time.perf_counter() - started
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, payload


def loading(setup: Setup) -> Iterator[Figure]:
    costs = {}
    for entities, share, stated in ((5_000, 0, 0), (10_000, 1.0, 1.0), (50_000, 0.5, 4.0)):
        path = setup.write(document(entities))
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
            runs = [pool.submit(pipeline, path, setup.folder).result() for _ in range(RUNS)]
        seconds, memory, payload = costs[entities] = sorted(runs)[RUNS // 2]
        if not share:
            continue
        floor, target = "", stated
        if setup.dbless:
            kong = statistics.median(
                asyncio.run(post_all(setup.dbless[:1], payload)) for _ in range(RUNS)
            )
            floor, target = f"Kong loads it in {kong:.2f} s", share * kong
        size = Path(path).stat().st_size / 1e6
        yield Figure(
            f"Load, check, render and store {entities:,} entities ({size:.1f} MB of YAML)",
            f"{seconds:.2f} s, {memory:.0f} MB",
            floor,
            f"{target:.2f} s, 400 MB",
            seconds <= target and memory < 400,
        )
    slower, larger = (costs[50_000][part] / costs[5_000][part] for part in (0, 1))
    growth = f"{slower:.1f}x the time, {larger:.1f}x the memory"
    yield Figure(
        "The same, from 5,000 to 50,000", growth, "", "about 10x", max(slower, larger) < 12
    )


def diffing(setup: Setup) -> Iterator[Figure]:
    import deepdiff  # noqa: F401 - A console pays for the import once, and not for each diff.

    old, new = (settle(loaded(setup.write(document(50_000, n))), shipped("3.9")) for n in (0, 10))
    runs, floors = [], []
    for _ in range(RUNS):
        started = time.perf_counter()
        shown = [(c.name, c.fields) for c in diff(old, new, Masker(known_shapes(), [old, new]))]
        runs.append(time.perf_counter() - started)
        assert len(shown) == 10
        started = time.perf_counter()
        assert sum(a.fields != b.fields for a, b in zip(old, new, strict=True)) == 10
        floors.append(time.perf_counter() - started)
    seconds, floor = statistics.median(runs), f"{statistics.median(floors):.2f} s for `!=` alone"
    yield Figure(
        "Masked diff of 50,000 entities, 10 changed",
        f"{seconds:.2f} s",
        floor,
        "0.5 s",
        seconds <= 0.5,
    )
