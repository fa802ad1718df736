"""What a gateway accepts."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

from engine.config.model import canonical_json
from engine.config.schema import RawSchema, Schemas

Release = tuple[int, int]


@dataclass(frozen=True)
class Build:
    """What `GET /` says of a gateway that bears on the configs it takes."""

    version: str
    edition: str
    dbmode: str
    role: str
    router_flavor: str
    plugins: tuple[tuple[str, int | None], ...] = field(hash=False)
    """Installed plugins by name, each with its priority where Kong reports one."""
    max_body: int | None
    """The Admin API's limit on a request body, in bytes."""

    @property
    def release(self) -> Release:
        return release_of(self.version)

    @property
    def enterprise(self) -> bool:
        return self.edition == "enterprise"

    @property
    def dbless(self) -> bool:
        return self.dbmode == "off"

    @property
    def label(self) -> str:
        if self.role == "data_plane":
            return f"{self.version} data plane"
        return self.version if self.dbless else f"{self.version}-{self.dbmode}"


@cache
def release_of(version: str) -> Release:
    major, minor, *_ = [*map(int, re.findall(r"\d+", version)), 0, 0]
    return major, minor


@dataclass(frozen=True, eq=False)
class Profile:
    """A build and its schemas. A live profile holds only the schemas that were asked for."""

    build: Build
    schemas: Schemas
    assumed: str | None = None
    """The shipped profile whose schemas stand in, if the gateway's own could not be read."""
    peers: tuple["Profile", ...] = ()
    """Other profiles of its fleet. They tell of fields that no shipped profile knows."""

    @cached_property
    def key(self) -> str:
        """Equal for gateways that can be checked and rendered as one."""
        facts = [vars(self.build), self.schemas.entities, self.schemas.plugins, self.assumed]
        facts += [peer.key for peer in self.peers]
        return hashlib.sha256(canonical_json(facts).encode()).hexdigest()[:16]

    def among(self, fleet: Iterable["Profile"]) -> "Profile":
        """The same profile, able to adapt the defaults and renames of the others' fields."""
        alone = {p.key: p for p in (replace(p, peers=()) if p.peers else p for p in (self, *fleet))}
        own, *others = alone.values()
        return replace(own, peers=tuple(sorted(others, key=lambda p: p.key))) if others else own


def build_from_root(root: Mapping[str, Any]) -> Build:
    settings, version = root["configuration"], str(root["version"])
    enterprise = version.count(".") > 2 or "enterprise" in version
    installed = root["plugins"]["available_on_server"]
    return Build(
        version=version,
        edition=root.get("edition") or ("enterprise" if enterprise else "community"),
        dbmode=settings["database"],
        role=settings.get("role", "traditional"),
        router_flavor=settings.get("router_flavor", "traditional"),
        plugins=tuple(
            (name, facts.get("priority") if isinstance(facts, dict) else None)
            for name, facts in sorted(dict(installed).items())
        ),
        max_body=_nginx_size(settings.get("nginx_admin_client_max_body_size")),
    )


def _nginx_size(text: str | None) -> int | None:
    found = re.fullmatch(r"(\d+)([kmg]?)", str(text).lower())
    size = int(found[1]) * 1024 ** " kmg".index(found[2] or " ") if found else 0
    return size or None


_PROSE = (
    "description",
    "examples",
    "err",
    "then_err",
    "else_then_err",
    "message",
    "subschema_error",
)
_UNORDERED = ("one_of", "not_one_of", "field_sources")
_MEMBERS = ("elements", "keys", "values")


def facts_only(schema: RawSchema) -> dict[str, Any]:
    """A schema without Kong's prose, and without what differs between nodes of one build.

    Those are the order of fields and choices, secrets that a node makes up when it starts, and
    the implied rules that Kong writes into a schema the first time it validates with it.
    """
    facts = {name: rule for name, rule in schema.items() if name not in _PROSE}
    if facts.get("encrypted") and isinstance(facts.get("default"), str) and facts["default"]:
        del facts["default"]
        facts["auto"] = True
    if facts.get("len_min") == 1 and facts.get("type", "string") == "string":
        del facts["len_min"]
    for name, rule in facts.items():
        if name in ("fields", "shorthand_fields"):
            named = {field: rules for item in rule for field, rules in item.items()}
            facts[name] = [{field: facts_only(named[field])} for field in sorted(named)]
        elif name == "subschema_definitions":
            facts[name] = {variant: facts_only(own) for variant, own in rule.items()}
        elif name in _MEMBERS:
            facts[name] = {k: v for k, v in facts_only(rule).items() if k != "required"}
        elif name in _UNORDERED:
            facts[name] = sorted(rule, key=canonical_json)
        elif name in ("match_all", "match_none"):
            facts[name] = [facts_only(item) for item in rule]
        elif name in ("deprecation", "match_any", "if_match", "then_match", "else_match"):
            facts[name] = facts_only(rule or {})  # Kong may write an empty table as `[]`.
        elif name == "entity_checks":
            facts[name] = [
                {kind: facts_only(arg) if isinstance(arg, Mapping) else sorted(arg)}
                for check in rule
                for kind, arg in check.items()
            ]
    return facts
