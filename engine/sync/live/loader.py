"""Reads a source with the help of the gateways' schemas."""

from collections.abc import Sequence
from contextlib import suppress

from engine.compat.shipped import RELEASES, shipped
from engine.config.load import SourceFile
from engine.config.shapes import Shapes
from engine.kong.failures import GatewayError
from engine.sync.live.members import Members
from engine.sync.live.profiles import Profiles
from engine.sync.live.secrets import Secrets
from engine.sync.source.reading import Reading, load


class Loader:
    def __init__(self, members: Members, profiles: Profiles, secrets: Secrets) -> None:
        self._members = members
        self._profiles = profiles
        self._secrets = secrets

    async def load(self, files: Sequence[SourceFile], workspace: str | None) -> Reading:
        reading = await load(files, self._shapes_for, workspace)
        if reading.config is None:
            return reading
        config = await self._secrets.noted_in(reading.config)
        self._secrets.remember(config)
        return Reading(config, await self._secrets.masked(reading.findings, config), files=files)

    async def _shapes_for(self, plugins: frozenset[str]) -> Shapes:
        """Only a custom plugin's own schema can tell its text from its numbers."""
        if custom := plugins - shipped(RELEASES[-1]).schemas.plugins.keys():
            await self._members.first_polls()
            builds = {g.node.build: g for g in self._members if g.node and g.reachable}
            for gateway in builds.values():
                with suppress(GatewayError):
                    await self._profiles.read(gateway, (), custom)
        return self._profiles.shapes
