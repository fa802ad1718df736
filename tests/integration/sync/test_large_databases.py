"""A large database is read once for a push, and never trusted past another write."""

from collections import Counter

import pytest

from engine.sync.live import rows
from engine.sync.live.observer import Observer
from tests.support.configs import shop

ANN = {"username": "ann"}


@pytest.fixture
async def gateway(bench, monkeypatch):
    monkeypatch.setattr(rows, "LARGE", 1)
    monkeypatch.setattr(rows, "FRESH", 600)
    (gateway,) = await bench.gateways("3.9-postgres")
    assert (await bench.push(shop(consumers=[ANN]))).ok
    gateway.requests.clear()
    return gateway


def lists(gateway):
    return Counter(request.path for request in gateway.requests if "size=" in request.query)


async def test_only_what_was_written_is_read_again(bench, gateway, monkeypatch):
    # Once a push has landed, the watcher may start a read of its own.
    monkeypatch.setattr(Observer, "tick", lambda *_: None)
    assert (await bench.push(shop(port=81, consumers=[ANN]))).ok
    assert (lists(gateway)["/consumers"], lists(gateway)["/services"]) == (1, 2)
    assert bench.states(await bench.status()) == ["in-sync"]


async def test_a_plan_that_has_stood_is_made_again_from_a_new_read(bench, gateway, monkeypatch):
    engine = await bench.ready(shop(port=81, consumers=[ANN]))
    plan = await engine.plan_push()
    (ann,) = gateway.tables["consumers"]
    await gateway.handle("admin", "DELETE", f"/consumers/{ann}")
    monkeypatch.setattr(rows, "FRESH", 0)
    assert (await engine.apply(plan)).ok
    assert len(gateway.tables["consumers"]) == 1


async def test_a_read_is_not_used_again_after_another_kongtui_has_written(bench, gateway):
    bench.edit(shop(port=81, consumers=[ANN]))
    engine = await bench.ready(sources=(str(bench.file),))
    await engine.plan_push()
    assert (await bench.push(shop())).ok
    assert (await engine.apply(await engine.plan_push())).ok
    assert len(gateway.tables["consumers"]) == 1
