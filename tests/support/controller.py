"""The real Ingress Controller, between the tests' API server and real gateways, on loopback.

KONGTUI_TEST_KIC names its program, and KONGTUI_TEST_KIC_CRDS a folder with its CRDs. A thread
stands in for Kubernetes: the program runs for as long as its Deployment asks for a replica.
"""

import os
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import httpx
import yaml

from tests.support.kube import container
from tests.support.kube_server import free_ports
from tests.support.waiting import wait_until

NAME = "kong-controller"
_KONG = "/apis/configuration.konghq.com/v1"
_PATHS = {
    "KongPlugin": f"{_KONG}/namespaces/{{}}/kongplugins",
    "Ingress": "/apis/networking.k8s.io/v1/namespaces/{}/ingresses",
    "Service": "/api/v1/namespaces/{}/services",
}


def installed():
    return bool(os.environ.get("KONGTUI_TEST_KIC") and os.environ.get("KONGTUI_TEST_KIC_CRDS"))


class RealController:
    """`apps` is the namespace of the objects that it reads."""

    def __init__(self, kube, urls, folder, *flags):
        self.kube, self.apps, self.pod = kube, kube.add_namespace(), None
        self._urls, self._flags, self._log = urls, flags, folder / "controller.log"
        self._process = None
        self._ending = threading.Event()
        self._thread = threading.Thread(target=self._follow_deployment)

    def __enter__(self):
        kube, client = self.kube, self.kube.server.client
        for file in Path(os.environ["KONGTUI_TEST_KIC_CRDS"]).glob("*.yaml"):
            crd = yaml.safe_load(file.read_text())
            client.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", json=crd)
        wait_until(lambda: client.get(f"{_KONG}/kongplugins").is_success)
        kube.add_service("kong-admin", {"app": "kong"}, {"admin-tls": 8444})
        env = {"CONTROLLER_KONG_ADMIN_SVC": f"{kube.namespace}/kong-admin"}
        image = "kong/kubernetes-ingress-controller:3.5"
        self._spec = {"containers": [container("controller", image, env, args=self._flags)]}
        kube.add_deployment(NAME, self._spec)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._ending.set()
        self._thread.join()

    def apply(self, kind, name, **fields):
        path, client = _PATHS[kind].format(self.apps), self.kube.server.client
        version = path.partition("/namespaces")[0].split("/", 2)[2]
        body = {"apiVersion": version, "kind": kind, **fields}
        body["metadata"] = {"name": name, **body.get("metadata", {})}
        response = client.patch(
            f"{path}/{name}",
            params={"fieldManager": "test", "force": "true"},
            content=yaml.safe_dump(body),
            headers={"Content-Type": "application/apply-patch+yaml"},
        )
        assert response.is_success, response.text

    def plugin(self, name, plugin, **config):
        self.apply("KongPlugin", name, plugin=plugin, config=config)

    def service(self, name, address="127.0.0.1"):
        """Another loopback address makes other upstream targets."""
        spec = {"type": "ExternalName", "externalName": address, "ports": [{"port": 9}]}
        self.apply("Service", name, spec=spec)

    def ingress(self, name, service, plugins=""):
        backend = {"service": {"name": service, "port": {"number": 9}}}
        paths = [{"path": f"/{name}", "pathType": "Prefix", "backend": backend}]
        notes = {"kubernetes.io/ingress.class": "kong", "konghq.com/plugins": plugins}
        spec = {"rules": [{"http": {"paths": paths}}]}
        self.apply("Ingress", name, metadata={"annotations": notes}, spec=spec)

    def _follow_deployment(self):
        while not self._ending.wait(0.3):
            wanted = self.kube.get("deployments", NAME)["spec"]["replicas"]
            if wanted and not self._process:
                self._start()
            elif not wanted:
                self._stop()
        self._stop()

    def _start(self):
        kube, (metrics, probes) = self.kube, free_ports(2)
        self.pod = kube.add_pod(NAME, self._spec, ports={10255: metrics}, ready=False)
        flags = {
            "anonymous-reports": "false",
            "kubeconfig": kube.kubeconfig(),
            "kong-admin-url": ",".join(self._urls),
            "metrics-bind-address": f"127.0.0.1:{metrics}",
            "health-probe-bind-address": f"127.0.0.1:{probes}",
            "update-status": "false",
            "watch-namespace": self.apps,
            "init-cache-sync-duration": "1s",
        }
        words = [f"--{name}={value}" for name, value in flags.items()]
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                [os.environ["KONGTUI_TEST_KIC"], *words, *self._flags],
                env={"POD_NAME": self.pod, "POD_NAMESPACE": kube.namespace},
                stdout=log,
                stderr=log,
            )

        def ready():
            assert self._process.poll() is None, self._log.read_text()[-2000:]
            with suppress(httpx.TransportError):
                return httpx.get(f"http://127.0.0.1:{probes}/readyz", trust_env=False).is_success

        wait_until(ready)
        kube.set_status(self.pod)

    def _stop(self):
        if process := self._process:
            process.kill()
            process.wait()
            self.kube.remove_pod(self.pod)
            self._process = self.pod = None
