"""The edits that an operator can ask for. Each becomes patches for the config that runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from engine.config.assignments import assigned
from engine.config.editable import Editable, read_back
from engine.config.kinds import CHILDREN, kind_of
from engine.config.link import identity_key
from engine.config.lookup import NoSuchEntity, find, new_plugin, reference_to, shown_name
from engine.config.mask import MASK
from engine.config.model import Config, Entity, Fields
from engine.config.patch import ABSENT, Patch, differences, value_at, with_values
from engine.config.rows import tidy
from engine.config.secrets import Masker
from engine.config.spelling import URL, url_fields
from engine.errors import BadInput

MAINTENANCE_MESSAGE = "Down for maintenance. Please try again later."
_TERMINATION = "request-termination"
_DEFAULT_WEIGHT = 100


@dataclass(frozen=True)
class Subject:
    """The config that an edit applies to."""

    config: Config
    """What the fleet should run now."""
    base: Config
    """The same without its overrides."""
    masker: Masker
    copies: Sequence[Config] = ()
    """The same config as databases hold it, where an entity may have another id."""

    def find(self, name: str) -> Entity:
        try:
            return find(self.config, name, self.masker)
        except NoSuchEntity:
            for copy in (e for config in self.copies for e in config if e.id == name.lower()):
                if entity := self.config.of(copy.type).get(copy.key):
                    return entity
            raise

    def label(self, entity: Entity) -> str:
        return self.masker.text(
            f"{kind_of(entity.type).singular} {shown_name(self.config, entity)}"
        )


@dataclass(frozen=True)
class Outcome:
    title: str
    patches: Sequence[Patch] = ()
    """Their keys are those of `Subject.config`."""
    lifts: Entity | None = None
    """The entity whose overrides end: all of them, or those of `lifted_field`."""
    lifted_field: str | None = None


class Edit(Protocol):
    @property
    def entity(self) -> str:
        """As the operator named it. Empty if the edit picks its own."""

    def on(self, subject: Subject) -> Outcome:
        """Raises `BadInput` if it makes no sense for this config."""


@dataclass(frozen=True)
class SetFields:
    entity: str
    assignments: Sequence[str] = field(repr=False)
    add: bool = False
    """A plugin that is not there is added."""

    def on(self, subject: Subject) -> Outcome:
        try:
            entity = subject.find(self.entity)
        except NoSuchEntity:
            if not self.add:
                raise
            entity = _plugin(subject, new_plugin(subject.config, self.entity, subject.masker))
        shape = subject.masker.shapes.of(entity.type, entity.fields.get("name"))
        patch = _patch(subject, entity, assigned(entity.fields, self.assignments, shape))
        return Outcome(f"{'Add' if patch.adds else 'Edit'} {subject.label(entity)}", [patch])


@dataclass(frozen=True)
class Rewrite:
    """Only the fields that the operator changed count. Others may have changed meanwhile."""

    opened: Editable
    text: str = field(repr=False)

    @property
    def entity(self) -> str:
        return reference_to(self.opened.entity)

    def on(self, subject: Subject) -> Outcome:
        entity = subject.find(self.entity)
        shape = subject.masker.shapes.of(entity.type, entity.fields.get("name"))
        changes = differences(self.opened.real, read_back(self.opened, self.text, shape))
        patch = _patch(subject, entity, with_values(entity.fields, changes))
        return Outcome(f"Edit {subject.label(entity)}", [patch])


@dataclass(frozen=True)
class Unset:
    entity: str
    field: str | None = None

    def on(self, subject: Subject) -> Outcome:
        entity = subject.find(self.entity)
        what = f"{self.field} of " if self.field else "the override of "
        return Outcome(f"Unset {what}{subject.label(entity)}", (), entity, self.field)


@dataclass(frozen=True)
class Disable:
    """Drain a target, or disable a plugin or a service."""

    entity: str

    def on(self, subject: Subject) -> Outcome:
        entity = subject.find(self.entity)
        drains = entity.type == "targets"
        values = {"weight": 0} if drains else {"enabled": False}
        title = f"{'Drain' if drains else 'Disable'} {subject.label(entity)}"
        return Outcome(title, [_patch(subject, entity, entity.fields | values)])


@dataclass(frozen=True)
class Restore:
    """Restore a target, enable a plugin or a service, or end the maintenance of a route."""

    entity: str

    def on(self, subject: Subject) -> Outcome:
        entity = subject.find(self.entity)
        label = subject.label(entity)
        if entity.type == "routes":
            if not (plugin := termination_of(subject.config, entity)):
                raise BadInput(f"{label} is not in maintenance.")
            title, below = f"End the maintenance of {label}", subject.base.of("plugins")
            if plugin.key not in below or is_disabled(below[plugin.key]):
                return Outcome(title, lifts=plugin)
            return Outcome(title, [_patch(subject, plugin, plugin.fields | {"enabled": False})])
        if entity.type != "targets":
            patch = _patch(subject, entity, entity.fields | {"enabled": True})
            return Outcome(f"Enable {label}", [patch])
        weight = subject.base.of("targets").get(entity.key, entity).fields.get("weight")
        patch = _patch(subject, entity, entity.fields | {"weight": weight or _DEFAULT_WEIGHT})
        return Outcome(f"Restore {label}", [patch])


@dataclass(frozen=True)
class Maintenance:
    """The route answers 503 with a message."""

    entity: str
    message: str = MAINTENANCE_MESSAGE

    def on(self, subject: Subject) -> Outcome:
        route = subject.find(self.entity)
        plugin = _plugin(subject, {"name": _TERMINATION, "route": route.key})
        # The whole config is replaced: a `trigger` or a `body` would change the answer.
        config = {"status_code": 503, "message": self.message or MAINTENANCE_MESSAGE}
        fields = with_values(plugin.fields, {("config",): config, ("enabled",): ABSENT})
        title = f"Put {subject.label(route)} into maintenance"
        return Outcome(title, [_patch(subject, plugin, fields)])


@dataclass(frozen=True)
class EnableMetrics:
    """An instance on a service or route wins over the global one, so all are changed."""

    entity = ""

    def on(self, subject: Subject) -> Outcome:
        everywhere = _plugin(subject, {"name": "prometheus"})
        scoped = [
            plugin
            for plugin in subject.config.of("plugins").values()
            if plugin.fields.get("name") == "prometheus" and plugin is not everywhere
            if not is_disabled(plugin)
        ]
        on = {("config", "status_code_metrics"): True, ("config", "latency_metrics"): True}
        patches = [
            _patch(subject, plugin, with_values(plugin.fields, on | {("enabled",): ABSENT}))
            for plugin in (everywhere, *scoped)
        ]
        return Outcome("Turn on the Prometheus plugin's metrics", patches)


def is_disabled(entity: Entity) -> bool:
    if entity.type == "targets":
        return entity.fields.get("weight") == 0
    return entity.fields.get("enabled") is False


def termination_of(config: Config, route: Entity) -> Entity | None:
    """The plugin that answers every request of a route, if there is one."""
    key = identity_key("plugins", {"name": _TERMINATION, "route": route.key})
    plugin = config.of("plugins").get(key)
    if not plugin or is_disabled(plugin):
        return None
    return plugin if value_at(plugin.fields, ("config", "trigger")) in (ABSENT, None) else None


def _plugin(subject: Subject, identity: Fields) -> Entity:
    """The plugin with this name and scope, or a new one."""
    key = identity_key("plugins", identity)
    return subject.config.of("plugins").get(key) or Entity("plugins", key, identity)


def _patch(subject: Subject, entity: Entity, written: Fields) -> Patch:
    """The patch that gives an entity the fields that a person wrote."""
    kind, label = kind_of(entity.type), subject.label(entity)
    shape = subject.masker.shapes.of(entity.type, entity.fields.get("name"))
    for name in written.keys() & CHILDREN.get(entity.type, {}).keys():
        hint = "Edit each one separately. `kongtui set --add` adds a plugin."
        raise BadInput(f"`{name}` are separate entities, and not a field of {label}.", hint)
    if entity.type == "services" and "url" in written:
        written = _without_url(written)
    fields = tidy(entity.type, written, shape, [], legacy_paths=False)
    for name, target in kind.references.items():
        if name in fields and fields[name] != entity.fields.get(name):
            given = fields[name]
            given = given.get("id") or given.get("name") if isinstance(given, dict) else given
            fields[name] = subject.find(f"{target}/{given}").key
    for fixed in filter(None, ("id", kind.name, "name" if entity.type == "plugins" else None)):
        if fields.get(fixed) != entity.fields.get(fixed):
            hint = "kongtui needs that field to find the entity. Change it in the source."
            raise BadInput(f"An edit cannot change the {fixed} of {label}.", hint)
    adds = entity.key not in subject.config.of(entity.type)
    values = differences({} if adds else entity.fields, fields)
    for path in (path for path, value in values.items() if MASK in repr(value)):
        raise BadInput(f"`{'.'.join(path)}` has {MASK}.", "Give the real value.")
    return Patch(entity.type, entity.key, values, adds)


def _without_url(written: Fields) -> Fields:
    url = URL.fullmatch(str(written["url"]))
    if not url or url["login"] or url["rest"]:
        hint = "Write it as `http://host:port/path`, with no login or query."
        raise BadInput("`url` is not a URL that Kong takes.", hint)
    rest = {name: value for name, value in written.items() if name not in ("url", "path")}
    return rest | url_fields(url)
