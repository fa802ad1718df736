"""The commands through a kubeconfig and port-forward, on a real API server."""

import signal
import threading

import pytest
import yaml

from tests.support.command import Kongtui
from tests.support.configs import (
    as_bytes,
    line_of,
    port_of,
    posts,
    push_as_controller,
    routes_on,
    save,
    shop,
)
from tests.support.gateways import BackgroundFleet
from tests.support.kube import DEPLOY
from tests.support.waiting import wait_until


@pytest.fixture
def spare(kongtui, kube):
    """Gateways for pods to lead to."""
    kongtui.env["KUBECONFIG"] = kube.kubeconfig()
    with BackgroundFleet(*["3.9"] * 4) as fleet:
        yield fleet


def add(kube, server, workload="edge", **options):
    return kube.add_gateway(
        workload, port_of(server.url), proxy=port_of(server.proxy_url), **options
    )


def teammate(kongtui, name):
    other = Kongtui(kongtui.folder, name)
    other.env["KUBECONFIG"] = kongtui.env["KUBECONFIG"]
    return other


def test_live_sync_while_pods_come_and_go(kongtui, kube, spare, file):
    a, b, c, d = spare.gateways
    pods = [add(kube, server) for server in spare.servers[:3]]
    with kongtui.background("run", "-f", save(file, shop()), "--probe", "/orders=200") as run:
        run.said("r1 landed")
        assert kongtui.json("push", "-f", file, "--yes").all_of("result") == ["unchanged"] * 3
        save(file, shop(plugins=[{"name": "no-such"}]))
        run.said(f"{file}:{line_of(file, 'no-such')}")
        b.restart()
        add(kube, spare.servers[3], ready=False)
        kube.remove_pod(pods[2])
        wait_until(lambda: routes_on(b) and routes_on(d))
        assert posts(a, b, c, d) == [1, 2, 1, 1]

        save(file, shop("/orders", "/wrong"))
        run.said("r3 landed (3 applied)")
        kongtui.json("revert", "--yes")
        kongtui.json("resume")
        run.said("only a push sends it again")
        assert [routes_on(gateway) for gateway in (a, b, c, d)] == [["orders"]] * 4


def test_a_pause_says_so_if_it_may_not_see_a_teams_state(kongtui, kube, spare):
    add(kube, spare.servers[0])
    assert "stop nobody" not in kongtui("pause").text
    kongtui.env["KUBECONFIG"] = kube.kubeconfig(kube.role_token("watch"))
    assert "stop nobody" in kongtui("pause", "-n", kube.namespace).err


def test_workspaces_do_not_share_a_pause(kongtui, kube, spare):
    add(kube, spare.servers[0])
    red = ("--kong-workspace", "red")
    kongtui.json("pause", "--state", "cluster", *red)
    other = teammate(kongtui, "other")
    assert not other.json("status", code=1).json["paused"]
    events = other.json("history", "--events", *red).json["events"]
    assert [event["action"] for event in events] == ["pause"]


def test_two_installs_are_two_fleets_and_a_command_does_not_guess(kongtui, kube, spare, file):
    add(kube, spare.servers[0], "edge")
    add(kube, spare.servers[1], "internal")
    hint = kongtui.json("push", "-f", save(file, shop()), "--yes", code=2).json["hint"]
    assert f"--fleet {kube.namespace}/internal" in hint
    kongtui.json("push", "-f", file, "--yes", "--fleet", "edge")
    assert kongtui.json("history", "--fleet", "internal").json["revisions"] == []
    assert posts(*spare.gateways[:2]) == [1, 0]


def test_under_a_sidecar_controller_nothing_is_written_unless_forced(kongtui, kube, spare, file):
    add(kube, spare.servers[0], sidecar=True)
    assert kongtui.json("status", code=1).json["controller"]["kind"] == "sidecar"
    for command in (
        ["push", "-f", save(file, shop()), "--yes"],
        ["pause"],
        ["pause", "--controller"],
    ):
        assert "cannot be paused" in kongtui.json(*command, code=3).text
    assert "will not hold" in kongtui("push", "-f", file, "--yes", "--force").out
    spare.gateways[0].restart()
    with kongtui.background("run", "-f", file) as run:
        run.said("is empty")
        run.said("managed: ")
    assert posts(spare.gateways[0]) == [1]


def test_a_controller_is_paused_for_a_revert_that_keeps_the_targets(kongtui, kube, spare):
    def pool(path, target):
        return shop(path, upstreams=[{"name": "pool", "targets": [{"target": target}]}])

    for server in spare.servers[:2]:
        add(kube, server)
    controller = kube.add_controller("edge", replicas=2)
    for document in (pool("/good", "127.0.0.2:80"), pool("/bad", "127.0.0.3:80")):
        for server in spare.servers[:2]:
            push_as_controller(server.url, document)
        assert kongtui.json("status").all_of("sync") == ["in-sync"] * 2
    assert "pause --controller" in kongtui.json("revert", "--yes", code=3).json["hint"]

    def replicas():
        return kube.get("deployments", "kong-controller")["spec"]["replicas"]

    def act_as_the_cluster():
        wait_until(lambda: replicas() == 0)
        kube.remove_pod(controller)

    threading.Thread(target=act_as_the_cluster).start()
    assert "targets freeze" in kongtui.json("pause", "--controller").err
    kongtui.json("revert", "--yes")
    gateway = spare.gateways[0]
    assert routes_on(gateway) == ["good"]
    assert [row["target"] for row in gateway.tables["targets"].values()] == ["127.0.0.3:80"]
    kongtui.json("resume")
    assert replicas() == 2

    for server in spare.servers[:2]:
        push_as_controller(server.url, pool("/mended", "127.0.0.3:80"))
    status = kongtui.json("status")
    assert (status.json["wanted"], status.all_of("revision")) == (
        None,
        [status.json["last_valid"]] * 2,
    )


def test_a_team_shares_history_and_pauses(kongtui, kube, spare, file):
    add(kube, spare.servers[0])
    kongtui.json("push", "-f", save(file, shop()), "--yes", "-m", "from my laptop")
    with kongtui.background("run", "-f", file) as run:
        run.said("auto-sync: ")
        kongtui.json("status", "--state", "cluster")
        run.said("history is in Secret")
        other = teammate(kongtui, "other")
        assert other.json("history").json["revisions"][0]["message"] == "from my laptop"
        other.json("pause", "--reason", "freeze")
        save(file, shop("/new"))
        run.said("The source differs from r1")
        assert posts(spare.gateways[0]) == [1]
        other.json("resume")
        run.said("r2 landed")
        other.json("revert", "--yes")  # While the run leads.
    assert routes_on(spare.gateways[0]) == ["orders"]

    spare.gateways[0].load(as_bytes(shop("/drift")))
    watcher = teammate(kongtui, "watcher").json("status", "--read-only", code=1)
    assert (watcher.all_of("sync"), watcher.json["paused"]) == (["drifted"], True)
    assert len(other.json("history").json["revisions"]) == 2


def test_the_deployments_command_runs_on_its_role_and_hands_over_after_a_kill(kongtui, kube, spare):
    (container,) = next(
        d
        for d in yaml.safe_load_all((DEPLOY / "deployment.yaml").read_text())
        if d["kind"] == "Deployment"
    )["spec"]["template"]["spec"]["containers"]
    args = [
        a.replace("$(NAMESPACE)", kube.namespace).replace("0.0.0.0:9090", "127.0.0.1:0")
        for a in container["args"]
    ]
    name = next(a for a in args if "configmap:" in a).rpartition("/")[2]
    kube.create("ConfigMap", name, data={"kong.yaml": as_bytes(shop()).decode()})
    add(kube, spare.servers[0])
    kongtui.env["KUBECONFIG"] = kube.kubeconfig(kube.role_token("operate"))
    with kongtui.background(*args) as leader:
        leader.said("r1 landed")
        with teammate(kongtui, "second").background(*args) as standby:
            standby.said("standby: ")
            kube.patch("configmaps", name, {"data": {"kong.yaml": as_bytes(shop("/new")).decode()}})
            leader.said("r2 landed")
            leader.end(signal.SIGKILL)
            spare.gateways[0].restart()
            standby.said("was empty; sent r2")
    assert posts(spare.gateways[0]) == [3]


def test_a_context_can_be_read_only_by_default(kongtui, kube, spare, tmp_path):
    add(kube, spare.servers[0])
    settings = save(tmp_path / "settings.toml", 'read-only-contexts = ["test"]')
    kongtui.json("pause", "--settings", settings, code=3)
    kongtui.json("pause", "--settings", settings, "--no-read-only")


def test_doctor_walks_to_the_admin_api(kongtui, kube, spare):
    assert "gateways" in kongtui.json("doctor", code=4).json["error"]
    add(kube, spare.servers[0])
    steps = [step["name"] for step in kongtui.json("doctor").json["steps"]]
    assert (steps[0], steps[-1]) == ("kubeconfig", "Admin API")
