"""engine.routing against real gateways, on seeded random route tables and edits.

KONGTUI_TEST_ROUTER_URLS lists the Admin APIs of DB-less gateways, which are wiped. The test of
edits needs two of one kind. `tests/support/real_proxy.py` names the settings that they need.
With KONGTUI_TEST_RECORD=1, Kong's answers for the first tables are saved for the unit tests.
"""

import gzip
import json
import os
import random
from collections import Counter
from contextlib import closing

import pytest

from engine.routing import reading
from engine.routing.effects import SEVERE
from engine.routing.impact import compare
from engine.routing.table import RouteTable
from tests.support import odd_requests
from tests.support import route_tables as tables
from tests.support.real_proxy import Proxy, backend, choices, expected, marked
from tests.unit.routing.test_recordings import recording_of

URLS = os.environ.get("KONGTUI_TEST_ROUTER_URLS", "").replace(",", " ").split()
FIRST_SEED = int(os.environ.get("KONGTUI_TEST_FIRST_SEED", "0"))
TABLES = int(os.environ.get("KONGTUI_TEST_TABLES", "100"))
pytestmark = pytest.mark.timeout(3000)


@pytest.fixture
def proxies(router):
    found = [proxy for proxy in map(Proxy, URLS) if proxy.router == router and proxy.usable]
    if not found:
        pytest.skip(f"KONGTUI_TEST_ROUTER_URLS has no usable gateway with {router}")
    yield found
    for proxy in found:
        proxy.close()


@pytest.mark.parametrize("router", tables.ROUTERS)
def test_no_certain_answer_differs_from_kongs(router, proxies):
    profile, counts, wrong, recorded = tables.profile_of(router), Counter(), [], []
    with backend() as port, closing(proxies[0]) as proxy:
        for seed in range(FIRST_SEED, FIRST_SEED + TABLES):
            rng = random.Random(seed)
            document = marked(tables.table(rng, router, port), router, f"{port}-{seed}")
            table = RouteTable(tables.config_of(document, profile), profile)
            proxy.load(table.config)
            rows = []
            for _ in range(200):
                request = tables.request(rng)
                answer, seen = table.explain(request), proxy.send(request)
                counts.update(sent=1, certain=answer.certain, routed=bool(seen.route))
                possible = choices(answer)
                if expected(answer) != seen if answer.certain else seen.route not in possible:
                    wrong.append(f"{seed}: {request}\n  {expected(answer)} {answer.why}\n  {seen}")
                rows.append([request.method, request.url, request.headers, request.ip, seen])
            recorded.append({"config": document, "requests": rows[:60]})
    print(f"\n{proxy.version} {router}: {dict(counts)}, wrong: {len(wrong)}")
    assert not wrong, "\n".join(wrong[:12])
    assert counts["certain"] >= 0.9 * counts["sent"]
    if os.environ.get("KONGTUI_TEST_RECORD"):
        text = json.dumps({"kong": proxy.version, "tables": recorded[:8]})
        recording_of(router).write_bytes(gzip.compress(text.encode(), mtime=0))


@pytest.mark.parametrize("router", [r for r in tables.ROUTERS if r != "3.4/expressions"])
def test_odd_requests_get_the_answers_that_are_on_record(router, proxies):
    profile, wrong = tables.profile_of(router), []
    with backend() as port:
        for number, case in enumerate(odd_requests.CASES):
            document = marked(odd_requests.document(case, port), router, f"{port}-{number}")
            table = RouteTable(tables.config_of(document, profile), profile)
            proxies[0].load(table.config)
            request = reading.parse(case.request)
            answer, seen = table.explain(request), proxies[0].send(request)
            if expected(answer) != seen or seen.status != case.status:
                wrong.append(f"{case.request[:80]}\n  {expected(answer)}\n  {seen}")
    assert not wrong, "\n".join(wrong)


def _kind_seen(old, new):
    """From Kong's answers alone. In these tables only a guard gives 401, 403 or 410."""
    if old.route and not new.route:
        return "unrouted"
    if old.status in (401, 403, 410) and new.status is None:
        return "exposed"
    return "locked-out" if old.status is None and new.status not in (None, 200) else "other"


@pytest.mark.parametrize("router", tables.ROUTERS)
def test_the_impact_of_an_edit_is_what_two_gateways_show(router, proxies):
    if len(proxies) < 2:
        pytest.skip("It needs two gateways of one kind")
    profile, counts, wrong = tables.profile_of(router), Counter(), []
    with backend() as port:
        for seed in range(FIRST_SEED, FIRST_SEED + TABLES):
            rng = random.Random(seed)
            first = tables.table(rng, router, port, routes=rng.choice((4, 8, 14)))
            both = first, tables.edited(rng, first, router)
            documents = [marked(document, router, f"{port}-{seed}") for document in both]
            sides = [RouteTable(tables.config_of(d, profile), profile) for d in documents]
            for proxy, side in zip(proxies, sides, strict=False):
                proxy.load(side.config)
            impact = compare(*sides)
            counts.update(edits=1, complete=impact.complete)
            for effect in impact.effects:
                seen = [proxy.send(effect.request) for proxy in proxies[:2]]
                counts.update(examples=1, exposures=effect.kind == "exposed")
                for answer, real in zip((effect.before, effect.after), seen, strict=True):
                    if answer.certain and expected(answer) != real:
                        wrong.append(f"{seed}: {effect.request}\n  {expected(answer)}\n  {real}")
            for _ in range(150):
                request = tables.request(rng, odd=False)
                old, new = (proxy.send(request) for proxy in proxies[:2])
                # A plugin that keeps its place and gets new settings is no effect.
                if old[:4] == new[:4] and bool(old.instance) == bool(new.instance):
                    continue
                if not old.route and not new.route:
                    continue
                answers = [side.explain(request) for side in sides]
                tied = [{old.route, new.route} <= {*choices(answer)} for answer in answers]
                own_paths = f"another path of route {old.route} "
                if old.route == new.route:
                    tied = [own_paths in answer.why for answer in answers]
                    tied.append(expected(answers[0]) == expected(answers[1]))
                if all(tied):
                    counts.update(["tied on both sides"])
                    continue
                # One gateway answered from its cache, as it had for the other scheme.
                if any("cached first" in answer.why for answer in answers):
                    fresh = [side.router.choose(request).entry for side in sides]
                    if [entry and entry.name for entry in fresh] != [old.route, new.route]:
                        counts.update(["from the cache"])
                        continue
                counts.update(changed=1)
                kinds = {e.kind for e in impact.effects if e.routes == (old.route, new.route)}
                kind = _kind_seen(old, new)
                if not (kind in kinds if kind in SEVERE else kinds):
                    counts.update([f"missed {kind}" + " (said incomplete)" * (not impact.complete)])
                    if impact.complete:
                        wrong.append(f"{seed}: missed {request}\n  {old}\n  {new}")
    print(f"\n{proxies[0].version} {router}: {dict(counts)}, wrong: {len(wrong)}")
    assert not wrong, "\n".join(wrong[:12])
    assert counts["changed"] > TABLES
