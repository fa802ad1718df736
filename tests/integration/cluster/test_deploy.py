"""The files in deploy/, applied as they are, and kongtui as their pod would run it."""

import pytest
import yaml

from engine.cluster import kubeconfig
from engine.errors import StoreError
from tests.integration.cluster.helpers import fetch, only_fleet, serving
from tests.support.kube import DEPLOY, rule


@pytest.fixture
def in_pod(kube, tmp_path, monkeypatch):
    for name in ("role-operate.yaml", "deployment.yaml"):
        for document in yaml.safe_load_all((DEPLOY / name).read_text()):
            kube.apply(document)
    account = kube.get("deployments", "kongtui")["spec"]["template"]["spec"]["serviceAccountName"]
    (tmp_path / "token").write_text(kube.token_of(account, rule("pods", "list")))
    (tmp_path / "namespace").write_text(kube.namespace)
    kube.server.ca.cert_pem.write_to_path(tmp_path / "ca.crt")
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(kube.server.port))


@pytest.mark.usefixtures("in_pod")
async def test_the_deployments_account_can_do_its_whole_job(kube, connect):
    kube.create("ConfigMap", "kong-config", data={"kong.yaml": "{}"})
    kube.add_pod("kongtui", kube.get("deployments", "kongtui")["spec"]["template"]["spec"])
    async with serving("open") as open_port, serving("private") as private_port:
        kube.add_gateway(env={"KONG_ADMIN_LISTEN": f"0.0.0.0:{open_port}"})
        hidden = kube.add_gateway(admin=private_port)
        cluster = await connect(kubeconfig=None, namespace=kube.namespace)
        fleet = only_fleet(cluster)
        direct, tunnelled = fleet.targets
        assert (direct.url, direct.tunnelled) == (f"http://127.0.0.1:{open_port}", False)
        assert [await fetch(direct), await fetch(tunnelled)] == ["open", "private"]
    assert kube.kubelet.opened == [(kube.namespace, hidden, 8001)]
    assert (cluster.context, fleet.controller) == ("in-cluster", None)
    assert await cluster.read_data("configmap", kube.namespace, "kong-config")
    store = cluster.store(fleet)
    async with cluster.leadership(fleet, "run") as run, store.lock("run"):
        await store.update(lambda ledger: setattr(ledger, "wanted", 1))
        assert run.leading
    laptop = await connect()
    assert (await laptop.store(only_fleet(laptop)).read()).wanted == 1


async def test_the_watching_role_can_write_nothing(kube, connect):
    pod = kube.add_gateway()
    kube.add_controller()
    token = kube.role_token("watch")
    headers = {"Authorization": f"Bearer {token}"}
    review = kube.server.client.post(
        "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews",
        json={"spec": {"namespace": kube.namespace}},
        headers=headers,
    )
    beyond_reading = {
        resource
        for granted in review.json()["status"]["resourceRules"]
        if set(granted["verbs"]) - {"get", "list", "watch"}
        for resource in granted["resources"]
        if not resource.startswith("selfsubject")  # Every user may ask about itself.
    }
    assert beyond_reading == {"pods/portforward"}
    path = f"/api/v1/namespaces/{kube.namespace}/pods/{pod}"
    assert kube.server.client.delete(path, headers=headers).status_code == 403
    cluster = await connect(token)
    with pytest.raises(StoreError, match="may not get secrets"):
        await cluster.store(only_fleet(cluster)).update(lambda ledger: None)


def test_the_server_knows_every_field_of_every_manifest(kube):
    for path in DEPLOY.glob("*.yaml"):
        for document in yaml.safe_load_all(path.read_text()):
            cluster_wide = document["kind"] == "ClusterRole"
            assert document["metadata"].pop("namespace", None) == (None if cluster_wide else "kong")
            plural = f"{document['kind'].lower()}s"
            kube.request("POST", plural, json=document, params={"fieldValidation": "Strict"})
