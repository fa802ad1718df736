"""Commands beside an Ingress Controller, on a real API server. Tests write its Events."""

from datetime import UTC, datetime

import httpx
import pytest

from tests.support.configs import made_by_controller, port_of, push_as_controller
from tests.support.gateways import BackgroundFleet
from tests.support.waiting import wait_until

POLICY = "invalid config.policy: expected one of: local, redis"
WEBHOOKS = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"


@pytest.fixture
def gateway(kongtui, kube):
    kongtui.env["KUBECONFIG"] = kube.kubeconfig()
    with BackgroundFleet("3.9") as fleet:
        (server,) = fleet.servers
        push_as_controller(server.url, made_by_controller())
        kube.add_gateway(admin=port_of(server.url))
        yield server


def fail(kube, kind, name, message, namespace=None):
    namespace, now = namespace or kube.namespace, datetime.now(UTC).strftime("%FT%TZ")
    subject = {"kind": kind, "name": name, "namespace": namespace}
    fields = {"type": "Warning", "reason": "KongConfigurationApplyFailed", "count": 30}
    times = {"firstTimestamp": "2020-01-01T00:00:00Z", "lastTimestamp": now}
    kube.create(
        "Event", name, namespace, message=message, involvedObject=subject, **fields, **times
    )


def test_a_refused_object_is_in_status_doctor_and_metrics(kongtui, kube, gateway):
    pod, apps = kube.add_controller(), kube.add_namespace()
    assert kongtui.json("status").json["controller"]["health"] == "healthy"
    with kongtui.background("run", "--listen", "127.0.0.1:0") as run:
        address = run.said("listening on").split()[-1]
        fail(kube, "KongPlugin", "limit", POLICY, apps)
        fail(kube, "Pod", pod, "failed to apply Kong configuration to https://a: HTTP status 400")
        run.said(f"Kong refuses KongPlugin {apps}/limit: {POLICY}")
        metrics = httpx.get(f"http://{address}/metrics", trust_env=False).text
    assert 'kongtui_controller_health{state="failing"} 1.0' in metrics
    assert f'kongtui_controller_failing_object{{object="KongPlugin {apps}/limit"' in metrics
    controller = kongtui.json("status", code=1).json["controller"]
    assert (controller["health"], controller["since"]) == ("failing", "2020-01-01T00:00:00Z")
    assert POLICY in kongtui.json("doctor", code=1).json["error"]

    kongtui.env["KUBECONFIG"] = kube.kubeconfig(kube.role_token("watch"))
    hidden = kongtui("status")
    assert hidden.code == 1
    assert "your Role hides the cause" in hidden.out
    assert "resources: [events]" in hidden.out


def test_a_controller_in_a_crash_loop_is_down(kongtui, kube, gateway):
    state = {"waiting": {"reason": "CrashLoopBackOff"}}
    ended = {"terminated": {"reason": "OOMKilled", "exitCode": 137}}
    container = {"name": "ingress-controller", "image": "x", "imageID": "", "ready": False}
    container |= {"restartCount": 7, "state": state, "lastState": ended}
    kube.set_status(kube.add_controller(), ready=False, containerStatuses=[container])
    controller = kongtui.json("status", code=1).json["controller"]
    assert controller["health"] == "down"
    assert "CrashLoopBackOff (OOMKilled, restarts: 7)" in controller["problem"]


def test_resume_lists_the_objects_that_still_make_the_reverted_config(kongtui, kube, gateway):
    kube.remove_pod(kube.add_controller())
    kube.create("ConfigMap", "answer")  # Any kind will do, as only the metadata is read.
    made = {"kind": "ConfigMap", "namespace": kube.namespace}
    for status in (200, 500):
        push_as_controller(gateway.url, made_by_controller(status, **made))
        kongtui("status")
    kongtui.json("pause", "--controller")
    assert f"[ConfigMap {kube.namespace}/answer]" in kongtui("revert", "--yes").out
    result = kongtui("resume", "--yes")
    assert "will bring back reverted r2" in result.err
    assert "answer: status_code 200 -> 500 (not changed since)" in result.err

    kube.request("DELETE", "configmaps", "answer")
    (culprit,) = kongtui.json("resume").json["returning"]["culprits"]
    assert culprit["state"] == "changed"


@pytest.fixture
def webhook(kube):
    """As the chart has it with failurePolicy: Fail. It has no endpoint, so nothing is dialled."""

    def add(**selectors):
        kube.add_service("validation", {"app": "kong-controller"}, {"webhook": 443})
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"]}
        hook = {
            "name": "secrets.plugins.validation.ingress-controller.konghq.com",
            "clientConfig": {"service": {"name": "validation", "namespace": kube.namespace}},
            "rules": [rule | {"resources": ["secrets"]}],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            **selectors,
        }
        body = {"metadata": {"name": "kong-validations"}, "webhooks": [hook]}
        kube.server.client.post(WEBHOOKS, json=body).raise_for_status()

        def refuses():
            secret = {"metadata": {"name": "x", "labels": {"konghq.com/validate": "plugin"}}}
            path = f"/api/v1/namespaces/{kube.namespace}/secrets?dryRun=All"
            return "failed calling webhook" in kube.server.client.post(path, json=secret).text

        wait_until(refuses)

    yield add
    kube.server.client.delete(f"{WEBHOOKS}/kong-validations")


def replicas(kube):
    return kube.get("deployments", "kong-controller")["spec"]["replicas"]


def test_no_pause_if_its_webhook_would_block_the_shared_history(kongtui, kube, gateway, webhook):
    kube.remove_pod(kube.add_controller())
    kongtui("status", "--state", "cluster")
    webhook()
    assert "kong-validations" in kongtui.json("pause", "--controller", code=3).json["error"]
    assert kube.get("deployments", "kong-controller")["metadata"]["generation"] == 1

    kongtui.env["KUBECONFIG"] = kube.kubeconfig(kube.role_token("operate", "pause-controller"))
    assert "started again" in kongtui.json("pause", "--controller", code=3).json["error"]
    assert replicas(kube) == 1


def test_a_webhook_for_other_objects_is_a_warning(kongtui, kube, gateway, webhook):
    kube.remove_pod(kube.add_controller())
    term = {"key": "konghq.com/validate", "operator": "Exists"}
    webhook(objectSelector={"matchExpressions": [term]})
    result = kongtui.json("pause", "--controller", "--state", "cluster")
    assert "Kubernetes refuses changes to the secrets" in result.err
    assert replicas(kube) == 0


def test_what_runs_now_can_be_checked_against_another_version(kongtui, kube, gateway):
    document = made_by_controller() | {"plugins": [{"name": "key-auth", "config": {"realm": "a"}}]}
    push_as_controller(gateway.url, document)
    kongtui.json("check", "--against", "3.9")
    (error, *_) = kongtui.json("check", "--against", "3.4", code=1).json["findings"]
    assert (error["field"], error["gateways"]) == ("config.realm", ["3.4"])
