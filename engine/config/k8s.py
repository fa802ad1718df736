"""The Kubernetes object that the Ingress Controller made an entity from, read from its tags."""

from engine.config.kinds import kind_of
from engine.config.model import Config, Entity
from engine.config.references import target_of

# The controller does not tag these. They come from the same object as their parent.
_UNTAGGED = ("targets", "snis")


def kubernetes_object(config: Config, entity: Entity) -> str | None:
    """Such as `KongPlugin shop/answer`, or `KongClusterPlugin cors`. It is not masked."""
    if found := _from_tags(entity.fields.get("tags")):
        return found
    for field in kind_of(entity.type).references if entity.type in _UNTAGGED else ():
        if parent := target_of(config, entity, field):
            return _from_tags(parent.fields.get("tags"))
    return None


def _from_tags(tags: object) -> str | None:
    facts: dict[str, str] = {}
    for tag in tags if isinstance(tags, list) else ():
        name, _, value = str(tag).partition(":")
        facts.setdefault(name, value)
    if not facts.get("k8s-name"):
        return None
    name = "/".join(filter(None, (facts.get("k8s-namespace"), facts["k8s-name"])))
    return f"{facts.get('k8s-kind', '')} {name}".strip()
