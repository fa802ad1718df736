"""A profile's schemas, with the rules that Kong applies but leaves out when it serves them."""

from typing import Any

from engine.compat import enterprise
from engine.compat.lineage import Path, schema_in
from engine.compat.profile import Profile
from engine.compat.quirks import is_legacy
from engine.compat.shipped import shipped
from engine.config.schema import Field, RawSchema

_ONLY_IN_2_8 = {"aws-lambda": [{"mutually_exclusive": ["config.aws_region", "config.host"]}]}


def amended(profile: Profile, entity_type: str, plugin: str | None, grpc: bool) -> Field | None:
    schema = profile.schemas.of(entity_type, plugin)
    if schema is None:
        return None
    rules = dict(schema.rules)
    if grpc and "paths" in schema.fields:
        rules = _changed(rules, ("strip_path",), default=False)
    if entity_type == "targets":  # Kong takes a null weight, and then fails to load the config.
        rules = _changed(rules, ("weight",), required=True)
    if entity_type == "vaults" and profile.build.enterprise and not schema.variants:
        rules |= enterprise.vault_defaults()
    if plugin == "session":  # 2.8 calls it an array, but its order means nothing there either.
        rules = _changed(rules, ("config", "logout_methods"), type="set")
    # 2.8 serves no rules across an entity's top-level fields. For its fields they are 3.4's.
    if is_legacy(profile.build) and not rules["entity_checks"]:
        later = schema_in(shipped("3.4"), entity_type, plugin)
        inherited = later.rules["entity_checks"] if later else []
        rules["entity_checks"] = [*inherited, *_ONLY_IN_2_8.get(plugin or "", ())]
    return schema if rules == schema.rules else Field(rules)


def _changed(rules: RawSchema, path: Path, **changes: Any) -> dict[str, Any]:
    if not path:
        return {**rules, **changes}
    fields = [
        {name: _changed(own, path[1:], **changes) if name == path[0] else own}
        for item in rules.get("fields", ())
        for name, own in item.items()
    ]
    return {**rules, "fields": fields}
