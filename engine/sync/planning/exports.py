"""A revision, or what a gateway runs, as a file."""

import asyncio
from dataclasses import replace

from engine.compat.deck import Exported, export_deck
from engine.compat.render import render
from engine.compat.shipped import RELEASES, shipped
from engine.config.export import export
from engine.config.finding import Finding
from engine.config.model import DEFAULT_OWNER, Config
from engine.errors import KongtuiError
from engine.sync.live.members import Members
from engine.sync.live.profiles import Profiles
from engine.sync.live.secrets import Secrets
from engine.sync.planning.sides import Side, Sides
from engine.sync.words import count


class Exporter:
    """With `everything`, a database's file also has the entities that others own."""

    def __init__(
        self, members: Members, sides: Sides, profiles: Profiles, secrets: Secrets
    ) -> None:
        self._members = members
        self._sides = sides
        self._profiles = profiles
        self._secrets = secrets

    async def for_kong(self, reference: str, *, everything: bool = False) -> Exported:
        side = await self._sides.of(reference)
        config = await _chosen(side, everything)
        text = await asyncio.to_thread(export, config, self._secrets.masker(config))
        return Exported(text, _left_out(side, config))

    async def for_deck(
        self, reference: str, workspace: str | None, *, everything: bool
    ) -> Exported:
        side = await self._sides.of(reference)
        answering = (g for g in self._members if g.reachable and g.writable)
        gateway = side.witness or max(answering, key=lambda g: g.has_database, default=None)
        if side.witness and side.witness.owned:
            # decK must be given the ids and the generated secrets that the database has.
            side = replace(side, config=side.witness.owned.config)
        config = await _chosen(side, everything)
        if gateway and gateway.reachable:
            rendered = await self._profiles.rendered(gateway, config)
        else:
            rendered = await asyncio.to_thread(render, config, shipped(f"{RELEASES[-1]}-postgres"))
        # Only a database has the default tag. Without it, decK would delete what others own.
        untagged = config.owner == DEFAULT_OWNER and rendered.profile.build.dbless
        file = await asyncio.to_thread(
            export_deck,
            rendered,
            self._secrets.masker(config),
            tags=() if untagged else config.owner,
            around=side.everything,
            workspace=workspace or "",
        )
        return replace(file, findings=(*file.findings, *_left_out(side, config)))


async def _chosen(side: Side, everything: bool) -> Config:
    if everything or side.is_record:
        whole = await asyncio.to_thread(side.as_database)
        return side.config if whole is None else whole
    if side.witness and side.witness.has_database and not len(side.config):
        message = f"kongtui owns nothing in the database of {side.witness.name}."
        raise KongtuiError(message, "`kongtui export --all` also gives the entities of others.")
    return side.config


def _left_out(side: Side, config: Config) -> tuple[Finding, ...]:
    if (more := len(side.everything) - len(config)) <= 0:
        return ()
    message = f"Others own {count(more, 'more entity', 'more entities')}. --all exports those too."
    return (Finding("note", "not-owned", message, ""),)
