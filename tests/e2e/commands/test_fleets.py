"""Several fleets at once."""

import pytest

from tests.support.configs import save, shop
from tests.support.gateways import BackgroundFleet


@pytest.fixture
def fleets(kongtui, tmp_path, file):
    with BackgroundFleet("3.9", "3.4", "3.9-postgres", "3.9") as fleet:
        a, b, c, down = (server.url for server in fleet.servers)
        fleet.run(fleet.servers[3].stop())
        entries = {"prod": f"{a},{b}", "staging": c, "down": down}
        text = "".join(f'[fleets.{n}]\nkong-admin-url = "{urls}"\n' for n, urls in entries.items())
        settings = tmp_path / "settings.toml"
        settings.write_text(text + "[fleets.typo]\nkong-admin-ulr = 1\n")
        kongtui.env["KONGTUI_SETTINGS"] = str(settings)
        kongtui.json("push", "--fleet", "prod", "-f", save(file, shop()), "--yes")
        kongtui.json("push", "--fleet", "staging", "-f", save(file, shop("/orders", "/new")), "-y")
        yield fleet


def test_status_lists_every_fleet_worst_first_and_writes_nothing(kongtui, fleets):
    kongtui.json("pause", "--fleet", "staging")
    writes = [len(gateway.writes) for gateway in fleets.gateways]
    rows = kongtui.json("status", "--all-fleets", code=1).json["fleets"]
    assert [(r["name"], r["state"], r["ok"], r["revision"]) for r in rows] == [
        ("down", "error", False, None),
        ("typo", "error", False, None),
        ("staging", "warning", True, 2),
        ("prod", "ok", True, 1),
    ]
    assert "is unreachable" in rows[0]["problem"]
    assert "cannot set kong-admin-ulr" in rows[1]["problem"]
    last = kongtui("status", "--all-fleets").out.splitlines()[-1]
    assert last.split() == ["prod", "ok", "2", "3.4.2", "3.9.3", "2/2", "2/2", "no", "r1", "-"]
    assert [len(gateway.writes) for gateway in fleets.gateways] == writes


def test_diff_compares_across_fleets(kongtui, fleets, file):
    def changes(*sides):
        found = kongtui.json("diff", *sides, code=1).json
        return [(change["action"], change["name"]) for change in found["changes"]]

    assert changes("prod:1", "staging:r2") == [("create", "new")]
    assert changes("staging:now", "prod:now") == [("delete", "new")]
    assert changes("--fleet", "prod", "staging:now") == [("create", "new")]
    assert kongtui.json("diff", "--fleet", "prod", "staging:now", "-f", file).json["changes"] == []
    assert "no revision 9" in kongtui.json("diff", "prod:9", "prod:1", code=2).json["error"]
    assert "names no revision" in kongtui.json("diff", "prod:x", "prod:1", code=2).json["error"]
    assert kongtui.json("diff", "staging:now", "-f", file).json["changes"] == []
    assert "no fleet 'nope'" in kongtui.json("diff", "nope:1", "prod:1", code=2).json["error"]
    assert "both sides" in kongtui.json("diff", "prod:1", code=2).json["hint"]


def test_all_fleets_takes_nothing_that_is_for_one_fleet(kongtui, fleets, file):
    for typed in (["-f", file], ["--fleet", "prod"]):
        assert "is for one fleet" in kongtui("status", "--all-fleets", *typed).err
    left_over = {"KONGTUI_FLEET": "prod", "KONGTUI_FILE": "missing.yaml"}
    assert len(kongtui.json("status", "--all-fleets", env=left_over, code=1).json["fleets"]) == 4
