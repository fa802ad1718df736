"""Checking a source against saved profiles, with no gateway."""

import asyncio
import re
import time
from collections.abc import Sequence
from pathlib import Path

from engine.compat.check import check
from engine.compat.profile import Profile
from engine.compat.shipped import NAMES, parse_profile, shipped
from engine.config.finding import Finding, worst_first
from engine.config.secrets import Masker
from engine.config.shapes import Shapes
from engine.errors import BadInput
from engine.kong.validation import not_validated
from engine.sync.live.profiles import known_shapes
from engine.sync.source import Source
from engine.sync.source.reading import load


async def rehearse(source: Source, names: Sequence[str]) -> tuple[Finding, ...]:
    """A finding's gateways are the profiles, named as they were given."""
    profiles = [(_profile(name), [name]) for name in dict.fromkeys(names)]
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


def _profile(name: str) -> Profile:
    # A patch release, as in 3.9.3, accepts what its minor release does.
    if (short := re.sub(r"^(\d+\.\d+)\.\d+", r"\1", name)) in NAMES:
        return shipped(short)
    try:
        return parse_profile(Path(name).read_bytes(), name)
    except OSError as error:
        raise BadInput(
            f"{name} is neither a shipped profile nor a file to read: {error.strerror}.",
            f"Choose from {', '.join(NAMES)}, or save one with `kongtui profile GATEWAY > FILE`.",
        ) from None
