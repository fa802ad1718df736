"""Pods and Deployments, reduced to what discovery needs."""

from dataclasses import dataclass

import msgspec

from engine.cluster import objects
from engine.cluster.api import MANAGER
from engine.cluster.containers import Kic, Kong, is_kong, read_kic, read_kong
from engine.fleet import Pod

OPERATOR_LABEL = "gateway-operator.konghq.com/selector"
PAUSED_BY = "kongtui/paused-by"
PAUSED_REPLICAS = "kongtui/paused-replicas"
_STARTING = ("ContainerCreating", "PodInitializing")
_TEMPLATE_HASHES = {"pod-template-hash": "deployment", "rollouts-pod-template-hash": "rollout"}


@dataclass(frozen=True, slots=True, order=True)
class Workload:
    namespace: str
    name: str
    kind: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True, slots=True)
class Spec:
    """What a pod and the template that it came from have in common."""

    workload: Workload
    labels: dict[str, str]
    kong: Kong | None
    kic: Kic | None


@dataclass(frozen=True, slots=True)
class ControllerPod:
    name: str
    ready: bool
    crash: str
    """Why its container cannot run, such as `CrashLoopBackOff (OOMKilled, restarts: 7)`."""
    since: float | None
    """When the pod last became ready or unready."""


@dataclass(frozen=True, slots=True)
class Member:
    name: str
    spec: Spec
    ip: str
    leaving: bool
    pod: Pod
    controller: ControllerPod | None


@dataclass(frozen=True, slots=True)
class Deployed:
    spec: Spec
    replicas: int
    paused_by: str | None
    changed: float
    """When it was last scaled or edited."""


def read_pod(pod: objects.Pod, *, any_pod: bool = False) -> Member | None:
    """None unless it is a live gateway or controller, or `any_pod` is set."""
    meta, status = pod.metadata, pod.status
    workload = _workload(meta)
    # Migration Jobs have Kong's image and settings, and serve nothing.
    if workload.kind == "job" or status.phase in ("Succeeded", "Failed"):
        return None
    spec = _spec(workload, pod)
    if not (spec.kong or spec.kic or any_pod):
        return None
    container = _kong_container(pod.spec) or pod.spec.containers[0]
    facts = Pod(
        uid=meta.uid,
        ready=any(c.type == "Ready" and c.status == "True" for c in status.conditions),
        node=pod.spec.node_name,
        restarts=sum(
            c.restart_count for c in status.container_statuses if c.name == container.name
        ),
        created=meta.creation_timestamp.timestamp() if meta.creation_timestamp else 0.0,
        image=container.image,
    )
    leaving = meta.deletion_timestamp is not None
    return Member(meta.name, spec, status.ip, leaving, facts, _controller_pod(pod, spec, facts))


def _controller_pod(pod: objects.Pod, spec: Spec, facts: Pod) -> ControllerPod | None:
    if not spec.kic:
        return None
    status = pod.status
    turns = [c.last_transition_time for c in status.conditions if c.type == "Ready"]
    since = turns[0].timestamp() if turns and turns[0] else facts.created
    for found in status.container_statuses + status.init_container_statuses:
        if found.name == spec.kic.container:
            return ControllerPod(pod.metadata.name, found.ready, _crash(found), since)
    return ControllerPod(pod.metadata.name, facts.ready, "", since)


def _crash(container: objects.ContainerStatus) -> str:
    waiting, restarts = container.state.waiting, container.restart_count
    ended = container.state.terminated or container.last_state.terminated
    reason = waiting.reason if waiting and waiting.reason not in _STARTING else ""
    # Between two waits it runs for a moment, and is never ready.
    if container.ready or not (reason or (ended and restarts > 1)):
        return ""
    if not ended:
        return reason
    how = ended.reason if ended.reason == "OOMKilled" else f"exit code {ended.exit_code}"
    return f"{reason or 'CrashLoopBackOff'} ({how}, restarts: {restarts})"


def read_deployment(deployment: objects.Deployment) -> Deployed | None:
    meta, template = deployment.metadata, deployment.spec.template
    workload = _data_plane(meta.namespace, template.metadata.labels)
    spec = _spec(workload or Workload(meta.namespace, meta.name, "deployment"), template)
    if not (spec.kong or spec.kic):
        return None
    times = (owner.time for owner in meta.managed_fields if owner.subresource != "status")
    changed = max((time.timestamp() for time in times if time), default=0.0)
    return Deployed(spec, deployment.spec.replicas, paused_by(deployment), changed)


def paused_by(deployment: objects.Deployment) -> str | None:
    """Our annotation stays if someone else scales it, so check who set the replicas last."""
    ours = any(
        "f:replicas" in msgspec.json.decode(owner.fields).get("f:spec", {})
        for owner in deployment.metadata.managed_fields
        if owner.manager == MANAGER
    )
    held = ours and deployment.spec.replicas == 0
    return deployment.metadata.annotations.get(PAUSED_BY) if held else None


def _spec(workload: Workload, pod: objects.Pod) -> Spec:
    gateway = _kong_container(pod.spec)
    sidecars = [c for c in pod.spec.init_containers if c.restart_policy == "Always"]
    kics = (
        read_kic(container, pod.spec.volumes, workload.namespace)
        for container in pod.spec.containers + sidecars
        if container is not gateway
    )
    kong = read_kong(gateway, workload.namespace) if gateway else None
    return Spec(workload, pod.metadata.labels, kong, next(filter(None, kics), None))


def _kong_container(spec: objects.PodSpec) -> objects.Container | None:
    found = [container for container in spec.containers if is_kong(container)]
    return next((c for c in found if c.name == "proxy"), found[0] if found else None)


def _workload(meta: objects.Meta) -> Workload:
    owners = sorted(meta.owner_references, key=lambda owner: not owner.controller)
    kind, name = (owners[0].kind.lower(), owners[0].name) if owners else ("pod", meta.name)
    if kind == "replicaset":
        for label, parent in _TEMPLATE_HASHES.items():
            if label in meta.labels and name.endswith(suffix := f"-{meta.labels[label]}"):
                kind, name = parent, name.removesuffix(suffix)
    data_plane = None if kind == "job" else _data_plane(meta.namespace, meta.labels)
    return data_plane or Workload(meta.namespace, name, kind)


def _data_plane(namespace: str, labels: dict[str, str]) -> Workload | None:
    """The Operator replaces a DataPlane's Deployments, under random names. `app` stays."""
    if OPERATOR_LABEL in labels and "app" in labels:
        return Workload(namespace, labels["app"], "dataplane")
    return None
