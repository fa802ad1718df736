"""The body of `POST /config`."""

from collections.abc import Callable, Mapping

import msgspec

from engine.compat.profile import Build, Profile
from engine.compat.quirks import is_legacy
from engine.config.certificate import certificate_in
from engine.config.hashes import HASHED_FIELD, stored_form
from engine.config.kinds import MEMBERSHIPS, kind_of
from engine.config.model import Config, Entity, Fields, derive_id
from engine.config.partials import PARTIAL_LINKS, take_links
from engine.config.rows import holds_hash

STUB_UPSTREAM = "kongtui.empty"
"""With no entity at all, 3.x would report no config and stay unready."""

_encode = msgspec.json.Encoder(order="sorted").encode


def references_of(profile: Profile, entity_type: str) -> Mapping[str, str]:
    """Field -> the type that it refers to."""
    schema = profile.schemas.of(entity_type)
    fields = schema.fields if schema else {}
    foreign = {name: f.rules["reference"] for name, f in fields.items() if "reference" in f.rules}
    return {**foreign, **kind_of(entity_type).references}


def is_prehashed(config: Config) -> bool:
    """Whether Kong must be told to store every secret as it is sent."""
    return any(entity.hashed for entity in config)


def build_payload(config: Config, profile: Profile, row_of: Callable[[Entity], Fields]) -> bytes:
    ids = {name: {k: e.id for k, e in table.items()} for name, table in config.tables.items()}
    prehashed = is_prehashed(config)
    links: list[Fields] = []
    ages = _route_ages(profile.build, ids.get("routes", {}))
    parts = [b'"_format_version":' + (b'"2.1"' if is_legacy(profile.build) else b'"3.0"')]
    if prehashed:
        parts.append(b'"_transform":false')
    for entity_type, table in config.tables.items():
        references = [(f, ids.get(t, {})) for f, t in references_of(profile, entity_type).items()]
        schema = profile.schemas.of(entity_type)
        has_id = "id" in schema.fields if schema else entity_type != MEMBERSHIPS
        rows = []
        for key, entity in table.items():
            row = row_of(entity)
            if has_id:
                row["id"] = ids[entity_type][key]
            for name, targets in references:
                if type(target := row.get(name)) is str:
                    row[name] = targets.get(target, target)
            if prehashed:
                _transform(row, entity, config)
            if ages and entity_type == "routes":
                row["created_at"] = ages[key]
            if entity_type == "plugins" and "partials" in row:
                links += take_links([row], config)
            rows.append(_encode(row))
        parts.append(_encode(entity_type) + b":[" + b",".join(rows) + b"]")
    if links:
        parts.append(_encode(PARTIAL_LINKS) + b":" + _encode(links))
    if not config.tables:
        stub = {"id": derive_id("upstreams", STUB_UPSTREAM), "name": STUB_UPSTREAM}
        parts.append(b'"upstreams":' + _encode([stub]))
    return b"{" + b",".join(parts) + b"}"


def _route_ages(build: Build, ids: Mapping[str, str]) -> dict[str, int]:
    """Makes the traditional router break ties between routes as the later routers do.

    They take the greatest id. It takes the oldest route, which in one payload is left to chance.
    """
    if build.router_flavor != "traditional" or len(ids) < 2:
        return {}
    ranked = sorted(ids, key=lambda key: ids[key].lower(), reverse=True)
    return {key: age for age, key in enumerate(ranked, 1)}


def _transform(row: Fields, entity: Entity, config: Config) -> None:
    """Does what Kong does to a row, unless it is told `_transform: false`."""
    if entity.type == "ca_certificates" and (cert := certificate_in(row.get("cert"))):
        row["cert_digest"] = cert.digest
    elif not entity.hashed and holds_hash(entity.type, row):
        name = HASHED_FIELD[entity.type]
        row[name] = stored_form(str(row[name]), entity, config)
