"""Stopping and restarting the Ingress Controller."""

from engine.cluster import objects
from engine.cluster.api import Api, ApiError
from engine.cluster.discovery import Writer
from engine.cluster.members import PAUSED_BY, PAUSED_REPLICAS, Workload, paused_by
from engine.cluster.resources import Resource
from engine.errors import Refused

_TRIES = 5


def check_pausable(writer: Writer) -> None:
    force = "Change the Kubernetes objects instead, or write with --force until its next change."
    if writer.controller.kind == "sidecar":
        reason = "runs in the gateways' own pods, so stopping it would stop them"
        raise Refused(f"The controller cannot be paused: it {reason}.", force)
    if writer.controller.kind == "operator":
        reason = "runs inside Kong Operator, which serves other gateways too"
        raise Refused(f"The controller cannot be paused: it {reason}.", force)
    if writer.workload.kind != "deployment":
        message = f"The controller {writer.workload} is a {writer.workload.kind}, not a Deployment."
        raise Refused(message, "Stop it with kubectl.")


async def scale(api: Api, workload: Workload, who: str | None) -> None:
    """Scale to zero for `who`, or back for None. One patch sets the replicas and annotations."""
    resource = Resource("deployments", workload.namespace, workload.name)
    for tries_left in reversed(range(_TRIES)):
        try:
            deployment = await api.get(resource, objects.Deployment)
            if deployment is None:
                hint = f"See `kubectl get deployments -n {workload.namespace}`."
                raise Refused(f"The controller's Deployment {workload} is gone.", hint)
            if patch := _release(deployment) if who is None else _hold(deployment, who):
                await api.send("patch", resource, body=patch)
            return
        except ApiError as error:
            if error.status == 403:
                raise Refused(error.message, error.hint) from None
            if error.status != 409 or not tries_left:
                raise


def _hold(deployment: objects.Deployment, who: str) -> object:
    replicas = deployment.spec.replicas
    return _patch(deployment, 0, who, str(replicas)) if replicas else None


def _release(deployment: objects.Deployment) -> object:
    meta, replicas = deployment.metadata, deployment.spec.replicas
    noted = meta.annotations.get(PAUSED_REPLICAS, "")
    if paused_by(deployment) and noted.isdecimal():
        return _patch(deployment, int(noted), None, None)
    if not replicas:
        message = f"The controller {meta.namespace}/{meta.name} was not stopped by kongtui."
        command = f"kubectl scale deployment -n {meta.namespace} {meta.name} --replicas 1"
        raise Refused(message, f"Find out why it is stopped, then run `{command}`.")
    return _patch(deployment, replicas, None, None) if PAUSED_BY in meta.annotations else None


def _patch(old: objects.Deployment, replicas: int, who: str | None, before: str | None) -> object:
    notes = {PAUSED_BY: who, PAUSED_REPLICAS: before}
    metadata = {"resourceVersion": old.metadata.resource_version, "annotations": notes}
    return {"metadata": metadata, "spec": {"replicas": replicas}}
