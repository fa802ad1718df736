"""Syncing a database gateway, beside a bare loop and decK."""

import asyncio
import json
import os
import shutil
import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack

import httpx

from benchmarks.common import Figure, Setup, bare_socket, document, simulated, timed
from benchmarks.configs import RUNS, loaded
from engine.config.kinds import KINDS
from engine.config.model import Config
from engine.kong.admin import WRITERS
from engine.kong.tables import collection

Request = tuple[str, str, dict[str, object] | None]
_REBUILD = 7
"""Seconds in which Kong rebuilds its router after the last run, at the next one's cost."""


async def send_all(url: str, requests: list[Request]) -> None:
    queue = iter(requests)

    async def work() -> None:
        async with bare_socket(url) as ask:
            for method, path, body in queue:
                await ask(method, path, json.dumps(body).encode() if body else b"")

    await asyncio.gather(*(work() for _ in range(WRITERS)))


async def bare_puts(url: str, config: Config) -> float:
    levels = []
    for entity_type, table in config.tables.items():
        level: list[Request] = []
        for entity in table.values():
            links = KINDS[entity_type].references.items()
            ids = {
                f: {"id": config.of(t)[key].id} for f, t in links if (key := entity.fields.get(f))
            }
            body = {**entity.fields, **ids, "tags": ["bare"]}
            level.append(("PUT", f"{collection(entity_type)}/{entity.id}", body))
        levels.append(level)
    started = time.perf_counter()
    for level in levels:
        await send_all(url, level)
    return time.perf_counter() - started


async def wipe(url: str) -> None:
    async with httpx.AsyncClient(base_url=url, timeout=60, trust_env=False) as client:
        for path in ("/routes", "/services", "/consumers", "/plugins", "/upstreams"):
            while rows := (await client.get(path, params={"size": 1000})).json()["data"]:
                await send_all(url, [("DELETE", f"{path}/{row['id']}", None) for row in rows])


def _round(setup: Setup, url: str, paths: list[str], deck: str | None) -> list[float]:
    """Seconds for the bare loop, for a push of each file, and for decK's sync of each."""
    asyncio.run(wipe(url))
    seconds = [asyncio.run(bare_puts(url, loaded(paths[0])))]
    asyncio.run(wipe(url))
    shutil.rmtree(setup.folder / "state", ignore_errors=True)
    seconds += [_calmly(setup.command([url], "push", "-f", path, "--yes")) for path in paths]
    asyncio.run(wipe(url))
    if deck:
        seconds += [_calmly([deck, "gateway", "sync", path, "--kong-addr", url]) for path in paths]
        asyncio.run(wipe(url))
    return seconds


def _calmly(argv: list[str]) -> float:
    time.sleep(_REBUILD)
    return timed(argv, os.environ | {"DECK_ANALYTICS": "off"})


def sync(setup: Setup) -> Iterator[Figure]:
    path, changed = (setup.write(document(10_000, n), f"{n}.yaml") for n in (0, 10))
    deck = setup.postgres and shutil.which("deck")
    with ExitStack() as stack:
        url = setup.postgres or stack.enter_context(simulated(1, "3.9-postgres")).urls[0]
        rounds = [_round(setup, url, [path, path, changed], deck) for _ in range(RUNS)]
    bare, *seconds = map(statistics.median, zip(*rounds, strict=True))
    kind = "real" if setup.postgres else "simulated"
    rows = (
        (f"First sync of 10,000 entities to a {kind} database", 0.9),
        ("A push of it with no change", 0.35),
        ("A push of it with 10 changes", 0.35),
    )
    for index, (work, target) in enumerate(rows):
        ours, floors = seconds[index], [] if index else [f"{bare:.1f} s for bare sockets"]
        if not deck:
            yield Figure(work, f"{ours:.1f} s", ", ".join(floors))
            continue
        peer = seconds[len(rows) + index]
        floor = ", ".join([f"{peer:.1f} s for decK", *floors])
        met = ours <= target * peer
        yield Figure(work, f"{ours:.1f} s ({ours / peer:.2f}x)", floor, f"{target}x", met)
