"""A name from the settings file means those gateways, and no others."""

import pytest

from tests.support.configs import posts, save, shop


@pytest.fixture
def prod(kongtui, fleet, tmp_path):
    """The URLs of a read-only `prod`. The first gateway is `staging`."""
    staging, *prod = (server.url for server in fleet.servers)
    settings = f"""
        [fleets.staging]
        kong-admin-url = "{staging}"
        [fleets.prod]
        kong-admin-url = {prod}
        read-only = true
        [fleets.broken]
        kong-admin-url = "not a url"
    """
    kongtui.env["KONGTUI_SETTINGS"] = save(tmp_path / "settings.toml", settings)
    del kongtui.env["KONGTUI_KONG_ADMIN_URL"]
    return {"KONGTUI_KONG_ADMIN_URL": ",".join(prod)}


def test_gateways_of_another_fleet_are_refused(kongtui, fleet, prod, file):
    push = ("push", "-f", save(file, shop()), "--yes")
    error = kongtui.json(*push, "--fleet", "staging", env=prod, code=3).json["error"]
    assert "to the fleet prod, not to staging" in error
    typo = kongtui.json(*push, "--fleet", "stagin", env=prod, code=3)
    assert "Did you mean --fleet staging?" in typo.err
    assert "read-only" in kongtui.json(*push, env=prod, code=3).json["error"]
    assert posts(*fleet.gateways) == [0, 0, 0]
    assert "on fleet prod" in kongtui(*push, "--no-read-only", env=prod).out


def test_the_name_is_in_the_plan_the_status_and_the_pause(kongtui, fleet, prod, file):
    kongtui.env["KONGTUI_FLEET"] = "staging"
    assert "on fleet staging" in kongtui("push", "-f", save(file, shop()), "--yes").out
    assert kongtui("status").out.startswith("fleet staging: ")
    status = kongtui.json("status").json
    assert (status["name"], status["fleet"]) == ("staging", fleet.servers[0].name)
    paused = kongtui("pause").out
    assert "Paused fleet staging" in paused
    assert f"holds only for a kongtui that uses this state folder ({kongtui.state}" in paused
