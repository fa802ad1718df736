"""`kongtui traffic`, and the gate's flags and JSON."""

import asyncio

import pytest

from tests.support.configs import save
from tests.support.load import counted, send


@pytest.fixture
def loaded(fleet):
    async def start():
        return asyncio.create_task(send(fleet.gateways, ("/orders", "/cart", "/nowhere")))

    task = fleet.run(start())
    yield fleet
    task.get_loop().call_soon_threadsafe(task.cancel)


def test_traffic_is_unknown_until_the_plugin_counts_it(kongtui, loaded, file):
    assert kongtui.json("traffic", code=1).all_of("hint") == ["It has no config."] * 3
    kongtui.json("push", "-f", save(file, counted(plugin=None)), "--yes")
    unknown = kongtui.json("traffic", code=1)
    assert unknown.all_of("measured") == [False] * 3
    assert unknown.all_of("unrouted") == [None] * 3
    assert "status_code_metrics=true" in unknown.all_of("hint")[0]
    kongtui.json("push", "-f", save(file, counted(orders=9)), "--yes")
    for gateway in kongtui.json("traffic", "--window", "300ms").json["gateways"]:
        routes = {route["route"]: route for route in gateway["routes"]}
        assert routes["orders"]["statuses"] == {"503": routes["orders"]["rate"]}
        assert routes["cart"]["rate"] == pytest.approx(gateway["unrouted"])
    text = " ".join(kongtui("traffic", "--window", "300ms").out.split())
    assert "3 of 3 gateways measured" in text
    assert "0% 100% 503 100%" in text
    assert "(an estimate)" in text


def test_status_says_that_a_route_fails_on_gateways_that_are_in_sync(kongtui, loaded, file):
    kongtui.json("push", "-f", save(file, counted(orders=9)), "--yes")
    text = " ".join(kongtui("status").out.split())
    assert "error: Route orders answers many requests with 5xx" in text
    assert "r1 was pushed in the last 15 minutes" in text


def test_yes_accepts_nothing_and_expect_does(kongtui, loaded, file):
    kongtui.json("push", "-f", save(file, counted()), "--yes")
    save(file, counted(path="/new"))
    push = ("push", "-f", file, "--yes", "--traffic-gate", "--bake", "600ms", "--wave", "2")
    (stage,) = kongtui.json(*push, code=1).json["traffic"]
    assert (stage["stage"], stage["verdict"]) == ("canary", "failed")
    assert (stage["routes"][0]["route"], stage["routes"][0]["signal"]) == ("orders", "no route")
    refused = kongtui.json(*push, "--expect", "404", code=2).json["error"]
    assert "--expect takes exposed, unrouted" in refused
    assert kongtui.json(*push, "--expect", "unrouted").all_of("result") == ["applied"] * 3
