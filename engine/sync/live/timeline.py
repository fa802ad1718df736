"""What history says about a config that was seen on a gateway, besides its content."""

import asyncio

from msgspec.structs import replace

from engine.config.by_object import lines_by_object
from engine.config.diff import Change, diff
from engine.config.k8s import made_by_controller
from engine.config.model import Config
from engine.history.journal import Journal
from engine.history.ledger import Gap, Ledger, Revision
from engine.sync.decide.controller import undone
from engine.sync.live.secrets import Secrets


class Timeline:
    def __init__(self, journal: Journal, secrets: Secrets) -> None:
        self._journal = journal
        self._secrets = secrets

    async def described(self, draft: Revision, config: Config, gap: Gap) -> Revision:
        """With the Kubernetes objects that it changes, and any gap before it."""
        ledger = self._journal.ledger
        previous = _previous(ledger, draft)
        tagged = await asyncio.to_thread(made_by_controller, config)
        draft = replace(draft, from_controller=tagged, changes=(), returns=None, gap="")
        if not previous:
            return draft
        if draft.series:
            head = ledger.get(draft.series)
            return replace(draft, returns=head.returns if head else None)
        # After a push, the next change by someone else is drift, however long ago it was made.
        draft = replace(draft, gap="" if previous.pushed and gap == "unwatched" else gap)
        # With no objects left, the controller sends one untagged entity.
        if not (tagged or previous.from_controller):
            return draft
        changes = await self._diff(await self._journal.config_of(previous), config)
        lines = await asyncio.to_thread(lines_by_object, changes)
        return replace(draft, changes=lines, returns=await self._returning(config))

    async def _returning(self, config: Config) -> int | None:
        """The reverted revision, if any entity that the revert undid is as it was there."""
        if not (found := undone(self._journal.ledger)):
            return None
        bad, good = [await self._journal.config_of(revision) for revision in found]
        reverted, fixed = [
            {(change.type, change.key) for change in await self._diff(bad, other)}
            for other in (good, config)
        ]
        back = any(entity_type != "targets" for entity_type, _ in reverted - fixed)
        return found[0].head if back else None

    async def _diff(self, before: Config, after: Config) -> list[Change]:
        masker = self._secrets.masker(before, after, show=False)  # The lines are stored.
        return await asyncio.to_thread(diff, before, after, masker)


def _previous(ledger: Ledger, draft: Revision) -> Revision | None:
    """What the fleet ran until now."""
    alike = [
        r
        for r in ledger.revisions
        if r.digest and r.outcome != "rejected" and r.databases[:1] == draft.databases[:1]
    ]
    return max(alike, key=lambda r: (r.landed, r.number), default=None)
