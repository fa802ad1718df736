"""How one profile spells an entity type or a plugin, and which fields can be left out for it."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import msgspec

from engine.compat import enterprise, quirks
from engine.compat.amended import amended
from engine.compat.defaults import (
    OMIT,
    default_of,
    field_at,
    filled,
    is_empty,
    pruner,
    rounded,
    value_at,
)
from engine.compat.lineage import Lineage, Path, schema_in
from engine.compat.problem import Problem, Problems, error, rewritten, warning
from engine.compat.profile import Profile
from engine.compat.renames import moved
from engine.compat.shorthands import folded
from engine.compat.values import shown
from engine.config.kinds import OPEN_SOURCE, is_grpc
from engine.config.model import Entity, Fields
from engine.config.schema import Field
from engine.config.typos import did_you_mean
from engine.config.values import equal

T = TypeVar("T")

_NO_BEARING_ON_TRAFFIC = {("plugins", ("instance_name",))}
_RETIRED = {
    (plugin, ("config", f"session_{name}"))
    for plugin in ("openid-connect", "saml")
    for name in ("compressor", "cookie_maxsize", "cookie_renew", "strategy")
}
# Kong takes these shorthands, and throws their values away.
_DISCARDED = {("session", ("config", "cookie_renew")), *_RETIRED}


class Settled(NamedTuple):
    fields: Fields
    exact: Fields
    """The same, but with numbers not yet rounded as Kong reports them."""
    problems: Problems


def remembering(function: Callable[[Any], T]) -> Callable[[Any], T]:
    """Calls a function once for each distinct JSON value."""
    known: dict[bytes, T] = {}
    encode = msgspec.msgpack.encode

    def remembered(value: Any) -> T:
        try:
            key = encode(value)
        except OverflowError:
            return function(value)
        if key not in known:
            known[key] = function(value)
        return known[key]

    return remembered


class Dialect:
    def __init__(self, profile: Profile, entity_type: str, plugin: str | None, grpc: bool) -> None:
        self.build, self.release = profile.build, profile.build.release
        self.type, self.plugin = entity_type, plugin
        self.lineage = Lineage(profile, entity_type, plugin)
        self.schema = amended(profile, entity_type, plugin, grpc)
        """For a plugin whose schema the profile lacks, the fields that all plugins have."""
        self.complete = schema_in(profile, entity_type, plugin) is not None
        """False if `schema` is missing, or is only that stand-in."""
        self.borrowed = bool(self.schema and self.schema.rules.get(enterprise.STAND_IN))
        """The profile is Enterprise's, and `schema` is made from an open-source one."""
        self.hidden_fields = quirks.hidden_fields(self.build, entity_type)
        """Fields that Kong takes, though its schema does not list them."""

        self.to_new = self.lineage.renames if self.complete else {}
        self._to_old = {
            new: old for old, new in self.to_new.items() if not field_at(self.schema, new)
        }
        self.outdated = self.to_new.keys() - self._to_old.values()
        """Old names whose new name this profile has."""
        self._quirk = quirks.settler(self.build, entity_type, plugin)
        self._respell = quirks.speller(self.build, entity_type, plugin)
        self._prune = pruner(self.schema) if self.schema else lambda fields: fields
        known = self.schema.fields if self.schema else {}
        self._flat = {n for n, field in known.items() if not _record_in(field)}
        self._bare_if_empty = {
            name
            for name, field in known.items()
            if field.default is None
            and not field.rules.get("required")
            and (field.type in ("array", "set", "map") or field.rules.get("abstract"))
        }
        self._rename_config = remembering(lambda config: moved({"config": config}, self._to_old))
        self._settle_config = remembering(self._settle_plugin_config)

    def has(self, record: Field, path: Path) -> bool:
        name = path[-1]
        shorthand = name in record.shorthands and (self.plugin, path) not in _DISCARDED
        return name in record.fields or shorthand or (len(path) == 1 and name in self.hidden_fields)

    def takes_vault_references(self, path: Path) -> bool:
        """In a field, by its newest name, or in the field's items. True if that is not known."""
        field = field_at(self.schema, self._to_old.get(path, path))
        return field is None or bool((field.elements or field).rules.get("referenceable"))

    def elsewhere(self, path: Path) -> list[tuple[Profile, Field]]:
        """The other profiles that have a field, under either of its names."""
        found = self.lineage.fields_at(path)
        if path in self.to_new:
            found += self.lineage.fields_at(self.to_new[path])
        return sorted(found, key=lambda pair: pair[0].build.release)

    def spell(self, fields: Fields) -> Fields:
        """Settled fields as this profile takes them."""
        if self._respell:
            fields = self._respell(fields)
        if self._to_old and "config" in fields:
            return {**fields, **self._rename_config(fields["config"])}
        return fields

    def as_written(self, problem: Problem, fields: Fields) -> Problem:
        """Points a problem with a row at the name that the config has for the field."""
        path = tuple(problem.path.split("."))
        for old, new in self.to_new.items():
            for name in (old, new):
                if path[: len(name)] == name:
                    written = new if value_at(fields, old) is OMIT else old
                    return problem._replace(path=".".join((*written, *path[len(name) :])))
        return problem

    def settle(self, fields: Fields) -> Settled:
        """The fields as this profile would report them, less defaults, under the newest names."""
        if self.plugin is None or "config" not in fields:
            return self._settle(fields)
        config = fields["config"]
        rest = dict(fields)
        del rest["config"]
        own, shared = self._settle(rest), self._settle_config(config)
        if shared is None:
            if own.fields is rest:
                return Settled(fields, fields, own.problems)
            shared = Settled({"config": config}, {"config": config}, ())
        whole = own.fields | shared.fields
        exact = whole if shared.exact == shared.fields else own.fields | shared.exact
        if exact is whole and whole == fields:
            whole = exact = fields
        return Settled(whole, exact, (*own.problems, *shared.problems))

    def _settle_plugin_config(self, config: Any) -> Settled | None:
        """None if there is nothing to change or to say."""
        given = {"config": config}
        problems: list[Problem] = []
        fields = self._quirk(given, problems) if self._quirk else given
        fields = folded(self.schema, moved(fields, self.to_new), self.to_new, problems)
        for old, new in self.to_new.items():
            if value_at(fields, old) is not OMIT:
                text = f"and {'.'.join(new)} are two names for one field, and differ"
                problems.append(error("field-combination", ".".join(old), text, "Keep one.", ""))
        spelled = self._trim(moved(fields, self._to_old), problems)
        problems += self._renamed(given, spelled)
        exact = moved(spelled, self.to_new)
        short = rounded(exact)
        return None if short is given and not problems else Settled(short, exact, problems)

    def _renamed(self, given: Fields, spelled: Fields) -> Problems:
        return [
            rewritten(".".join(was), f"is sent as {'.'.join(now)}")
            for pair in self.to_new.items()
            for was, now in (pair, pair[::-1])
            if value_at(given, was) is not OMIT
            and value_at(spelled, was) is OMIT
            and value_at(spelled, now) is not OMIT
        ]

    def _settle(self, fields: Fields) -> Settled:
        problems: list[Problem] = []
        if self._quirk and self.plugin is None:
            fields = self._quirk(fields, problems)
        if self.type not in OPEN_SOURCE:
            fields = folded(self.schema, fields, (), problems)
        fields = self._trim(fields, problems)
        return Settled(fields, fields, problems)

    def _trim(self, fields: Fields, problems: list[Problem]) -> Fields:
        if self.schema and not self._flat.issuperset(fields):
            fields = self._spared(self.schema, (), fields, problems)
        fields = self._prune(fields)
        for name in self._bare_if_empty.intersection(fields):
            if fields[name] in ([], {}):
                fields = {key: value for key, value in fields.items() if key != name}
        return fields

    def _spared(self, field: Field, at: Path, value: Any, problems: list[Problem]) -> Any:
        """A value without the fields that this profile lacks and may lose."""
        if field.elements and isinstance(value, list):
            items = [self._spared(field.elements, at, item, problems) for item in value]
            return value if items == value else items
        if not isinstance(value, dict):
            return value
        field, kept = field.variant(value), {}
        for name, item in value.items():
            path = (*at, name)
            child = field.values or field.fields.get(name)
            if child and _record_in(child):
                kept[name] = self._spared(child, at if field.values else path, item, problems)
            elif child or self.has(field, path) or not (why := self._may_lose(field, path, item)):
                kept[name] = item
            else:
                problems.append(why._replace(path=".".join(self.to_new.get(path, path))))
        return value if kept == value else kept

    def _may_lose(self, record: Field, path: Path, value: Any) -> Problem | None:
        if (self.type, path) in _NO_BEARING_ON_TRAFFIC:
            return rewritten("", "has no bearing on traffic, and is left out")
        others = [field for _, field in self.elsewhere(path)]
        if value is None:
            typo = not others and did_you_mean(path[-1], record.fields)
            return None if typo else rewritten("", "is null, and is left out")
        if (self.plugin, path) in _RETIRED:
            return warning("no-effect", "", "is ignored by Kong, and is left out", "Remove it.")
        before = quirks.BEFORE.get(self.plugin or self.type, {}).get(
            self.to_new.get(path, path), OMIT
        )
        if equal(value, before):
            return rewritten("", "is what Kong does anyway, and is left out")
        if not any(_is_default(field, value) for field in others):
            return None
        if before is not OMIT:
            hint = f"Set it to {shown(before)} to have the same behaviour everywhere."
            return warning(
                "default-differs", "", f"cannot be set, and acts as {shown(before)}", hint
            )
        return rewritten("", "is at its default, and is left out")


def _is_default(field: Field, value: Any) -> bool:
    default = default_of(field)
    return equal(filled(field, value), default) or (default is None and is_empty(value))


def _record_in(field: Field) -> bool:
    member = field.elements or field.values
    return _record_in(member) if member else bool(field.fields)


class Dialects:
    """A profile's dialects, each made when first needed."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._made: dict[tuple[str, str | None, bool], Dialect] = {}

    def of(self, entity: Entity) -> Dialect:
        entity_type, name = entity.type, entity.fields.get("name")
        plugin = str(name) if entity_type == "plugins" and name is not None else None
        key = entity_type, plugin, entity_type == "routes" and is_grpc(entity.fields)
        if key not in self._made:
            self._made[key] = Dialect(self._profile, *key)
        return self._made[key]
