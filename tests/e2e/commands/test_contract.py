"""The JSON and exit codes that programs rely on."""

import json
import stat

import pytest

from tests.support.command import Kongtui
from tests.support.configs import line_of, posts, routes_on, save, shop

FINDING = {"severity", "rule", "gateways", "entity", "field", "message", "hint", "file", "line"}
GATEWAY = {
    "name",
    "version",
    "dbmode",
    "role",
    "config_hash",
    "revision",
    "health",
    "sync",
    "paused",
}
REALM = shop(plugins=[{"name": "key-auth", "config": {"realm": "shop"}}])


def test_a_day_of_commands(kongtui, fleet, file):
    status = kongtui.json("status", code=1)
    assert status.json.keys() >= {"fleet", "paused", "last_valid", "findings", "gateways"}
    assert status.json["gateways"][0].keys() >= GATEWAY
    assert (status.all_of("sync"), status.json["last_valid"]) == (["empty"] * 3, None)

    push = kongtui.json("push", "-f", save(file, shop()), "--yes", "-m", "launch")
    assert (push.json["ok"], push.json["revision"], push.all_of("result")) == (
        True,
        1,
        ["applied"] * 3,
    )
    assert "Nothing keeps the fleet" in push.err
    status = kongtui.json("status")
    assert status.by_gateway("config_hash") == {s.name: s.gateway.hash for s in fleet.servers}
    assert (status.all_of("revision"), status.all_of("dbmode")) == ([1] * 3, ["off"] * 3)
    assert kongtui.json("diff", "-f", file).json["changes"] == []

    (change,) = kongtui.json("diff", "-f", save(file, shop(port=81)), code=1).json["changes"]
    assert change == {
        "action": "update",
        "type": "services",
        "name": "shop",
        "gateways": sorted(server.name for server in fleet.servers),
        "fields": {"port": {"before": None, "after": 81}},
    }
    kongtui.json("push", "-f", file, "--yes")
    assert kongtui.json("diff", "1", "r2", code=1).json["changes"][0]["fields"] == change["fields"]
    assert kongtui.json("revert", "--yes").json["revision"] == 1
    assert kongtui.json("status").json["paused"] is True

    history = kongtui.json("history", "--events").json
    assert [(r["number"], r["outcome"]) for r in history["revisions"]] == [
        (2, "reverted"),
        (1, "valid"),
    ]
    assert history["revisions"][0].keys() >= {"origin", "time", "author", "entities"}
    assert [event["why"] for event in history["events"]][-1] == "launch"


def test_tables_are_plain_text_when_piped(kongtui, fleet, file):
    hostile = "red \x1b[31m\u202e[bold]"
    outputs = [
        kongtui("push", "-f", save(file, shop()), "--yes", "-m", hostile),
        kongtui("pause", "--reason", hostile),
        *(kongtui(*command) for command in (["status"], ["history"], ["history", "--events"])),
    ]
    assert [result.code for result in outputs] == [0] * 5
    assert not any(character in r.text for r in outputs for character in "\x1b\u202e")
    assert all("[bold]" in result.out for result in outputs[2:])
    assert "in-sync" in outputs[2].out


def test_a_blocked_push_names_the_line_and_writes_nothing(kongtui, fleet, file):
    save(file, REALM)
    for command in (["check"], ["push"], ["push", "--yes"]):
        result = kongtui.json(*command, "-f", file, code=1)
        finding = result.json["findings"][0]
        assert (result.json["ok"], finding.keys()) == (False, FINDING)
        assert (finding["gateways"], finding["line"]) == (
            [fleet.servers[2].name],
            line_of(file, "realm"),
        )
    assert posts(*fleet.gateways) == [0, 0, 0]
    assert [r["outcome"] for r in kongtui.json("history").json["revisions"]] == ["rejected"]


def test_check_against_shipped_and_saved_profiles_needs_no_gateway(kongtui, fleet, file, tmp_path):
    saved = tmp_path / "old.json"
    saved.write_text(kongtui("profile", fleet.servers[2].name).out)
    assert kongtui("profile").code == 2
    offline = Kongtui(tmp_path, "unused")
    result = offline.json(
        "check", "-f", save(file, REALM), "--against", f"3.9-postgres,2.8,{saved}", code=1
    )
    assert sorted(result.json["findings"][0]["gateways"]) == [str(saved), "2.8"]
    passed = offline.json("check", "-f", "-", "--against", "3.9", input=file.read_text())
    assert [f["rule"] for f in passed.json["findings"]] == ["not-checked"]
    assert (
        "3.9-postgres" in offline.json("check", "-f", file, "--against", "3.5", code=2).json["hint"]
    )
    assert not offline.state.exists()


@pytest.mark.parametrize(
    ("prepare", "command"),
    [
        ([], ["push"]),
        ([], ["push", "--yes", "--read-only"]),
        (["pause"], ["push", "--yes"]),
    ],
)
def test_a_refused_write_exits_with_3(kongtui, fleet, file, prepare, command):
    if prepare:
        kongtui.json(*prepare)
    result = kongtui.json(*command, "-f", save(file, shop()), code=3)
    assert result.json["error"]
    assert result.json["hint"]
    assert posts(*fleet.gateways) == [0, 0, 0]


def test_an_export_is_masked_and_only_an_unmasked_one_pushes_back(kongtui, fleet, file):
    login = {
        "username": "ann",
        "basicauth_credentials": [{"username": "ann", "password": "planted"}],
    }
    fleet.gateways[0].load(json.dumps(shop(consumers=[login])).encode())
    name = fleet.servers[0].name
    masked = kongtui("export", name).out
    assert "masked" in masked.splitlines()[0]
    assert "mask" in kongtui.json("push", "-f", save(file, masked), "--yes", code=2).json["error"]

    for how in ("table", "json"):
        save(file, kongtui("export", name, "--show-secrets", "-o", how).out)
        assert kongtui.json("push", "-f", file, "--yes").by_gateway("result")[name] == "unchanged"
    assert stat.S_IMODE(kongtui.state.stat().st_mode) == 0o700
    assert stat.S_IMODE((kongtui.state / "history.db").stat().st_mode) == 0o600


def test_url_lists_that_share_a_url_are_one_fleet(kongtui, fleet, file):
    a, b, c = (server.url for server in fleet.servers)
    kongtui.at(f"{a},{b}").json("push", "-f", save(file, shop()), "--yes")
    assert kongtui.at(c).json("history").json["revisions"] == []
    assert kongtui.at(a).json("history", "--fleet", "other").json["revisions"] == []
    kongtui.at(f"{c}, {b}/").json("push", "--yes")
    assert routes_on(fleet.gateways[2]) == ["orders"]


def test_two_fleets_with_histories_are_not_merged(kongtui, fleet, file):
    for server in fleet.servers[:2]:
        kongtui.at(server.url).json("push", "-f", save(file, shop()), "--yes")
    assert "--fleet" in kongtui.at(fleet.urls).json("status", code=2).json["hint"]


def test_pause_and_history_need_no_gateway(kongtui, fleet):
    for server in fleet.servers:
        fleet.run(server.stop())
    name = fleet.servers[0].name
    assert kongtui.json("pause", name, "--reason", "x", "--for", "1h30m").json["pause"]["until"]
    assert name in kongtui("resume").out
    assert kongtui.json("resume", name).json["changed"] is True
    assert "refused" in kongtui.json("status", code=4).json["error"]
