"""Lays the overrides that are in force over a config."""

import asyncio
import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from msgspec.structs import replace as revise

from engine.compat.render import settle
from engine.compat.shipped import RELEASES, shipped
from engine.config.certificate import certificate_in
from engine.config.lookup import shown_name
from engine.config.model import Config, Entity, Fields
from engine.config.patch import ABSENT, Patch, Patched, lay, value_at
from engine.config.references import readable
from engine.config.secrets import Masker
from engine.history.journal import Journal
from engine.history.ledger import Override, Revision
from engine.sync.decide.overrides import by_edit, in_force, label, place_in
from engine.sync.live.secrets import Secrets
from engine.sync.source.reading import Reading
from engine.sync.words import count, settings, span

Kept = tuple[Override, Patch]
"""An override with its values."""

_NOTES = 5
_LONGEST_SHOWN = 300
"""Each revision keeps its own copy of what is shown, and the ledger must stay small."""


@dataclass(frozen=True)
class Overlaid:
    """A config with overrides in it."""

    config: Config
    base: Config | None = None
    """What is under them. None if that is `config` itself."""
    overrides: tuple[Override, ...] = ()
    ended: tuple[tuple[Override, str], ...] = ()
    """Each with the reason."""
    time: float | None = None
    """Of an edit. Its revision and its new overrides share it, and so they get its message."""

    def stamp(self, draft: Revision) -> Revision:
        base = self.base.digest if self.base is not None else None
        return revise(draft, overrides=self.overrides, base=base, time=self.time or draft.time)


class Overlay:
    def __init__(self, journal: Journal, secrets: Secrets) -> None:
        self._journal = journal
        self._secrets = secrets

    async def kept(self, revision: Revision | None) -> list[Kept]:
        """Its overrides, with the values that they have in its config."""
        if not revision or not revision.overrides:
            return []
        config, found = await self._journal.config_of(revision), []
        for override in revision.overrides:
            if entity := config.of(override.type).get(override.moved_to or override.key):
                values = {path: value_at(entity.fields, path) for path in override.paths}
                found.append((override, Patch(override.type, override.key, values, override.adds)))
        return found

    async def over_source(self, reading: Reading) -> tuple[Reading, Overlaid | None]:
        """What a push of this source sends."""
        revision, source = in_force(self._journal.ledger), reading.whole
        if source is None or not revision or not (kept := await self.kept(revision)):
            return reading, None
        overlaid = await self.over(source, kept, source)
        if overlaid.overrides:
            # A value of an override may have come from a variable that this source lacks.
            secret = {**(await self._journal.config_of(revision)).from_env, **source.from_env}
            config = await asyncio.to_thread(_with_secrets, overlaid.config, secret)
            overlaid = replace(overlaid, config=config)
        return replace(reading, config=overlaid.config), overlaid

    async def over(self, base: Config, kept: Sequence[Kept], source: Config | None) -> Overlaid:
        def work() -> Overlaid:
            patched = patch(base, [values for _, values in kept])
            masker, stay, ended = self._secrets.masker(patched.config, base, show=False), [], []
            for (override, _), result in zip(kept, patched.results, strict=True):
                if isinstance(result, str):
                    ended.append((override, result))
                else:
                    stay.append(_described(override, result, patched, masker, source))
            return Overlaid(patched.config, base if stay else None, tuple(stay), tuple(ended))

        return await asyncio.to_thread(work)


def patch(base: Config, patches: Sequence[Patch]) -> Patched:
    patched = lay(base, patches, _settled)
    assert patched.config.digest  # Worked out on this thread, as it is slow for a large config.
    return patched


def _settled(entity: Entity) -> Fields:
    config = settle(Config([entity]), shipped(RELEASES[-1]))
    return config.of(entity.type)[entity.key].fields


def _with_secrets(config: Config, secret: Mapping[str, str]) -> Config:
    if secret == config.from_env:
        return config
    config = Config(config, owner=config.owner, from_env=secret)
    assert config.digest
    return config


def _described(
    override: Override, result: Patch, patched: Patched, masker: Masker, source: Config | None
) -> Override:
    moved_to = patched.moved.get((result.type, result.key))
    entity = patched.config.of(result.type)[moved_to or result.key]
    written = readable(patched.config, entity)
    shown = {
        masker.path(".".join(path)): _shown(written, path, masker) for path in sorted(result.values)
    }
    place = None
    if source is not None:
        place = place_in(source, replace(entity, key=result.key), ".".join(min(result.values)))
    file, line = place or (override.file, override.line)
    return revise(
        override,
        paths=tuple(sorted(result.values)),
        adds=result.adds,
        moved_to=moved_to,
        name=masker.text(shown_name(patched.config, entity)),
        shown=json.dumps(shown, ensure_ascii=False),
        file=file,
        line=line,
    )


def _shown(entity: Entity, path: tuple[str, ...], masker: Masker) -> Any:
    value = value_at(entity.fields, path)
    if value is ABSENT:
        return None
    if certificate := certificate_in(value):
        return f"<certificate for {certificate.title}>"
    masked = masker.value(entity, path, value)
    text = masked if isinstance(masked, str) else json.dumps(masked, ensure_ascii=False)
    return masked if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "..."


def push_notes(overlaid: Overlaid | None) -> list[str]:
    """What a person who pushes a source must know of the overrides."""
    if not overlaid:
        return []
    notes = [f"The override of {label(o)} ends: {why}." for o, why in overlaid.ended]
    notes += [
        f"The override of {label(o)} stays ({_change(o)}). "
        f"{o.who} made it {span(time.time() - o.time)} ago{f': {o.why}' if o.why else ''}."
        for o in overlaid.overrides[:_NOTES]
    ]
    if (more := len(overlaid.overrides) - _NOTES) > 0:
        notes.append(f"So do {count(more, 'other override')}: `kongtui status` lists them.")
    return notes


def _change(override: Override) -> str:
    return "added" if override.adds else settings(json.loads(override.shown))


def revert_notes(now: Revision | None, target: Revision) -> list[str]:
    before, after = by_edit(now), by_edit(target)
    notes = [f"The override of {label(o)} ends." for key, o in before.items() if key not in after]
    return notes + [
        f"The override of {label(o)} {'stays' if key in before else 'comes back'}: "
        f"r{target.number} has it. `kongtui unset` ends it."
        for key, o in list(after.items())[:_NOTES]
    ]
