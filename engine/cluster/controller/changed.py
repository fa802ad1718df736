"""When a Kubernetes object that the controller reads was last changed."""

from engine.cluster import objects
from engine.cluster.api import Api
from engine.cluster.resources import Resource
from engine.config.k8s import KubernetesObject


async def last_changed(api: Api, source: KubernetesObject) -> float | None:
    """None if there is no such object. Only its metadata is read."""
    plural = _plural(source.kind.lower())
    resource = Resource(
        plural, source.namespace or None, source.name, group=source.group, version=source.version
    )
    found = await api.get(resource, objects.Object, bare=True)
    if not found:
        return None
    meta = found.metadata
    # The controller itself writes the status.
    times = [meta.creation_timestamp, *(f.time for f in meta.managed_fields if not f.subresource)]
    return max((time.timestamp() for time in times if time), default=0.0)


def _plural(kind: str) -> str:
    if kind.endswith("policy"):
        return f"{kind[:-1]}ies"
    return f"{kind}es" if kind.endswith("s") else f"{kind}s"
