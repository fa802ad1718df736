"""Profiles as files: those that ship with kongtui, and those that `kongtui profile` saves."""

import json
from dataclasses import replace
from functools import cache
from importlib.resources import files

import msgspec

from engine.compat.profile import Build, Profile
from engine.config.schema import RawSchema, Schemas
from engine.errors import BadInput

RELEASES = ("2.8", "3.4", "3.7", "3.9")
NAMES = tuple(name for release in RELEASES for name in (release, f"{release}-postgres"))
_FORMAT = 1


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
    earlier = [r for r in RELEASES if tuple(map(int, r.split("."))) <= build.release]
    name = (earlier or RELEASES[:1])[-1] + ("" if build.dbless else "-postgres")
    return replace(shipped(name), build=build, assumed=name)
