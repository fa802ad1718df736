"""Plugin schemas from files: as Kong's Admin API gives them, or as JSON Schema from Kong's docs."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from engine.compat import enterprise
from engine.compat.profile import Profile, facts_only
from engine.config.schema import Field, RawSchema, Schemas
from engine.errors import BadInput

Rules = dict[str, Any]

_SCOPES = {"consumer": "consumers", "consumer_group": "consumer_groups"}
_SCOPES |= {"route": "routes", "service": "services"}
_SAME = {"default": "default", "enum": "one_of", "minLength": "len_min", "maxLength": "len_max"}
_SAME |= {"x-encrypted": "encrypted", "x-referenceable": "referenceable"}
_UNBOUNDED = 2**53
# JSON Schema leaves out the old names that Kong still takes.
# The old name -> a field that marks the records that take it, and the fields that it stands for.
_SHORTHANDS = {
    "timeout": ("sentinel_nodes", ("connect_timeout", "send_timeout", "read_timeout")),
    "cluster_addresses": ("sentinel_nodes", ("cluster_nodes",)),
    "sentinel_addresses": ("sentinel_nodes", ("sentinel_nodes",)),
    "consumer_claim": ("consumer_by", ("consumer_claims",)),
}


def with_plugin_schemas(profile: Profile, files: Mapping[str, tuple[str, bytes]]) -> Profile:
    """`files` maps the name that a file gives its plugin, such as `KeyAuth`, to path and bytes."""
    installed = dict(profile.build.plugins)
    known = {name.replace("-", ""): name for name in [*installed, *enterprise.plugins()]}
    schemas = dict(profile.schemas.plugins)
    for stem, (path, data) in files.items():
        name = known.get(stem.lower()) or re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", stem).lower()
        schemas[name] = _parsed(path, data) | {enterprise.STAND_IN: False}
        installed.setdefault(name, None)
    build = replace(profile.build, plugins=tuple(sorted(installed.items())))
    return replace(profile, build=build, schemas=Schemas(profile.schemas.entities, schemas))


def _parsed(path: str, data: bytes) -> Rules:
    hint = "Keep only plugin schemas there: JSON Schema, or answers of GET /schemas/plugins/NAME."
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not valid JSON: {error}.", hint) from None
    try:
        schema = facts_only(document if "fields" in document else _plugin(document))
        if "config" in Field(schema).fields:
            return schema
    except (TypeError, AttributeError, KeyError, IndexError, RecursionError):
        pass
    raise BadInput(f"{path} is not the schema of a Kong plugin.", hint)


def _plugin(schema: RawSchema) -> Rules:
    given = schema["properties"]
    fields = {"config": _field(given["config"]) | {"type": "record", "required": True}}
    if "protocols" in given:
        fields["protocols"] = _field(given["protocols"]) | {"type": "set", "required": True}
    # A scope that is not listed is one that the plugin cannot have.
    for name in _SCOPES.keys() - given.keys():
        fields[name] = {"type": "foreign", "reference": _SCOPES[name], "eq": None}
    partials = {item["name"]: item["paths"] for item in schema.get("x-supported-partials", ())}
    return {"fields": enterprise.record(**fields)["fields"], "supported_partials": partials}


def _field(schema: RawSchema) -> Rules:
    rules = {ours: schema[theirs] for theirs, ours in _SAME.items() if theirs in schema}
    kind, members = schema.get("type"), schema.get("additionalProperties")
    if "minimum" in schema or "maximum" in schema:
        bounds = schema.get("minimum", -_UNBOUNDED), schema.get("maximum", _UNBOUNDED)
        rules["between"] = [int(n) if n == int(n) else n for n in bounds]
    if "oneOf" in schema:
        return _variants(schema["oneOf"])
    if "properties" in schema:
        return rules | _record(schema)
    if kind == "array":
        return rules | {"type": "array", "elements": _field(schema.get("items", {}))}
    if kind == "object" and isinstance(members, Mapping) and members:
        return rules | {"type": "map", "keys": {"type": "string"}, "values": _field(members)}
    if kind == "string":
        return {"len_min": 0} | rules | {"type": "string"}
    return rules | {"type": kind if kind in ("integer", "number", "boolean") else "json"}


def _record(schema: RawSchema) -> Rules:
    fields = {name: _field(own) for name, own in schema["properties"].items()}
    for name in fields.keys() & set(schema.get("required") or ()):
        fields[name]["required"] = True
    shorthands = [
        {old: _shorthand(old, new)}
        for old, (marker, new) in _SHORTHANDS.items()
        if old not in fields and fields.keys() >= {marker, *new}
    ]
    return enterprise.record(**fields) | {"shorthand_fields": shorthands}


def _shorthand(old: str, new: tuple[str, ...]) -> Rules:
    texts = {"type": "array", "elements": {"type": "string"}}
    form = {"type": "integer"} if old == "timeout" else texts
    return {**form, "deprecation": {"replaced_with": [{"path": [name]} for name in new]}}


def _variants(choices: list[RawSchema]) -> Rules:
    """Datakit's nodes: each has a `type`, which decides its other fields."""
    named = {
        choice["properties"]["type"]["enum"][0]: _record(choice)
        for choice in choices
        if "enum" in choice.get("properties", {}).get("type", {})
    }
    if len(named) < len(choices):
        return {"type": "json"}
    key = {"type": "string", "required": True, "one_of": list(named)}
    return enterprise.record(type=key) | {"subschema_key": "type", "subschema_definitions": named}
