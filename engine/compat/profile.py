"""What a gateway accepts."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from engine.config.model import canonical_json
from engine.config.schema import RawSchema, Schemas


@dataclass(frozen=True)
class Build:
    """What `GET /` says of a gateway that bears on the configs it takes."""

    version: str
    edition: str
    dbmode: str
    role: str
    router_flavor: str
    plugins: tuple[tuple[str, int | None], ...]
    """Installed plugins by name, each with its priority where Kong reports one."""
    max_body: int | None
    """The Admin API's limit on a request body, in bytes."""

    @property
    def release(self) -> tuple[int, int]:
        major, minor, *_ = [*map(int, re.findall(r"\d+", self.version)), 0, 0]
        return major, minor

    @property
    def dbless(self) -> bool:
        return self.dbmode == "off"

    @property
    def label(self) -> str:
        if self.role == "data_plane":
            return f"{self.version} data plane"
        return self.version if self.dbless else f"{self.version}-{self.dbmode}"


@dataclass(frozen=True, eq=False)
class Profile:
    """A build and its schemas. A live profile holds only the schemas that were asked for."""

    build: Build
    schemas: Schemas
    assumed: str | None = None
    """The shipped profile whose schemas stand in, if the gateway's own could not be read."""

    @cached_property
    def key(self) -> str:
        """Equal for gateways that can be checked and rendered as one."""
        facts = [vars(self.build), self.schemas.entities, self.schemas.plugins, self.assumed]
        return hashlib.sha256(canonical_json(facts).encode()).hexdigest()[:16]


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


def facts_only(schema: RawSchema) -> dict[str, Any]:
    """A schema without help text, and without what differs between nodes of one build.

    Those are the order of fields, and secrets that a node makes up when it starts.
    """
    facts = {k: v for k, v in schema.items() if k not in ("description", "examples", "err")}
    if facts.get("encrypted") and isinstance(facts.get("default"), str) and facts["default"]:
        del facts["default"]
        facts["auto"] = True
    if "deprecation" in facts:
        facts["deprecation"] = {k: v for k, v in facts["deprecation"].items() if k != "message"}
    for part in ("fields", "shorthand_fields"):
        if part in facts:
            named = {name: rules for item in facts[part] for name, rules in item.items()}
            facts[part] = [{name: facts_only(named[name])} for name in sorted(named)]
    for part in ("elements", "keys", "values"):
        if part in facts:
            facts[part] = facts_only(facts[part])
    return facts
