"""`--kong-workspace`, on a stand-in for Kong Enterprise: one simulated database per workspace."""

import pytest

from engine.simulator.gateway import Gateway
from tests.support.gateways import BackgroundFleet

CONFIG = """
_format_version: "3.0"
services:
- name: orders
  url: http://{host}
  routes: [{{paths: [/orders]}}]
  plugins: [{{name: key-auth}}]
"""


class Enterprise(Gateway):
    def __init__(self, profile="3.9-postgres"):
        super().__init__(profile)
        self.workspaces = {name: Gateway(profile) for name in ("red", "blue")}

    async def handle(self, api, method, target, *rest):
        name, slash, path = target[1:].partition("/")
        if not slash or name not in self.workspaces:
            return await super().handle(api, method, target, *rest)
        inner = "/" if path == "kong" else f"/{path}"
        return await self.workspaces[name].handle(api, method, inner, *rest)


def hosts(gateway):
    return [service["host"] for service in gateway.tables["services"].values()]


def ids(gateway):
    return {row_id for table in gateway.tables.values() for row_id in table}


@pytest.fixture
def kong(kongtui):
    with BackgroundFleet(Enterprise()) as fleet:
        kongtui.at(fleet.urls)
        yield fleet.gateways[0]


def test_each_workspace_has_its_own_entities_ids_and_history(kongtui, kong, file):
    red, blue = kong.workspaces.values()

    def push(workspace, host):
        file.write_text(CONFIG.format(host=host) + f"_workspace: {workspace}")
        kongtui.json("push", "-f", file, "--yes", "--kong-workspace", workspace)

    for workspace, host in (("red", "r1"), ("blue", "b1"), ("default", "d1"), ("red", "r2")):
        push(workspace, host)
    assert (hosts(red), hosts(blue), hosts(kong)) == (["r2"], ["b1"], ["d1"])
    assert len(ids(red) | ids(blue) | ids(kong)) == 9

    written = len(red.writes)
    push("red", "r2")
    assert len(red.writes) == written

    assert "(workspace red)" in kongtui("revert", "--yes", "--kong-workspace", "red").text
    assert (hosts(red), hosts(blue), hosts(kong)) == (["r1"], ["b1"], ["d1"])
    status = kongtui.json("status", env={"CONTROLLER_KONG_WORKSPACE": "blue"}).json
    assert (status["workspace"], status["paused"], status["wanted"]) == ("blue", False, 2)


@pytest.mark.parametrize("flags", [[], ["--kong-workspace", "blue"]])
def test_a_file_for_another_workspace_is_not_sent(kongtui, kong, file, flags):
    file.write_text(CONFIG.format(host="h") + "_workspace: red")
    result = kongtui("push", "-f", file, "--yes", *flags)
    assert result.code == 1
    assert "--kong-workspace red" in result.text
    assert not any(gateway.writes for gateway in (kong, *kong.workspaces.values()))


@pytest.mark.parametrize(
    ("profile", "name", "says"),
    [
        ("3.9-postgres", "green", "it has no workspace green"),
        ("3.9", "red", "a push would replace every workspace"),
        ("3.9-postgres", "..", "takes a name"),
        ("3.9-postgres", "red/../blue", "takes a name"),
    ],
)
def test_a_workspace_that_cannot_be_used_is_refused(kongtui, file, profile, name, says):
    file.write_text(CONFIG.format(host="h"))
    with BackgroundFleet(kong := Enterprise(profile)) as fleet:
        result = kongtui.at(fleet.urls)("push", "-f", file, "--yes", "--kong-workspace", name)
    assert result.code
    assert says in result.text
    assert not any(gateway.writes for gateway in (kong, *kong.workspaces.values()))


def test_open_source_profiles_have_no_workspaces(kongtui, file):
    file.write_text(CONFIG.format(host="h") + "_workspace: red")
    args = ("check", "-f", file, "--against", "3.9-postgres", "--kong-workspace", "red")
    found = kongtui.json(*args, code=1).json["findings"]
    assert [f["gateways"] for f in found if f["rule"] == "workspace"] == [["3.9-postgres"]]
