"""The Kubernetes object that the Ingress Controller made an entity from, read from its tags."""

from dataclasses import dataclass

from engine.config.kinds import kind_of
from engine.config.model import Config, Entity
from engine.config.references import target_of

CONTROLLER_TAG = "managed-by-ingress-controller"
"""What the controller owns in a database has this tag."""
# The controller does not tag these. They come from the same object as their parent.
_UNTAGGED = ("targets", "snis")


@dataclass(frozen=True, order=True)
class KubernetesObject:
    kind: str
    namespace: str
    name: str
    group: str = ""
    version: str = ""

    def __str__(self) -> str:
        return f"{self.kind} {'/'.join(filter(None, (self.namespace, self.name)))}".strip()


def kubernetes_object(config: Config, entity: Entity) -> str | None:
    """Such as `KongPlugin shop/answer`, or `KongClusterPlugin cors`. It is not masked."""
    return str(found) if (found := source_of(config, entity)) else None


def source_of(config: Config, entity: Entity) -> KubernetesObject | None:
    if found := _from_tags(entity.fields.get("tags")):
        return found
    for field in kind_of(entity.type).references if entity.type in _UNTAGGED else ():
        if parent := target_of(config, entity, field):
            return _from_tags(parent.fields.get("tags"))
    return None


def made_by_controller(config: Config) -> bool:
    return any(_from_tags(entity.fields.get("tags")) for entity in config)


def _from_tags(tags: object) -> KubernetesObject | None:
    pairs = (str(tag).partition(":") for tag in (tags if isinstance(tags, list) else ()))
    facts = {name: value for name, _, value in pairs}
    if not facts.get("k8s-name"):
        return None
    parts = ("kind", "namespace", "name", "group", "version")
    return KubernetesObject(*(facts.get(f"k8s-{part}", "") for part in parts))
