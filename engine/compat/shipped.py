"""Profiles as files: those that ship with kongtui, and those that `kongtui profile` saves."""

import json
import re
from dataclasses import replace
from functools import cache
from importlib.resources import files

import msgspec

from engine.compat import enterprise
from engine.compat.profile import Build, Profile, Release, release_of
from engine.config.schema import RawSchema, Schemas
from engine.errors import BadInput

RELEASES = ("2.8", "3.4", "3.7", "3.9")
NAMES = tuple(name for release in RELEASES for name in (release, f"{release}-postgres"))
_FORMAT = 1
_NAME = re.compile(r"(\d{1,3}\.\d{1,3})(\.\d+)?(\.\d+)?(-enterprise)?(-postgres)?")
_ROUTER = re.compile(r"(.+)-(expressions|traditional|traditional_compatible)")
_NOT_EXPRESSIONS = (
    *("methods", "hosts", "headers", "paths", "sources", "destinations", "snis"),
    *("regex_priority", "path_handling"),
)


class _ProfileFile(msgspec.Struct):
    kongtui_profile: int
    build: Build
    entities: dict[str, RawSchema]
    plugins: dict[str, RawSchema]


def dump_profile(profile: Profile) -> str:
    schemas = profile.schemas
    saved = _ProfileFile(_FORMAT, profile.build, dict(schemas.entities), dict(schemas.plugins))
    return msgspec.json.encode(saved, order="deterministic").decode() + "\n"


def parse_profile(data: bytes, name: str) -> Profile:
    try:
        saved = msgspec.convert(json.loads(data), _ProfileFile)
    except (ValueError, msgspec.ValidationError) as error:
        hint = "Save one with `kongtui profile GATEWAY > FILE`."
        raise BadInput(f"{name} is not a kongtui profile: {error}", hint) from None
    if saved.kongtui_profile > _FORMAT:
        raise BadInput(f"{name} was saved by a newer kongtui.", "Upgrade kongtui.")
    return Profile(saved.build, Schemas(saved.entities, saved.plugins))


@cache
def shipped(name: str) -> Profile:
    return parse_profile((files(__package__) / "profiles" / f"{name}.json").read_bytes(), name)


def nearest(build: Build) -> Profile:
    """For a gateway that cannot be asked: the schemas of the newest release not after its own."""
    earlier = [release for release in RELEASES if release_of(release) <= build.release]
    name = (earlier or RELEASES[:1])[-1] + ("" if build.dbless else "-postgres")
    schemas = _extended(name, build.release) if build.enterprise else shipped(name).schemas
    return Profile(build, schemas, assumed=name)


@cache
def _extended(name: str, release: Release) -> Schemas:
    return enterprise.extended(shipped(name).schemas, release)


def named(name: str) -> Profile | None:
    """The profile for a name such as `3.9`, `3.14-postgres` or `3.9-expressions`, if it is one.

    A patch release accepts what its minor release does. Only Enterprise has versions of four
    numbers, and releases after the last open-source one.
    """
    if flavored := _ROUTER.fullmatch(name):
        profile = named(flavored[1])
        has_flavors = profile and profile.build.release >= (3, 0)
        return _with_router(profile, flavored[2]) if profile and has_flavors else None
    if not (found := _NAME.fullmatch(name)):
        return None
    minor, _, fourth, edition, mode = found.groups("")
    release, last_open = release_of(minor), release_of(RELEASES[-1])
    if not (fourth or edition or release > last_open):
        return shipped(minor + mode) if minor in RELEASES else None
    if release != (2, 8) and release[0] != 3:
        return None
    version = minor if release > last_open else f"{minor}-enterprise"
    like = shipped(RELEASES[-1] + mode).build
    base = shipped(nearest(replace(like, version=version)).assumed or "").build
    own = [(n, rank) for n, (since, rank) in enterprise.plugins().items() if since <= release]
    plugins = tuple(sorted([*base.plugins, *own]))
    return nearest(replace(base, version=version, edition="enterprise", plugins=plugins))


def _with_router(profile: Profile, flavor: str) -> Profile:
    entities = dict(profile.schemas.entities)
    if flavor == "expressions":
        entities["routes"] = with_expressions(entities["routes"], profile.build.release)
    build = replace(profile.build, router_flavor=flavor)
    return replace(profile, build=build, schemas=Schemas(entities, profile.schemas.plugins))


def with_expressions(routes: RawSchema, release: Release) -> RawSchema:
    """The schema of a route under the expressions router. Before 3.7, it takes no other matcher."""
    only = release < (3, 7)
    fields = [
        *(f for f in routes["fields"] if not only or f.keys().isdisjoint(_NOT_EXPRESSIONS)),
        {"expression": {"type": "string", "required": only}},
        {"priority": {"type": "integer", "required": True, "default": 0}},
    ]
    return {**routes, "fields": fields, "entity_checks": [] if only else routes["entity_checks"]}
