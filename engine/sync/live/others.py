"""Records what others do to a database. These revisions can be read, and are never sent."""

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from engine.config.diff import same, same_except_targets
from engine.config.model import Config
from engine.config.owners import is_owned, with_tags
from engine.errors import StoreError
from engine.history.journal import Journal
from engine.history.ledger import ALL_OF, Ledger, Revision
from engine.sync.live.poller import Gateway, Owned
from engine.sync.live.secrets import Secrets
from engine.sync.live.timeline import Timeline


class OthersRecorder:
    def __init__(self, journal: Journal, secrets: Secrets, timeline: Timeline) -> None:
        self._timeline = timeline
        self._journal = journal
        self._secrets = secrets
        self._turn = asyncio.Lock()
        self._noted: dict[str, str] = {}

    async def note(self, gateway: Gateway, owned: Owned, read_at: float) -> bool:
        """Add a revision if entities that are not ours have changed. True if one was added."""
        async with self._turn:
            ledger, database = await self._journal.refresh(), gateway.database
            # In the middle of a sync, an adoption is half done.
            calm = not ledger.intent and owned.generation == ledger.database_generation
            if not database or not calm or database in ledger.half_written:
                return False
            seen, added = (owned.whole or owned.config).digest, False
            if self._noted.get(database) != seen:
                with suppress(StoreError):  # The next read tries again.
                    added = await self._record(gateway, ALL_OF + database, owned, read_at)
                    self._noted[database] = seen
            return added

    async def _record(self, gateway: Gateway, name: str, owned: Owned, read_at: float) -> bool:
        journal, owner = self._journal, owned.config.owner
        last = _newest(journal.ledger, name)
        if (not last and not owned.whole) or (last and last.time > read_at):
            return False
        whole = owned.whole or await asyncio.to_thread(with_tags, owned.config)
        before = await journal.config_of(last) if last else Config()
        old, new = await asyncio.to_thread(_theirs, before, whole, owner)
        if await asyncio.to_thread(same, old, new):
            return False
        churn = await asyncio.to_thread(same_except_targets, old, new)
        whole = await self._secrets.noted_in(Config(whole, owner=(), from_env=journal.from_env))
        await asyncio.to_thread(lambda: whole.digest)
        draft = replace(
            journal.draft(whole, f"others' entities on {gateway.name}"),
            time=read_at,
            author="unknown",
            noticed_by=journal.who,
            databases=(name,),
            series=(last.series or last.number) if last and churn else None,
        )
        draft = await self._timeline.described(draft, whole, "")
        await journal.save(whole)

        def add(ledger: Ledger) -> Revision | None:
            """Another node of this database, or another kongtui, may have seen it first."""
            own = _newest(ledger, name)
            newer = [r for r in ledger.revisions if not own or r.number >= own.number]
            twin = next((r for r in reversed(newer) if r.digest == draft.digest), None)
            if twin and name not in twin.databases:
                ledger.amend(twin.number, databases=(*twin.databases, name))
            return None if twin else ledger.add(draft)

        revision = await journal.update(add)
        if revision and not revision.series:
            what = "others changed their entities" if last else "others have entities"
            text = f"{what} in the database of {gateway.name}; saved as r{revision.number}"
            await journal.log("observe", "observed", text, [gateway.name], revision.number)
        return revision is not None


def _newest(ledger: Ledger, name: str) -> Revision | None:
    return next((r for r in reversed(ledger.revisions) if name in r.databases), None)


def _theirs(before: Config, now: Config, owner: tuple[str, ...]) -> tuple[Config, Config]:
    """What others owned before and own now, without the entities that we have adopted since."""
    ours = {(e.type, e.id) for e in now if is_owned(e, owner)}
    old = (e for e in before if not is_owned(e, owner) and (e.type, e.id) not in ours)
    return Config(old), Config(e for e in now if (e.type, e.id) not in ours)
