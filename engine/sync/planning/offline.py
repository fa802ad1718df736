"""Checking a source against saved profiles, with no gateway."""

import asyncio
import time
from collections.abc import Sequence
from pathlib import Path

from engine.compat.check import check
from engine.compat.profile import Profile
from engine.compat.published import with_plugin_schemas
from engine.compat.shipped import NAMES, named, parse_profile
from engine.config.finding import Finding, worst_first
from engine.config.secrets import Masker
from engine.config.shapes import Shapes
from engine.errors import BadInput
from engine.kong.validation import not_validated
from engine.sync.live.profiles import known_shapes
from engine.sync.plan import Browsing
from engine.sync.source import Source
from engine.sync.source.reading import load


async def check_offline(source: Source, names: Sequence[str]) -> tuple[Finding, ...]:
    """A finding's gateways are the profiles, named as they were given."""
    profiles = [(profile_named(name), [name]) for name in dict.fromkeys(names)]
    shapes = known_shapes(profile.schemas for profile, _ in profiles)

    async def shapes_for(plugins: frozenset[str]) -> Shapes:
        return shapes

    reading = await load(await source.files(), shapes_for, source.workspace)
    if reading.config is None:
        assert reading.error
        raise reading.error
    report = await asyncio.to_thread(check, reading.config, profiles, now=time.time())
    masker = Masker(shapes, [reading.config])
    found = [masker.finding(finding) for finding in reading.findings_with(report.findings)]
    lacking = [
        names[0] for p, names in profiles if p.build.edition == "community" or p.build.dbless
    ]
    if source.workspace and lacking:
        message = f"Workspace {source.workspace} needs Kong Enterprise with a database"
        hint = "Leave out --kong-workspace and `_workspace`, or check against a saved profile."
        found.append(Finding("error", "workspace", message, hint, gateways=tuple(lacking)))
    return worst_first([*found, not_validated("this check is offline", tuple(names))])


async def check_running_offline(running: Browsing, names: Sequence[str]) -> tuple[Finding, ...]:
    """The same for a config that was read from a gateway."""
    profiles = [(profile_named(name), [name]) for name in dict.fromkeys(names)]
    report = await asyncio.to_thread(check, running.config, profiles, now=time.time())
    found = map(running.masker.finding, report.findings)
    return worst_first([*found, not_validated("this check is offline", tuple(names))])


def profile_named(name: str) -> Profile:
    """A release, a saved profile's file, or `RELEASE=FOLDER` with that release's plugin schemas."""
    release, _, folder = name.partition("=")
    profile = named(release)
    if profile and folder:
        return with_plugin_schemas(profile, _schema_files(Path(folder).expanduser(), profile))
    if profile:
        return profile
    if Path(name).is_dir():
        hint = f"Say which release it is for: --against 3.14={name}"
        raise BadInput(f"{name} is a folder.", hint)
    try:
        return parse_profile(Path(name).read_bytes(), name)
    except OSError as error:
        raise BadInput(
            f"{name} is neither a shipped profile nor a file to read: {error.strerror}.",
            f"Choose from {', '.join(NAMES)}, name a release of Kong Enterprise such as 3.14 or "
            "3.4-enterprise, or save one with `kongtui profile GATEWAY > FILE`. "
            "For another router, add -expressions or -traditional.",
        ) from None


def _schema_files(folder: Path, profile: Profile) -> dict[str, tuple[str, bytes]]:
    """`NAME.json`, or `NAME/RELEASE.json`, as Kong's docs keep them."""
    release = "{}.{}".format(*profile.build.release)
    paths = {path.stem: path for path in folder.glob("[!.]*.json")}
    for version in (release, f"{release}.x"):
        paths |= {path.parent.name: path for path in folder.glob(f"*/{version}.json")}
    if not paths:
        hint = f"Give a folder with NAME.json or NAME/{release}.x.json for each plugin."
        raise BadInput(f"There are no plugin schemas in {folder}.", hint)
    try:
        return {name: (str(path), path.read_bytes()) for name, path in sorted(paths.items())}
    except OSError as error:
        raise BadInput(f"Cannot read {error.filename}: {error.strerror}.") from None
