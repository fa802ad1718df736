"""Explaining a request, and the impact of a change, in large configs. In processor time."""

import json
import random
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from benchmarks.common import Figure, Setup, document
from engine.compat.render import settle
from engine.compat.shipped import shipped
from engine.config.load import SourceFile, build, parse
from engine.config.model import Config
from engine.routing.effects import Impact
from engine.routing.impact import MOST_SECONDS, impact
from engine.routing.kong import Kong
from engine.routing.request import Request
from engine.routing.table import RouteTable
from engine.sync.live.profiles import known_shapes

RUNS = 3
FLAVORS = ("traditional_compatible", "traditional")
Document = dict[str, Any]


def _table(entities: int) -> Document:
    """The usual config, with a regex for every third route and a host for every other service."""
    made = document(entities)
    for n, service in enumerate(made["services"]):
        service["routes"][0]["paths"] = [rf"~/api-{n}/get/\d+$"]
        for route in service["routes"] if n % 2 else ():
            route["hosts"] = [f"team-{n % 20}.example"]
    return made


def _config(made: Document) -> Config:
    files = [SourceFile("kong.json", json.dumps(made).encode())]
    return settle(build(parse(files, {}), known_shapes()).config, shipped("3.9"))


def _kong(flavor: str) -> Kong:
    return replace(Kong.of(shipped("3.9")), flavor=flavor)


def _ten_changes(made: Document) -> None:
    services = made["services"]
    del services[0]["plugins"][0], services[1]["routes"][1], services[2]["plugins"][1]
    services[3]["routes"].append({"name": "catch-all", "paths": ["/"]})
    services[4]["routes"].append({"name": "broad", "paths": ["~/api-12/"], "methods": ["PUT"]})
    services[5]["routes"][0]["paths"] = [r"~/api-5/get/\w+$"]
    services[6]["routes"][1]["strip_path"] = False
    services[7]["url"] = "http://127.0.0.1:9/v2"
    services[8]["enabled"] = False
    made["consumers"].append({"username": "new", "keyauth_credentials": [{"key": "new-key"}]})


def _everything(made: Document) -> None:
    for service in made["services"]:
        for route in service["routes"]:
            route["paths"] = [path.replace("/api-", "/v2/api-") for path in route["paths"]]


def _impact(entities: int, change: Callable[[Document], None], flavor: str) -> tuple[float, Impact]:
    changed = _table(entities)
    change(changed)
    before, after, runs = _config(_table(entities)), _config(changed), []
    for _ in range(RUNS):
        started = time.thread_time()
        found = impact(before, after, _kong(flavor))
        runs.append(time.thread_time() - started)
    return statistics.median(runs), found


def explaining(setup: Setup) -> Iterator[Figure]:
    config, rng = _config(_table(50_000)), random.Random(0)
    for flavor in FLAVORS:
        table, runs = RouteTable(config, _kong(flavor)), []
        for _ in range(1001):
            n = rng.randrange(5000)
            url = f"http://team-{n % 20}.example/api-{n}/get/{rng.choice(('42', 'x'))}"
            started = time.thread_time()
            table.explain(Request("GET", url, (("apikey", f"key-{n:08}-a"),)))
            runs.append(1000 * (time.thread_time() - started))
        median, slow = statistics.median(runs[1:]), statistics.quantiles(runs[1:], n=100)[-1]
        ours = f"{median:.2f} ms, {slow:.2f} ms at p99; {runs[0] / 1000:.2f} s for the first"
        yield Figure(f"One explain, 15,000 routes, `{flavor}`", ours, "", "5 ms", slow <= 5)


def impacts(setup: Setup) -> Iterator[Figure]:
    for flavor in FLAVORS:
        (small, _), (large, found) = (_impact(n, _ten_changes, flavor) for n in (5_000, 50_000))
        assert found.complete, found.gaps
        assert found.worst == "exposed"
        ours = f"{large:.2f} s, which is {large / small:.1f}x that of 5,000"
        work = f"Impact of 10 changes in 50,000 entities, `{flavor}`"
        yield Figure(work, ours, "", "1 s; about 10x", large <= 1 and large / small < 12)
    seconds, found = _impact(50_000, _everything, FLAVORS[0])
    ours = f"{seconds:.1f} s, {len(found.effects):,} effects, says that it is not complete"
    met = not found.complete and seconds < MOST_SECONDS + 2
    yield Figure(
        "Impact when all 15,000 routes change", ours, "", f"{MOST_SECONDS:g} s search", met
    )
