"""Several writers on one history in the cluster."""

import signal

import httpx
import pytest

from engine.simulator.gateway import Gateway
from tests.support.command import Kongtui
from tests.support.configs import port_of, posts, routes_on, save, shop
from tests.support.gateways import BackgroundFleet
from tests.support.waiting import wait_until


@pytest.fixture
def pods(kongtui, kube):
    kongtui.env |= {"KUBECONFIG": kube.kubeconfig(), "KONGTUI_STATE": "cluster"}
    with BackgroundFleet("3.9", "3.9", Gateway("3.9-postgres")) as fleet:

        def add(*indexes):
            for index in indexes:
                kube.add_gateway("edge", port_of(fleet.servers[index].url))
            return [fleet.gateways[index] for index in indexes]

        yield add


def team(name, *paths):
    document = shop(*paths, _info={"select_tags": [name]})
    document["services"][0]["name"] = name
    return document


def test_each_name_has_a_history_of_its_own(kongtui, pods, file):
    (database,) = pods(2)
    for name, paths in (("a", ["/a1"]), ("a", ["/a1", "/a2"]), ("b", ["/b1"])):
        kongtui.json(
            "push", "-f", save(file, team(name, *paths)), "--yes", "--fleet", f"team-{name}"
        )
    kongtui.json("revert", "--yes", "--fleet", "team-a")
    assert routes_on(database) == ["a1", "b1"]
    assert not kongtui.json("status", "--fleet", "team-b").json["paused"]


def test_a_history_from_before_names_opens_and_goes_to_the_first_to_write(
    kongtui, kube, pods, file
):
    pods(0)
    kongtui.json("push", "-f", save(file, shop()), "--yes", "-m", "before names")
    assert (
        "starts a history of its own"
        in kongtui("pause", "--fleet", "new", "--state", "cluster").err
    )
    secrets = [secret["metadata"]["name"] for secret in kube.get("secrets")["items"]]
    (owner,) = (name for name in secrets if name.endswith("-owner"))
    kube.request("DELETE", "secrets", owner)  # An earlier kongtui wrote none.

    def messages(*args):
        return [r["message"] for r in kongtui.json("history", *args).json["revisions"]]

    assert messages("--fleet", "team-a") == messages("--fleet", "team-b") == ["before names"]
    kongtui.json("push", "-f", save(file, shop("/a")), "--yes", "-m", "a", "--fleet", "team-a")
    assert messages("--fleet", "team-a") == messages() == ["a", "before names"]
    assert messages("--fleet", "team-b") == []


def test_a_push_that_lost_its_lock_writes_nothing_more(kongtui, kube, pods, tmp_path):
    gateways = pods(0, 1)
    mate = Kongtui(tmp_path, "mate")
    mate.env = kongtui.env | {"KONGTUI_STATE_DIR": str(mate.state)}
    first, slow, third = (save(tmp_path / f"{n}.yaml", shop(f"/{n}")) for n in ("a", "b", "c"))
    kongtui.json("push", "-f", first, "--yes")
    with kongtui.background("push", "-f", slow, "--yes", "--bake", "5s") as push:
        wait_until(lambda: ["b"] in map(routes_on, gateways))
        push.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: mate("push", "-f", third, "--yes").code == 0)
        before = posts(*gateways), mate.json("history").json["revisions"]
        assert push.end(signal.SIGCONT) == 1
    assert "lock was lost" in "".join(push.lines)
    assert "Nothing more was written" in "".join(push.lines)
    assert (posts(*gateways), mate.json("history").json["revisions"]) == before
    assert mate.json("status").json["wanted"] == 3


def test_readiness_comes_back_with_the_api_server(kongtui, kube, pods, file):
    pods(0)
    with kongtui.background("run", "-f", save(file, shop()), "--listen", "127.0.0.1:0") as run:
        url = f"http://{run.said('listening on').split()[-1]}/readyz"
        run.said("every gateway is healthy and in sync")
        kube.server.stop()
        try:
            wait_until(lambda: "history" in httpx.get(url).text)
        finally:
            kube.server.start()
        wait_until(lambda: httpx.get(url).status_code == 200)
