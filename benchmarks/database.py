"""Syncing a database gateway, beside a bare loop and decK."""

import asyncio
import os
import shutil
import ssl
import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack

import httpx

from benchmarks.common import Figure, Setup, document, simulated, timed
from benchmarks.configs import RUNS, loaded
from engine.config.kinds import KINDS
from engine.config.model import Config
from engine.kong.admin import WRITERS
from engine.kong.tables import collection

Request = tuple[str, str, dict[str, object] | None]
_TLS = ssl.create_default_context()


async def send_all(url: str, requests: list[Request]) -> None:
    queue = iter(requests)

    async def work() -> None:
        # A client for each writer, as in kongtui: a shared pool would lower the floor.
        async with _client(url) as client:
            for method, path, body in queue:
                (await client.request(method, path, json=body)).raise_for_status()

    await asyncio.gather(*(work() for _ in range(WRITERS)))


def _client(url: str) -> httpx.AsyncClient:
    return httpx.AsyncClient(base_url=url, timeout=60, trust_env=False, verify=_TLS)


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
    async with _client(url) as client:
        for path in ("/routes", "/services", "/consumers", "/plugins", "/upstreams"):
            while rows := (await client.get(path, params={"size": 1000})).json()["data"]:
                await send_all(url, [("DELETE", f"{path}/{row['id']}", None) for row in rows])


def _round(setup: Setup, url: str, path: str, deck: str | None) -> list[float]:
    """Seconds for the bare loop, for two pushes, and for two runs of decK."""
    asyncio.run(wipe(url))
    seconds = [asyncio.run(bare_puts(url, loaded(path)))]
    asyncio.run(wipe(url))
    shutil.rmtree(setup.folder / "state", ignore_errors=True)
    seconds += [timed(setup.command([url], "push", "-f", path, "--yes")) for _ in range(2)]
    asyncio.run(wipe(url))
    if deck:
        argv = [deck, "gateway", "sync", path, "--kong-addr", url]
        seconds += [timed(argv, os.environ | {"DECK_ANALYTICS": "off"}) for _ in range(2)]
        asyncio.run(wipe(url))
    return seconds


def sync(setup: Setup) -> Iterator[Figure]:
    path, deck = setup.write(document(10_000)), setup.postgres and shutil.which("deck")
    with ExitStack() as stack:
        url = setup.postgres or stack.enter_context(simulated(1, "3.9-postgres")).urls[0]
        rounds = [_round(setup, url, path, deck) for _ in range(RUNS)]
    bare, first, again, *peer = map(statistics.median, zip(*rounds, strict=True))
    kind = "real" if setup.postgres else "simulated"
    work = f"First sync of 10,000 entities to a {kind} database"
    pace = f"{first:.1f} s ({bare / first:.0%} of the pace)"
    yield Figure(work, pace, f"{bare:.1f} s for bare PUTs", "80%", bare >= 0.8 * first)
    yield Figure("A push of it with no change", f"{again:.1f} s", "", "3 s", again <= 3)
    if peer:
        yield Figure(
            "Both, beside `deck gateway sync`",
            f"{first:.1f} s, {again:.1f} s",
            f"{peer[0]:.1f} s, {peer[1]:.1f} s",
            "no slower",
            first <= peer[0] and again <= peer[1],
        )
