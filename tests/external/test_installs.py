"""Every common install, as Helm or the Operator lays it out, seen with the watching Role."""

import pytest
import yaml

from tests.integration.cluster.helpers import only_fleet, pods_of
from tests.support.kube import rule
from tests.support.shared import SHARED, needs_shared

pytestmark = needs_shared

INSTALLS = SHARED / "kubernetes" / "installs"
TLS, PLAIN, STATUS = "https://localhost:8444", "http://localhost:8001", "http://localhost:8100"
EXPECTED = {
    "admin-service-off": ("kong-kong", [(TLS, True, "off", None)], None),
    "dbless-standalone": ("kong-kong", [(PLAIN, True, "off", None)] * 3, None),
    "hybrid": (
        "cp-kong",
        [(TLS, True, "postgres", "control_plane")] + [(STATUS, False, "off", "data_plane")] * 2,
        None,
    ),
    "ingress-default": ("kong-gateway", [(TLS, True, "off", "traditional")], "deployment"),
    "ingress-mtls": ("kong-gateway", [(TLS, True, "off", "traditional")], "deployment"),
    "kong-default": ("kong-kong", [(TLS, True, "off", None)], "sidecar"),
    "operator-dataplane": ("edge", [(TLS, True, "off", None)], "operator"),
    "postgres": ("kong-kong", [(PLAIN, True, "postgres", None)] * 2, None),
    "status-only": ("kong-kong", [(STATUS, False, "off", None)], None),
}


def install(kube, name):
    """Create an install's objects, and the pods that controllers would. Returns the Jobs' pods."""
    text = (INSTALLS / f"{name}.yaml").read_text()
    text = text.replace("value: kong/", f"value: {kube.namespace}/")
    jobs = set()
    for document in yaml.safe_load_all(text.replace(".kong.svc", f".{kube.namespace}.svc")):
        kind, spec = document["kind"], document["spec"]
        if kind != "Job":
            kube.apply(document)
        if kind != "Service":
            template, workload = spec["template"], document["metadata"]["name"]
            for _ in range(spec.get("replicas", 1)):
                labels = template["metadata"]["labels"]
                pod = kube.add_pod(workload, template["spec"], labels=labels, kind=kind)
                jobs |= {pod} if kind == "Job" else set()
    return jobs


def test_no_install_is_left_out():
    assert {path.stem for path in INSTALLS.glob("*.yaml")} == set(EXPECTED)


@pytest.mark.parametrize("name", EXPECTED)
async def test_fleet_gateways_and_manager(kube, connect, name):
    jobs = install(kube, name)
    workload, gateways, manager = EXPECTED[name]
    fleet = only_fleet(await connect(kube.role_token("watch"), read_only=True))
    assert fleet.name == f"{kube.namespace}/{workload}"
    assert [(t.url, t.admin, t.dbmode, t.role) for t in fleet.targets] == gateways
    assert (fleet.controller and (fleet.controller.kind, fleet.controller.running)) == (
        manager and (manager, True)
    )
    assert len(jobs) == (3 if name in ("hybrid", "postgres") else 0)
    assert not jobs & pods_of(fleet)
    secret = f"{kube.namespace}/kong-controller-admin-api-keypair"
    assert fleet.client_secret == (secret if name == "ingress-mtls" else None)


@pytest.mark.parametrize("name", ["hybrid", "ingress-mtls", "kong-default"])
async def test_pods_alone_give_the_same_picture(kube, connect, name):
    install(kube, name)
    narrow = await connect(kube.token(rule("pods", "list watch")))
    assert narrow.fleets() == (await connect()).fleets()


async def test_the_operators_client_certificate_is_its_control_planes(kube, connect):
    install(kube, "operator-dataplane")
    prefix = "gateway-operator.konghq.com/"
    for name, owner in (("a-dataplane", "dataplane"), ("controlplane-x", "controlplane")):
        labels = {f"{prefix}managed-by": owner, f"{prefix}secret-used-by-service": "admin"}
        kube.create("Secret", name, metadata={"labels": labels})
    assert only_fleet(await connect()).client_secret == f"{kube.namespace}/controlplane-x"


@pytest.mark.parametrize(
    ("name", "selector"),
    [
        ("hybrid", "app.kubernetes.io/instance=cp"),
        ("ingress-default", "app.kubernetes.io/instance=kong"),
        ("ingress-default", "app=kong-gateway"),
        ("operator-dataplane", "app=edge"),
    ],
)
async def test_a_selector_that_names_an_install_changes_nothing(kube, connect, name, selector):
    install(kube, name)
    assert (await connect(selector=selector)).fleets() == (await connect()).fleets()
