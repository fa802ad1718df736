"""Living beside the Ingress Controller."""

import asyncio

import pytest

from engine.cluster import cluster as cluster_module
from engine.errors import KongtuiError, Refused
from engine.fleet import Controller
from tests.integration.cluster.helpers import only_fleet
from tests.support.kube import container, rule
from tests.support.waiting import until

KIC = "kong/kubernetes-ingress-controller:3.5"


def deployment(kube):
    found = kube.get("deployments", "kong-controller")
    return found["spec"]["replicas"], found["metadata"].get("annotations", {})


def scale(kube, replicas):
    kube.patch("deployments", "kong-controller/scale", {"spec": {"replicas": replicas}})


async def becomes(kube, cluster, running, paused_by=None):
    expected = Controller("deployment", f"{kube.namespace}/kong-controller", running, paused_by)
    await until(lambda: only_fleet(cluster).controller == expected)


async def test_a_pause_waits_for_the_pods_and_anyone_can_resume(kube, connect):
    kube.add_gateway()
    pod = kube.add_controller(replicas=3)
    token = kube.role_token("operate", "pause-controller")
    cluster = await connect(token)
    pausing = asyncio.create_task(cluster.pause_controller(only_fleet(cluster), "ana"))
    kube.request("DELETE", "pods", pod)  # A terminating controller can still write.
    await becomes(kube, cluster, True, "ana")
    assert not pausing.done()
    kube.remove_pod(pod)
    await pausing
    assert not only_fleet(cluster).controller.running

    later = await connect(token)
    await later.pause_controller(only_fleet(later), "bo")
    assert deployment(kube) == (0, {"kongtui/paused-by": "ana", "kongtui/paused-replicas": "3"})
    await later.resume_controller(only_fleet(later))
    assert deployment(kube) == (3, {})
    assert only_fleet(later).controller.running


async def test_scaling_by_someone_else_ends_the_pause(kube, connect):
    kube.add_gateway()
    kube.remove_pod(kube.add_controller())
    cluster = await connect()
    await cluster.pause_controller(only_fleet(cluster), "ana")
    scale(kube, 2)
    await becomes(kube, cluster, True)
    scale(kube, 0)
    await becomes(kube, cluster, False)
    with pytest.raises(Refused, match="not stopped by kongtui"):
        await cluster.resume_controller(only_fleet(cluster))
    scale(kube, 5)
    await cluster.resume_controller(only_fleet(cluster))
    assert deployment(kube) == (5, {})


async def test_pods_that_stay_are_reported(kube, connect, monkeypatch):
    monkeypatch.setattr(cluster_module, "STOP_WAIT", 0.1)
    kube.add_gateway()
    kube.add_controller()
    cluster = await connect()
    with pytest.raises(KongtuiError, match="scaled to zero, but still runs"):
        await cluster.pause_controller(only_fleet(cluster), "ana")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "No controller"),
        ({"sidecar": True}, "own pods"),
        ({"labels": {"app": "a", "gateway-operator.konghq.com/selector": "1"}}, "Kong Operator"),
    ],
)
async def test_what_cannot_be_paused_says_why(kube, connect, options, words):
    kube.add_gateway(**options)
    cluster = await connect()
    with pytest.raises(Refused, match=words):
        await cluster.pause_controller(only_fleet(cluster), "ana")


async def test_no_pause_without_the_right_to_make_and_undo_it(kube, connect):
    kube.add_gateway()
    kube.add_controller()
    blind = kube.token(rule("pods services", "list watch"), rule("deployments", "get patch"))
    for cluster, words in (
        (await connect(kube.role_token("operate")), "may not get deployments"),
        (await connect(blind), "may not list deployments"),
        (await connect(read_only=True), "read-only"),
    ):
        with pytest.raises(Refused, match=words):
            await cluster.pause_controller(only_fleet(cluster), "ana")
    assert deployment(kube) == (1, {})


@pytest.mark.parametrize(
    ("image", "args", "manages"),
    [
        (KIC, ["--kong-admin-svc", "{}/admin"], True),
        ("mirror.test/own-build", ["--kong-admin-svc=$(POD_NAMESPACE)/admin"], True),
        (
            KIC,
            ["--kong-admin-url=http://x.test.test,https://admin.{}.svc.cluster.local:8444"],
            True,
        ),
        (KIC, ["--kong-admin-svc=elsewhere/admin"], False),
        (KIC, [], False),
        ("mirror.test/tools", ["run", "--kong-admin-svc={}/admin"], False),
    ],
)
async def test_a_controller_manages_only_what_it_points_at(kube, connect, image, args, manages):
    kube.add_gateway("kong")
    kube.add_gateway("unrelated")
    kube.add_service("admin", {"app": "kong"}, {"admin-tls": 8444})
    args = [word.format(kube.namespace) for word in args]
    kube.add_pod("kic", {"containers": [container("main", image, {}, args=args)]})
    assert [bool(fleet.controller) for fleet in (await connect()).fleets()] == [manages, False]


async def test_failure_events_newest_first(kube, connect):
    def add(name, minute, reason, kind, subject, namespace=kube.namespace):
        involved = {"kind": kind, "name": subject, "namespace": namespace}
        kube.create(
            "Event",
            name,
            namespace,
            type="Warning",
            reason=reason,
            message=f"about {subject}",
            involvedObject=involved,
            lastTimestamp=f"1970-01-01T00:0{minute}:00Z",
        )

    async def events_of(cluster):
        monitor = cluster.monitor(only_fleet(cluster))
        health = await monitor.read()
        await monitor.close()
        return health.events

    kube.add_gateway()
    pod, apps = kube.add_controller(), kube.add_namespace()
    add("a", 1, "KongConfigurationApplyFailed", "Pod", pod)
    add("b", 2, "KongConfigurationApplyFailed", "Pod", pod)
    add("c", 3, "FallbackKongConfigurationTranslationFailed", "Ingress", "shop", apps)
    add("d", 4, "KongConfigurationApplyFailed", "Pod", "another-controller-1")
    add("e", 5, "BackOff", "Pod", pod)
    everywhere, here = await connect(), await connect(kube.role_token("watch"))
    events = await events_of(everywhere)
    assert [(event.time, event.object, event.message) for event in events] == [
        (180, f"Ingress {apps}/shop", "about shop"),
        (120, f"Pod {kube.namespace}/{pod}", f"about {pod}"),
    ]
    assert await events_of(here) == events[1:]
