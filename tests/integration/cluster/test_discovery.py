import pytest

from engine.cluster import api
from engine.errors import BadInput, Unreachable
from tests.integration.cluster.helpers import only_fleet, only_target, pods_of
from tests.support.kube import NODE, container, encoded, rule
from tests.support.waiting import until


def add_slice(kube, service, pods, ports, name="slice"):
    """`pods` maps names to conditions. The addresses are for documentation, and never dialled."""
    endpoints = [
        {
            "addresses": [f"192.0.2.{number}"],
            "conditions": conditions,
            "targetRef": {"kind": "Pod", "name": pod, "namespace": kube.namespace},
        }
        for number, (pod, conditions) in enumerate(pods.items(), 1)
    ]
    kube.create(
        "EndpointSlice",
        name,
        metadata={"labels": {"kubernetes.io/service-name": service}},
        addressType="IPv4",
        endpoints=endpoints,
        ports=[{"name": key, "port": port} for key, port in ports.items()],
    )


async def test_pods_are_followed_as_they_come_and_go(kube, connect):
    first = kube.add_gateway("edge")
    cluster = await connect()
    before = only_fleet(cluster)
    second = kube.add_gateway("edge", template="58f9", ready=False)
    await until(lambda: pods_of(only_fleet(cluster)) == {first, second})
    kube.request("DELETE", "pods", first)  # With no kubelet to finish it, it stays terminating.
    await until(lambda: pods_of(only_fleet(cluster)) == {second})
    assert not only_target(cluster).pod.ready
    kube.remove_pod(second)
    await until(lambda: not only_fleet(cluster).targets)
    assert (only_fleet(cluster).id, before.name) == (before.id, f"{kube.namespace}/edge")


async def test_nothing_is_rebuilt_that_did_not_change(kube, connect):
    pod = kube.add_gateway("a")
    kube.add_gateway("a")
    kube.add_gateway("b")
    cluster = await connect()
    a, b = fleets = cluster.fleets()
    assert cluster.fleets() is fleets
    status = {"name": "proxy", "restartCount": 3, "image": "kong", "imageID": "", "ready": True}
    kube.set_status(pod, containerStatuses=[status])
    await until(lambda: cluster.fleets() is not fleets)
    changed, same = cluster.fleets()[0].targets
    assert (changed.pod.restarts, changed.pod.node, changed.pod.image) == (3, NODE, "kong:3.9")
    assert same is a.targets[1]
    assert cluster.fleets()[1] is b


async def test_installs_are_apart_even_with_equal_names_and_labels(kube, connect, monkeypatch):
    monkeypatch.setattr(api, "_PAGE", 2)
    other = kube.add_namespace()
    labels = {"tier": "gateway"}
    kube.add_gateway("kong", labels=labels)
    kube.add_gateway("kong", labels=labels, kind="DaemonSet")
    kube.add_gateway("inner", labels=labels)
    kube.add_gateway("kong", labels=labels, namespace=other)
    kube.add_gateway(kind=None, name="bare")
    fleets = (await connect()).fleets()
    assert len({fleet.id for fleet in fleets}) == 5
    assert all(len(fleet.targets) == 1 for fleet in fleets)
    joined = (await connect(selector="tier=gateway")).fleets()
    assert {f.namespace: len(f.targets) for f in joined} == {kube.namespace: 3, other: 1}
    assert only_fleet(await connect(namespace=other)).name == f"{other}/kong"


async def test_the_id_does_not_depend_on_the_contexts_name(kube, connect):
    kube.add_gateway()
    mine = await connect(kubeconfig=kube.kubeconfig(context="mine"))
    slash = {"server": kube.server.url + "/"}
    yours = await connect(kubeconfig=kube.kubeconfig(context="yours", cluster=slash))
    assert (mine.context, yours.context) == ("mine", "yours")
    assert only_fleet(mine).id == only_fleet(yours).id


async def test_what_is_not_a_live_gateway_is_left_out(kube, connect):
    kube.set_status(kube.add_gateway("evicted"), phase="Failed")
    kube.add_gateway("migrations", kind="Job")
    app = container("app", "example/kong-fan:1", {})
    kube.add_pod("app", {"initContainers": [container("wait", "kong", {})], "containers": [app]})
    assert (await connect()).fleets() == ()


HIDDEN = {"envFrom": [{"configMapRef": {"name": "settings"}}]}
NAMED = {"ports": [{"name": "admin-ssl", "containerPort": 9444}]}


@pytest.mark.parametrize(
    ("env", "fields", "url", "proxy"),
    [
        ({}, {}, "http://localhost:8001", "http://localhost:8000"),
        ({}, HIDDEN | NAMED, "https://localhost:9444", "http://localhost:8000"),
        (
            {"KONG_ADMIN_LISTEN": " [::1]:7 ssl ,", "KONG_PROXY_LISTEN": "0.0.0.0:9 ssl"},
            {},
            "https://localhost:7",
            "https://localhost:9",
        ),
        (
            {
                "KONG_ADMIN_LISTEN": "0.0.0.0:$(PORT), 0.0.0.0:99999",
                "KONG_STATUS_LISTEN": "off",
                "KONG_PROXY_LISTEN": "0.0.0.0:8000 proxy_protocol",
            },
            {},
            None,
            None,
        ),
    ],
)
async def test_listeners(kube, connect, env, fields, url, proxy):
    image = "registry.test:5000/kong/kong-gateway@sha256:" + "0" * 64
    kube.add_pod("kong", {"containers": [container("gateway", image, env, **fields)]})
    target = only_target(await connect())
    assert (target.url, target.proxy_url, target.dbmode) == (url, proxy, None)


async def test_blue_then_both_then_green_is_one_fleet_across_restarts(kube, connect):
    blue = kube.add_gateway("blue", labels={"app": "kong", "colour": "blue"})
    kube.add_gateway("inner")
    cluster = await connect(selector="app=kong,colour in (blue,green)")
    first = only_fleet(cluster)
    green = kube.add_gateway("green", labels={"app": "kong", "colour": "green"})
    await until(lambda: pods_of(only_fleet(cluster)) == {blue, green})
    kube.remove_pod(blue)
    later = only_fleet(await connect(selector=" colour in (green, blue), app == kong"))
    assert (pods_of(later), later.id) == ({green}, first.id)
    assert first.id not in {fleet.id for fleet in (await connect()).fleets()}


async def test_a_selector_that_names_a_workload_keeps_its_history(kube, connect):
    old = kube.add_gateway("kong")
    kube.add_deployment("kong", {"containers": [container("proxy", "kong", {})]})
    plain = only_fleet(await connect())
    kube.add_gateway("kong-green", labels={"app": "kong"})
    assert only_fleet(await connect(selector="app=kong")).id == plain.id
    kube.remove_pod(old)
    assert only_fleet(await connect(selector="app=kong")).id == plain.id


async def test_a_service_is_followed_through_its_endpoint_slices(kube, connect):
    ready, unready, leaving, outside = (kube.add_gateway(tls=True) for _ in range(4))
    custom = kube.add_pod("own", {"containers": [container("main", "example/own-build", {})]})
    kube.add_service("kong-admin", {"app": "kong"}, {"kong-admin-tls": 8444})
    pods = {ready: {}, unready: {"ready": False}, leaving: {"terminating": True}}
    add_slice(kube, "kong-admin", pods, {"metrics": 8100, "kong-admin-tls": 8444})
    add_slice(kube, "kong-admin", {outside: {}}, {"metrics": 8100}, name="other-ports")
    cluster = await connect(kube.role_token("watch"), service=f"{kube.namespace}/kong-admin")
    assert pods_of(only_fleet(cluster)) == {ready, unready}
    assert only_fleet(cluster).id == only_fleet(await connect()).id
    add_slice(kube, "kong-admin", {custom: {}, ready: {}}, {"admin-tls": 8444}, name="more")
    await until(lambda: pods_of(only_fleet(cluster)) == {ready, unready, custom})
    assert {(t.url, t.admin, t.server_name) for t in only_fleet(cluster).targets} == {
        ("https://localhost:8444", True, f"pod.kong-admin.{kube.namespace}.svc")
    }


async def test_a_service_that_moves_between_workloads_keeps_its_id(kube, connect):
    blue, green = kube.add_gateway("blue"), kube.add_gateway("green")
    kube.add_service("live", {"app": "blue"}, {"api": 8001})
    add_slice(kube, "live", {blue: {}}, {"api": 8001})
    options = {"service": f"{kube.namespace}/live", "port_names": ("api",)}
    before = only_fleet(await connect(**options))
    kube.patch("services", "live", {"spec": {"selector": {"app": "green"}}})
    kube.request("DELETE", "endpointslices", "slice")
    add_slice(kube, "live", {green: {}}, {"api": 8001})
    after = only_fleet(await connect(**options))
    assert (after.id, pods_of(after)) == (before.id, {green})
    assert after.targets[0].url == "http://localhost:8001"


async def test_data_planes_join_their_control_plane_when_it_appears_and_stay(kube, connect):
    def data_plane(workload, address):
        env = {"KONG_ROLE": "data_plane", "KONG_CLUSTER_CONTROL_PLANE": address}
        return kube.add_gateway(workload, env=env)

    near = data_plane("dp", "hub:8005")
    far = data_plane("hosted", f"hub.{kube.namespace}.example.test:443")
    kube.add_service("hub", {"app": "cp"}, {"cluster": 8005})
    cluster = await connect()
    assert [pods_of(fleet) for fleet in cluster.fleets()] == [{near}, {far}]
    head = kube.add_gateway("cp", env={"KONG_ROLE": "control_plane"})
    await until(lambda: [pods_of(fleet) for fleet in cluster.fleets()] == [{head, near}, {far}])
    kube.remove_pod(head)
    await until(lambda: [pods_of(fleet) for fleet in cluster.fleets()] == [{near}, {far}])
    assert cluster.fleets()[0].name == f"{kube.namespace}/cp"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"selector": "app in kong"}, "not a label selector"),
        ({"namespace": "../secrets"}, "not a Kubernetes name"),
        ({"service": "kong-admin"}, "NAMESPACE/NAME"),
        ({"service": "{}/absent"}, "There is no Service"),
        ({"service": "{}/plain"}, "It has admin"),
    ],
)
async def test_bad_options(kube, connect, options, words):
    kube.add_service("plain", {"app": "kong"}, {"admin": 8001})
    with pytest.raises(BadInput) as caught:
        await connect(**{key: value.format(kube.namespace) for key, value in options.items()})
    assert words in f"{caught.value.message} {caught.value.hint}"


async def test_a_missing_right_is_named(kube, connect):
    token = kube.token(rule("pods", "list watch"))
    with pytest.raises(Unreachable, match="may not list pods in all namespaces") as caught:
        await connect(token, all_namespaces=True)
    assert '{apiGroups: [""], resources: [pods], verbs: [list, watch]}' in caught.value.hint
    with pytest.raises(Unreachable, match="may not list pods in namespace default") as caught:
        await connect(kubeconfig=kube.kubeconfig(token, namespace="default"))
    assert "-n" in caught.value.hint
    with pytest.raises(Unreachable, match="may not list endpointslices") as caught:
        await connect(token, service=f"{kube.namespace}/kong-admin")
    assert '"discovery.k8s.io"' in caught.value.hint


async def test_config_maps_and_secrets_are_read_as_bytes(kube, connect):
    kube.create("ConfigMap", "c", data={"kong.yaml": "é"}, binaryData={"b": encoded(b"\xff")})
    kube.create("Secret", "s", data={"tls.key": encoded(b"\0key")})
    cluster = await connect(kube.role_token("operate"))
    found = await cluster.read_data("configmap", kube.namespace, "c")
    assert found == {"kong.yaml": "é".encode(), "b": b"\xff"}
    assert await cluster.read_data("secret", kube.namespace, "s") == {"tls.key": b"\0key"}
    with pytest.raises(BadInput, match="no secret"):
        await cluster.read_data("secret", kube.namespace, "c")
    with pytest.raises(BadInput, match="not a Kubernetes name"):
        await cluster.read_data("configmap", kube.namespace, "../secrets/s")
