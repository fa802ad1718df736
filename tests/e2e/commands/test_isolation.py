"""`--isolate`, as the commands tell it."""

import json

import httpx
import pytest

from engine.simulator.wire import json_reply
from tests.support.configs import routes_on, save, shop
from tests.support.gateways import BackgroundFleet


@pytest.fixture
def fleet(kongtui):
    with BackgroundFleet("3.9") as made:
        kongtui.at(made.urls)
        yield made


def test_push_status_history_and_metrics_say_what_is_held(kongtui, fleet, tmp_path):
    file = tmp_path / "kong.yaml"
    assert kongtui.json("push", "-f", save(file, shop("/orders")), "--yes").json["held"] == []
    broken = shop("/orders", "/cart")
    broken["services"][0]["routes"][0]["strip_path"] = "maybe"
    pushed = kongtui.json("push", "-f", save(file, broken), "--yes", "--isolate", code=1).json
    (held,) = pushed["held"]
    assert (held["type"], held["name"], held["kept"]) == ("routes", "orders", "last-valid")
    assert "strip_path" in held["because"]
    assert (pushed["ok"], routes_on(fleet.gateways[0])) == (False, ["cart", "orders"])
    assert kongtui.json("status", code=1).json["held"] == [held]
    assert "held back route orders" in " ".join(kongtui("history").out.split())

    with kongtui.background("run", "-f", file, "--isolate", "--listen", "127.0.0.1:0") as run:
        address = run.said("127.0.0.1:").split("127.0.0.1:")[-1].split()[0].rstrip(".,/")
        assert "kongtui_held 1.0" in httpx.get(f"http://127.0.0.1:{address}/metrics").text
        save(file, shop("/orders", "/cart"))
        run.said("released: route orders")
    assert kongtui.json("status").json["held"] == []


def test_push_holds_a_file_that_cannot_be_read(kongtui, fleet, tmp_path):
    folder = tmp_path / "kong"
    folder.mkdir()
    save(folder / "shop.yaml", shop("/orders"))
    save(folder / "users.yaml", {"consumers": [{"username": "ann"}]})
    kongtui.json("push", "-f", folder, "--yes")
    save(folder / "shop.yaml", shop("/orders", "/cart"))
    save(folder / "users.yaml", "consumers: [")
    kongtui.json("push", "-f", folder, "--yes", code=2)
    held = kongtui.json("push", "-f", folder, "--yes", "--isolate", code=1).json["held"]
    assert [(one["type"], one["kept"]) for one in held] == [
        ("file", "last-valid"),
        ("consumers", "last-valid"),
    ]
    assert routes_on(fleet.gateways[0]) == ["cart", "orders"]

    alone = kongtui.json("push", "-f", folder / "users.yaml", "--yes", "--isolate", code=1).json
    assert {finding["rule"] for finding in alone["findings"]} > {"not-isolated"}


def test_a_push_tries_again_without_what_kong_names(kongtui, fleet, tmp_path):
    (gateway,), file = fleet.gateways, tmp_path / "kong.yaml"
    kongtui.json("push", "-f", save(file, shop("/orders")), "--yes")
    fields = {"routes": [{"paths": ["not today"]}]}
    refusal = {"code": 14, "name": "invalid declarative configuration", "fields": fields}
    gateway.fail(json_reply(400, refusal), method="POST", path="/config", times=1)
    result = kongtui(
        "push", "-f", save(file, shop("/a", "/b", "/orders")), "--yes", "--isolate", "-o", "json"
    )
    assert [held["name"] for held in json.loads(result.out)["held"]] == ["a"]
    assert (result.code, routes_on(gateway)) == (1, ["b", "orders"])


def test_a_gateway_that_refuses_every_try_gets_four(kongtui, fleet, tmp_path):
    (gateway,), file = fleet.gateways, tmp_path / "kong.yaml"
    fields = {"routes": [{"paths": ["not today"]}]}
    refusal = {"code": 14, "name": "invalid declarative configuration", "fields": fields}
    gateway.fail(json_reply(400, refusal), method="POST", path="/config")
    source = save(file, shop(*(f"/{letter}" for letter in "abcdefg")))
    kongtui.json("push", "-f", source, "--yes", "--isolate", code=1)
    assert len(gateway.writes) == 4
