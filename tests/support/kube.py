"""A real Kubernetes API server for tests, with pods that lead to loopback ports.

Import the `kube` fixture into a conftest. Each test gets a namespace of its own, on one server
per test process. Every call blocks briefly, and suits sync and async tests alike.

    pod = kube.add_gateway("edge", admin=gateway.port)
    run(["kongtui", "status", "--kubeconfig", kube.kubeconfig()])
    kube.remove_pod(pod)
"""

import base64
import copy
import itertools
import secrets
from pathlib import Path

import pytest
import yaml

from engine.cluster.cluster import Cluster
from engine.options import ClusterOptions
from tests.support.kube_server import KubeServer
from tests.support.kubelet import Kubelet
from tests.support.waiting import wait_until

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"
NODE = "node-1"
_RBAC = "rbac.authorization.k8s.io"
_GROUPS = {
    "deployments": "apps",
    "endpointslices": "discovery.k8s.io",
    "leases": "coordination.k8s.io",
    **dict.fromkeys(("roles", "rolebindings", "clusterroles", "clusterrolebindings"), _RBAC),
    "subjectaccessreviews": "authorization.k8s.io",
}
_GLOBAL = {"nodes", "namespaces", "clusterroles", "clusterrolebindings", "subjectaccessreviews"}
_SHARED = pytest.StashKey()


@pytest.fixture
def kube(request, tmp_path):
    config = request.config
    if _SHARED not in config.stash:
        server = KubeServer()
        config.add_cleanup(server.close)
        server.start()
        kubelet = Kubelet(server.certificate)
        config.add_cleanup(kubelet.close)
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet.port}},
        }
        node = {"metadata": {"name": NODE}, "status": status}
        server.client.post("/api/v1/nodes", json=node).raise_for_status()
        config.stash[_SHARED] = server, kubelet
    cluster = Kube(*config.stash[_SHARED], tmp_path)
    yield cluster
    cluster.clear()


@pytest.fixture
async def connect(kube):
    """`await connect(user, **ClusterOptions)` gives a Cluster that is closed after the test."""
    clusters = []

    async def connect(user=None, *, read_only=False, timeout=10, **options):
        options.setdefault("kubeconfig", kube.kubeconfig(user))
        options = ClusterOptions(**options)
        clusters.append(await Cluster.connect(options, read_only=read_only, timeout=timeout))
        return clusters[-1]

    yield connect
    for cluster in clusters:
        await cluster.close()


def rule(resources, verbs):
    """An RBAC rule from words, as in `rule("pods services", "list watch")`."""
    groups = sorted({_GROUPS.get(name, "") for name in resources.split()})
    return {"apiGroups": groups, "resources": resources.split(), "verbs": verbs.split()}


def container(name, image, env, **fields):
    variables = [{"name": key, "value": value} for key, value in env.items()]
    return {"name": name, "image": image, "env": variables, **fields}


def encoded(data):
    return base64.b64encode(data).decode()


class Kube:
    """Methods act on `self.namespace` unless they are given another."""

    def __init__(self, server, kubelet, folder):
        self.server = server
        self.kubelet = kubelet
        self._folder = folder
        self._serial = itertools.count(1)
        self._namespaces = []
        self.namespace = self.add_namespace()

    def clear(self):
        """Leave nothing that the next test could discover."""
        self.server.start()
        for namespace in self._namespaces:
            for plural in ("pods", "deployments", "events"):
                self.request(
                    "DELETE", plural, namespace=namespace, params={"gracePeriodSeconds": 0}
                )
        for pod in list(self.kubelet.routes):
            self.kubelet.remove(*pod)
        self.kubelet.opened.clear()

    def request(self, method, plural, name=None, namespace=None, **options):
        root = f"/apis/{_GROUPS[plural]}/v1" if plural in _GROUPS else "/api/v1"
        scope = None if plural in _GLOBAL else f"namespaces/{namespace or self.namespace}"
        path = "/".join(filter(None, (root, scope, plural, name)))
        response = self.server.client.request(method, path, **options)
        assert response.is_success, response.text
        return response.json()

    def create(self, kind, name, namespace=None, **fields):
        fields["metadata"] = {**fields.get("metadata", {}), "name": name}
        return self.request("POST", f"{kind.lower()}s", namespace=namespace, json=fields)

    def apply(self, document, namespace=None):
        """Create an object from a manifest, moved to a test's namespace."""
        document = copy.deepcopy(document)
        document["metadata"].pop("namespace", None)
        for subject in document.get("subjects", ()):
            subject["namespace"] = namespace or self.namespace
        return self.create(
            document.pop("kind"), document["metadata"]["name"], namespace, **document
        )

    def get(self, plural, name=None, namespace=None):
        return self.request("GET", plural, name, namespace)

    def patch(self, plural, name, changes, namespace=None):
        headers = {"Content-Type": "application/merge-patch+json"}
        return self.request("PATCH", plural, name, namespace, json=changes, headers=headers)

    def add_namespace(self):
        self._namespaces.append(f"test-{secrets.token_hex(4)}")
        self.create("Namespace", self._namespaces[-1])
        return self._namespaces[-1]

    def kubeconfig(self, user=None, *, namespace=None, context="test", cluster=None):
        """Write a kubeconfig and return its path. `user` is a token or a kubeconfig's user."""
        user = user or self.server.token
        ca = encoded(self.server.ca.cert_pem.bytes())
        cluster = {"server": self.server.url, "certificate-authority-data": ca, **(cluster or {})}
        entry = {"cluster": context, "user": context, "namespace": namespace or self.namespace}
        document = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": context,
            "contexts": [{"name": context, "context": entry}],
            "clusters": [{"name": context, "cluster": cluster}],
            "users": [{"name": context, "user": {"token": user} if type(user) is str else user}],
        }
        path = self._folder / f"kubeconfig-{next(self._serial)}"
        path.write_text(yaml.safe_dump(document))
        return str(path)

    def token(self, *rules):
        """The token of a new service account that has just these rules, in the namespace."""
        name = f"account-{next(self._serial)}"
        self.create("ServiceAccount", name)
        self.create("Role", name, rules=list(rules))
        subject = {"kind": "ServiceAccount", "name": name, "namespace": self.namespace}
        role = {"apiGroup": _RBAC, "kind": "Role", "name": name}
        self.create("RoleBinding", name, subjects=[subject], roleRef=role)
        return self.token_of(name, *rules[:1])

    def role_token(self, *names):
        """A token with the Roles in deploy/: "watch", "operate" or "pause-controller"."""
        roles = [yaml.safe_load((DEPLOY / f"role-{name}.yaml").read_text()) for name in names]
        return self.token(*(found for role in roles for found in role["rules"]))

    def token_of(self, account, *rules):
        """A token for a service account, once the server has taken in these of its rules."""
        user = f"system:serviceaccount:{self.namespace}:{account}"
        for granted in rules:
            wait_until(lambda granted=granted: self.allows(user, granted))
        reply = self.request("POST", "serviceaccounts", f"{account}/token", json={"spec": {}})
        return reply["status"]["token"]

    def allows(self, user, granted):
        resource, _, subresource = granted["resources"][0].partition("/")
        attributes = {
            "namespace": self.namespace,
            "group": _GROUPS.get(resource, ""),
            "resource": resource,
            "subresource": subresource,
            "name": granted.get("resourceNames", [""])[0],
            "verb": granted["verbs"][0],
        }
        review = {"spec": {"user": user, "resourceAttributes": attributes}}
        return self.request("POST", "subjectaccessreviews", json=review)["status"]["allowed"]

    def add_pod(self, workload, spec, *, labels=None, kind="Deployment", namespace=None, **options):
        """Create a running pod as a workload of that kind would, and return its name.

        Options: `name`, `ready`, `template` (the ReplicaSet's hash), and `ports`, which maps the
        pod's ports to loopback ports.
        """
        labels = {"app": workload} if labels is None else dict(labels)
        if kind == "Deployment":
            labels["pod-template-hash"] = options.get("template", "6b7c")
            kind, workload = "ReplicaSet", f"{workload}-{labels['pod-template-hash']}"
        name = options.get("name") or f"{workload}-{next(self._serial):05}"
        owner = {"apiVersion": "apps/v1", "kind": kind, "name": workload, "uid": workload}
        owners = [{**owner, "controller": True}] if kind else []
        self.kubelet.routes[namespace or self.namespace, name] = options.get("ports", {})
        metadata = {"labels": labels, "ownerReferences": owners}
        self.create("Pod", name, namespace, metadata=metadata, spec={**spec, "nodeName": NODE})
        self.set_status(name, namespace, ready=options.get("ready", True))
        return name

    def set_status(self, pod, namespace=None, *, ready=True, **fields):
        conditions = [{"type": "Ready", "status": str(ready)}]
        status = {"phase": "Running", "podIP": "127.0.0.1", "conditions": conditions, **fields}
        self.patch("pods", f"{pod}/status", {"status": status}, namespace)

    def add_gateway(self, workload="kong", admin=None, *, proxy=None, status=None, **options):
        """Add a DB-less Kong pod whose APIs are served by these loopback ports.

        Further options: `tls` for an Admin API on 8444 instead of 8001, `env`, `image`,
        `sidecar` for an Ingress Controller in the pod, and those of `add_pod`.
        """
        tls = options.pop("tls", False)
        env = {
            "KONG_DATABASE": "off",
            "KONG_ADMIN_LISTEN": "127.0.0.1:8444 http2 ssl" if tls else "127.0.0.1:8001",
            "KONG_PROXY_LISTEN": "0.0.0.0:8000" if proxy else "off",
            "KONG_STATUS_LISTEN": "0.0.0.0:8100",
            **options.pop("env", {}),
        }
        containers = [container("proxy", options.pop("image", "kong:3.9"), env)]
        if options.pop("sidecar", False):
            containers.append(_controller({"CONTROLLER_KONG_ADMIN_URL": "https://localhost:8444"}))
        ports = {8444 if tls else 8001: admin, 8000: proxy, 8100: status}
        ports = {port: local for port, local in ports.items() if local}
        return self.add_pod(workload, {"containers": containers}, ports=ports, **options)

    def remove_pod(self, name, namespace=None):
        self.request("DELETE", "pods", name, namespace, params={"gracePeriodSeconds": 0})
        self.kubelet.remove(namespace or self.namespace, name)

    def add_deployment(self, name, spec, *, labels=None, replicas=1):
        """No pods follow from it."""
        labels = labels or {"app": name}
        template = {"metadata": {"labels": labels}, "spec": spec}
        fields = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
        self.create("Deployment", name, spec=fields)

    def add_service(self, name, selector, ports):
        ports = [{"name": key, "port": port} for key, port in ports.items()]
        self.create(
            "Service", name, spec={"clusterIP": "None", "selector": selector, "ports": ports}
        )

    def add_controller(self, workload="kong", *, name="kong-controller", replicas=1):
        """Add a controller's Deployment, and the Service by which it finds `workload`.

        Returns the name of its one pod, which stays until it is removed.
        """
        self.add_service(f"{name}-gateways", {"app": workload}, {"admin-tls": 8444})
        env = {"CONTROLLER_KONG_ADMIN_SVC": f"{self.namespace}/{name}-gateways"}
        spec = {"containers": [_controller(env)]}
        self.add_deployment(name, spec, replicas=replicas)
        return self.add_pod(name, spec)


def _controller(env):
    return container("ingress-controller", "kong/kubernetes-ingress-controller:3.5", env)
