"""What each revision changed. A summary is worked out when first asked for, and then stored."""

import asyncio
import dataclasses
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from engine.compat.render import settle
from engine.compat.shipped import RELEASES, shipped
from engine.config.diff import Change, diff
from engine.config.k8s import kubernetes_object
from engine.config.kinds import kind_of
from engine.config.model import Config
from engine.config.owners import beside, our_part
from engine.config.secrets import Masker
from engine.config.summary import summary
from engine.errors import StoreError
from engine.history.journal import Journal
from engine.history.ledger import Ledger, Revision
from engine.history.timeline import parent_of
from engine.routing.kong import Kong
from engine.sync.live.recorder import Recorder
from engine.sync.live.secrets import Secrets
from engine.sync.plan import Transition
from engine.sync.planning.impact import impact_of
from engine.tasks import Memo


class Changelog:
    def __init__(self, journal: Journal, secrets: Secrets, recorder: Recorder) -> None:
        self._journal = journal
        self._secrets = secrets
        self._recorder = recorder
        self._touched: Memo[str] = Memo(1000)

    async def summarised(self, revisions: Sequence[Revision], seconds: float) -> list[Revision]:
        """The same revisions. Those for which there was no time have no summary yet."""
        end, found = time.monotonic() + seconds, dict[int, dict[str, str]]()
        for revision in revisions:
            if revision.digest and not revision.summary and time.monotonic() < end:
                with suppress(StoreError):  # It may have been trimmed meanwhile.
                    found[revision.number] = await self._describe(revision)

        def store(ledger: Ledger) -> None:
            for number, fields in found.items():
                ledger.amend(number, **fields)

        if found:
            with suppress(StoreError):
                await self._journal.update(store)
        return [replace(r, **found.get(r.number, {})) for r in revisions]

    async def _describe(self, revision: Revision) -> dict[str, str]:
        revisions = self._journal.ledger.revisions
        if revision.parent and not revision.of_others and not parent_of(revisions, revision):
            return {"summary": f"not known, as r{revision.parent} is no longer kept"}
        newest, sides = shipped(RELEASES[-1]), await self._sides(revision)
        masker = self._secrets.masker(*sides, show=False)
        old, new = [await asyncio.to_thread(settle, config, newest) for config in sides]
        changes = await asyncio.to_thread(diff, old, new, masker, ids=False)
        if not (revision.parent or parent_of(revisions, revision)):  # Nothing came before it.
            return {"summary": summary(changes) if changes else "empty"}
        kong = Kong.of(newest)
        if any(r.fields.get("expression") for c in (old, new) for r in c.of("routes").values()):
            kong = dataclasses.replace(kong, flavor="expressions")
        impact = await impact_of([(Transition.between(kong, old, new, masker), "")])
        worst = impact.worst or ("" if impact.complete else "unknown")
        return {"summary": summary(changes), "worst": worst}

    async def changes_of(self, revision: Revision, entity: str) -> list[Change]:
        """Its changes to the entities that a name, `TYPE/NAME` or an id stands for."""
        if not revision.digest:
            return []
        old, new = await self._sides(revision)
        masker = self._secrets.masker(old, new)

        def find() -> list[Change]:
            changes = diff(old, new, masker, ids=False)
            named = [c for c in changes if _is_named(c, new if c.after else old, entity)]
            return _real(named, old, new, masker)

        return await asyncio.to_thread(find)

    async def touched(self, revision: Revision) -> str:
        """The masked names of all that it changed, for a filter to look in."""

        async def names() -> str:
            changes = await self.changes_of(revision, "")
            return await asyncio.to_thread(
                lambda: " ".join(f"{kind_of(c.type).singular} {c.name}" for c in changes)
            )

        return await self._touched.get(revision.number, names)

    async def _sides(self, revision: Revision) -> tuple[Config, Config]:
        parent = parent_of(self._journal.ledger.revisions, revision)
        old = await self._journal.config_of(parent) if parent else Config()
        new = await self._journal.config_of(revision)
        if revision.of_others:  # It also holds our entities, whose changes have their own rows.
            old = beside(old, our_part(new, await self._recorder.owner()))
        return old, new


def _is_named(change: Change, config: Config, wanted: str) -> bool:
    entity = change.after or change.before
    if not wanted or not entity:
        return True
    singular, name = kind_of(change.type).singular, change.name.lower()
    whole = [entity.id, *(f"{kind}/{name}" for kind in (singular, change.type))]
    text = f" {singular} {name} {kubernetes_object(config, entity) or ''} ".replace(",", " ")
    wanted = " ".join(wanted.lower().replace(",", " ").split())
    return wanted in whole or f" {wanted} " in f" {' '.join(text.lower().split())} "


def _real(changes: Iterable[Change], old: Config, new: Config, masker: Masker) -> list[Change]:
    """Without defaults that only one side spells out. Settling whole configs would be slow."""
    changes, newest = list(changes), shipped(RELEASES[-1])
    if not any(change.action == "update" for change in changes):
        return changes
    sides = []
    for config, chosen in ((old, [c.before for c in changes]), (new, [c.after for c in changes])):
        settled = settle(Config(filter(None, chosen)), newest)
        sides.append(config.with_entities([*config, *settled]))
    keys = {(change.type, change.key) for change in changes}
    return [c for c in diff(sides[0], sides[1], masker, ids=False) if (c.type, c.key) in keys]
