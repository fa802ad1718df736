"""Finds the entity that a person names."""

import re
from collections.abc import Iterable, Iterator

from engine.config.certificate import certificate_of
from engine.config.kinds import KINDS, kind_of
from engine.config.model import Config, Entity, Fields
from engine.config.secrets import Masker
from engine.config.typos import did_you_mean
from engine.errors import BadInput

_LISTED = 20
_MOST_COMPARED = 2000
_PLUGIN = re.compile(r"(?:plugins?[/ ])?(\S+) (?:\(global\)|on (.+))")


class NoSuchEntity(BadInput):
    pass


def reference_to(entity: Entity) -> str:
    """A name that `find` takes for this entity and no other."""
    return f"{entity.type}/{entity.key}"


def shown_name(config: Config, entity: Entity) -> str:
    """As `Config.name_of`, but a certificate is named by its hosts."""
    certificate = certificate_of(entity)
    return certificate.title if certificate else config.name_of(entity)


def find(config: Config, name: str, masker: Masker) -> Entity:
    """`name` is the name that a diff shows, or `TYPE/NAME`, or an id."""
    name = name.strip()
    found = list(_matches(config, name))
    if len(found) == 1:
        return found[0]
    if not found:
        known = (config.name_of(e) for e in config) if len(config) <= _MOST_COMPARED else ()
        hint = masker.text(did_you_mean(name, known)) or (
            "Name it as `kongtui diff` does, such as `orders` or `key-auth on service orders`, "
            "or as TYPE/NAME, or by its id."
        )
        raise NoSuchEntity(f"There is no entity `{masker.text(name)}` in the fleet's config.", hint)
    names = [masker.text(f"{entity.type}/{config.name_of(entity)}") for entity in found]
    lines = [
        f"  {shown}" if names.count(shown) == 1 else f"  {entity.id}  ({shown})"
        for entity, shown in zip(found[:_LISTED], names, strict=False)
    ]
    lines += [f"  ... and {len(found) - _LISTED} more"] if len(found) > _LISTED else []
    message = "\n".join([f"`{masker.text(name)}` names {len(found)} entities:", *lines])
    raise BadInput(message, "Give one of these names.")


def _matches(config: Config, name: str) -> Iterable[Entity]:
    """Tries each way to name an entity, and stops at the first that finds any."""
    typed = list(_with_type(config, name))
    for entity_type, rest in typed:
        if entity := config.of(entity_type).get(rest):
            return [entity]
    for test in (_has_name, _has_id, _has_short_name):
        found = [entity for entity in config if test(config, entity, name)]
        found += [e for t, rest in typed for e in config.of(t).values() if test(config, e, rest)]
        if found:
            return found
    return ()


def _with_type(config: Config, name: str) -> Iterator[tuple[str, str]]:
    """`services/orders`, `service/orders` and `service orders` all say the type."""
    for entity_type in config.tables:
        singular = kind_of(entity_type).singular
        for prefix in {f"{entity_type}/", f"{singular}/", f"{singular} "}:
            if name.startswith(prefix):
                yield entity_type, name.removeprefix(prefix).strip()


def _has_name(config: Config, entity: Entity, name: str) -> bool:
    return config.name_of(entity) == name or entity.fields.get("instance_name") == name


def _has_id(config: Config, entity: Entity, name: str) -> bool:
    return len(name) == 36 and entity.id.lower() == name.lower()


def _has_short_name(config: Config, entity: Entity, name: str) -> bool:
    """A target by its address, a plugin without its scope, or a certificate by a host name."""
    if certificate := certificate_of(entity):
        return name in (*certificate.names, certificate.title)
    field = {"targets": "target", "plugins": "name"}.get(entity.type)
    return field is not None and entity.fields.get(field) == name


def new_plugin(config: Config, name: str, masker: Masker) -> Fields:
    """The name and scope of a plugin that is not there yet, such as `cors on route cart`."""
    hint = "Name it as `cors on route cart`, `cors on service orders` or `cors (global)`."
    if not (found := _PLUGIN.fullmatch(name.strip())):
        raise BadInput(f"`{masker.text(name)}` cannot be added: only a plugin can.", hint)
    fields: Fields = {"name": found[1]}
    for part in found[2].split(", ") if found[2] else ():
        field, _, parent = part.partition(" ")
        if not (target := KINDS["plugins"].references.get(field)):
            raise BadInput(f"A plugin cannot be on `{masker.text(part)}`.", hint)
        fields[field] = find(config, f"{target}/{parent}", masker).key
    return fields
