"""A database that someone else filled, or shares with us."""

import httpx
import pytest
import yaml

from tests.support.configs import routes_on, save, shop
from tests.support.gateways import BackgroundFleet

OWNED = "managed-by-kongtui"


@pytest.fixture
def kong(kongtui):
    with BackgroundFleet("3.9-postgres") as fleet, httpx.Client(base_url=fleet.urls) as admin:
        kongtui.at(fleet.urls)
        fleet.gateways[0].client = admin
        yield fleet.gateways[0]


def add(kong, path, **row):
    return kong.client.post(path, json=row).raise_for_status().json()


def by_hand(kong, *routes):
    add(kong, "/services", name="shop", host="127.0.0.1")
    for name in routes:
        add(kong, "/services/shop/routes", name=name, paths=[f"/{name}"])


def push(kongtui, file, document, *options):
    return kongtui.json("push", "-f", save(file, document), "--yes", *options).json


def test_an_exact_copy_is_adopted_and_can_then_be_changed(kongtui, kong, file):
    by_hand(kong, "cart", "pay")
    found = kongtui.json("diff", "-f", save(file, shop("/cart", "/pay")), "--adopt", code=1).json
    assert [(c["action"], c["fields"]) for c in found["changes"]] == 3 * [
        ("update", {"tags": {"before": None, "after": [OWNED]}})
    ]
    assert found["others"] == []

    adopted = push(kongtui, file, shop("/cart", "/pay"), "--adopt")
    assert adopted["gateways"][0]["result"] == "applied"
    assert [row["tags"] for row in kong.tables["routes"].values()] == [[OWNED], [OWNED]]
    assert kongtui.json("status").all_of("sync") == ["in-sync"]
    history = kongtui.json("history", "--events").json
    assert [event["text"] for event in history["events"] if "changed" in event["text"]] == []
    assert {revision["gap"] for revision in history["revisions"]} == {None}
    assert "would change nothing" in kongtui.json("revert", "--yes", code=1).json["error"]
    push(kongtui, file, shop("/cart"))
    assert routes_on(kong) == ["cart"]

    kongtui.json("revert", "--yes")
    assert routes_on(kong) == ["cart", "pay"]


def test_a_revert_does_not_delete_what_was_adopted(kongtui, kong, file):
    push(kongtui, file, shop("/cart"))
    add(kong, "/services/shop/routes", name="pay", paths=["/old"])
    push(kongtui, file, shop("/cart", "/pay"), "--adopt")
    kongtui.json("revert", "--yes")
    assert sorted(row["paths"] for row in kong.tables["routes"].values()) == [["/cart"], ["/old"]]
    assert kongtui.json("status").all_of("sync") == ["in-sync"]


def test_status_and_diff_agree_after_a_change_of_owner_tags_is_reverted(kongtui, kong, file):
    first = shop("/cart", _info={"select_tags": ["team-a"]})
    push(kongtui, file, first)
    push(kongtui, file, shop("/cart", _info={"select_tags": ["team-a", "prod"]}), "--adopt")
    assert kongtui.json("revert", "--yes").json["findings"] == []
    assert [row["tags"] for row in kong.tables["routes"].values()] == [["team-a"]]
    assert kongtui.json("status").all_of("sync") == ["in-sync"]
    assert kongtui.json("diff", "-f", save(file, first)).json["changes"] == []


def test_a_change_of_an_id_alone_is_shown_and_written(kongtui, kong, file):
    ids = [f"00000000-0000-4000-8000-00000000001{n}" for n in (0, 1)]
    push(kongtui, file, shop(upstreams=[{"name": "pool", "id": ids[0]}]))
    second = shop(upstreams=[{"name": "pool", "id": ids[1]}])
    (change,) = kongtui.json("diff", "-f", save(file, second), code=1).json["changes"]
    assert change["fields"] == {"id": {"before": ids[0], "after": ids[1]}}
    push(kongtui, file, second)
    assert list(kong.tables["upstreams"]) == [ids[1]]


def test_the_entities_of_others_are_shown_and_recorded_but_never_written(kongtui, kong, file):
    push(kongtui, file, shop())
    plugin = add(kong, "/plugins", name="request-termination", tags=["ops"])
    shown = kongtui("diff", "-f", file)
    assert (shown.code, shown.out.splitlines()[1:]) == (
        0,
        [
            "No differences in what kongtui owns.",
            "Others own 1 more entity in the database:",
            "    plugin request-termination (global)  [tagged ops]",
        ],
    )
    kong.client.patch(f"/plugins/{plugin['id']}", json={"config": {"status_code": 418}})
    for _ in range(2):
        assert kongtui.json("status").all_of("revision") == [2]
    assert "info: Others own 1 entity in the database" in kongtui("status").out
    revisions = kongtui.json("history").json["revisions"]
    assert [r["number"] for r in revisions] == [4, 3, 2, 1]
    assert revisions[0]["author"] == "unknown"
    (change,) = kongtui.json("diff", "3", "4", code=1).json["changes"]
    assert (change["owner"], list(change["fields"])) == ("tagged ops", ["config.status_code"])

    writes = len(kong.writes)
    assert "never writes" in kongtui.json("revert", "--to", "3", "--yes", code=2).json["error"]
    assert len(kong.writes) == writes
    push(kongtui, file, shop("/cart"))
    kongtui.json("revert", "--yes")
    assert routes_on(kong) == ["orders"]
    assert kong.tables["plugins"][plugin["id"]]["config"]["status_code"] == 418

    kong.client.delete(f"/plugins/{plugin['id']}")
    kongtui.json("status")
    (change,) = kongtui.json("diff", "4", "6", code=1).json["changes"]
    assert (change["action"], change["owner"]) == ("delete", "tagged ops")


def test_export_all_gives_a_file_that_adopts_the_database(kongtui, kong, file):
    by_hand(kong, "cart")
    assert "--all" in kongtui.json("export", code=1).json["hint"]
    exported = kongtui("export", "--all", "--show-secrets").out
    assert [route["name"] for route in yaml.safe_load(exported)["routes"]] == ["cart"]
    ids = list(kong.tables["routes"])
    push(kongtui, file, exported, "--adopt")
    assert {i: row["tags"] for i, row in kong.tables["routes"].items()} == {ids[0]: [OWNED]}


def test_a_file_for_deck_selects_only_what_we_own(kongtui, kong, file):
    consumer = {"username": "ann", "keyauth_credentials": [{"key": "planted-marker"}]}
    push(kongtui, file, shop(consumers=[consumer]))
    add(kong, "/services", name="theirs", host="127.0.0.1")
    result = kongtui("export", "--format", "deck", "--show-secrets")
    assert "Others own 1 more entity" in result.err
    assert yaml.safe_load(result.out) == {
        "_format_version": "3.0",
        "_info": {"select_tags": [OWNED]},
        "consumers": [consumer],
        "services": [
            {
                "name": "shop",
                "host": "127.0.0.1",
                "routes": [{"name": "orders", "paths": ["/orders"]}],
            }
        ],
    }
    masked = kongtui("export", "--format", "deck", "--all").out
    assert "planted-marker" not in masked
    assert list(yaml.safe_load(masked)) == ["_comment", "_format_version", "consumers", "services"]
