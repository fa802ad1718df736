"""Saves each config that is seen on a gateway as a revision, with as few reads as possible."""

import asyncio
import time
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from engine.compat.profile import Profile
from engine.compat.render import read_back
from engine.config.diff import same_except_targets
from engine.config.k8s import CONTROLLER_TAG
from engine.config.model import DEFAULT_OWNER, Config
from engine.errors import KongtuiError
from engine.history.journal import Journal
from engine.history.ledger import Ledger, Revision
from engine.kong.database.read import Converted, as_config
from engine.kong.failures import GatewayError
from engine.kong.tables import Tables, has_tags
from engine.kong.whole import read_whole
from engine.sync.decide.desired import desired_revisions
from engine.sync.live.compare import Comparer
from engine.sync.live.gaps import Gaps
from engine.sync.live.members import Members
from engine.sync.live.others import OthersRecorder
from engine.sync.live.poller import Gateway, Owned
from engine.sync.live.profiles import Profiles
from engine.sync.live.secrets import Secrets
from engine.sync.live.timeline import Timeline
from engine.sync.source.latest import LatestSource
from engine.sync.words import some, story
from engine.tasks import Memo

_CANDIDATES = 4


class Recorder:
    def __init__(
        self,
        members: Members,
        journal: Journal,
        profiles: Profiles,
        comparer: Comparer,
        secrets: Secrets,
        source: LatestSource | None,
    ) -> None:
        self._members = members
        self._journal = journal
        self._profiles = profiles
        self._comparer = comparer
        self._secrets = secrets
        self._source = source
        self.gaps = Gaps()
        self._timeline = Timeline(journal, secrets)
        self._others = OthersRecorder(journal, secrets, self._timeline)
        self._reads: Memo[None] = Memo(64)
        self._filing = asyncio.Lock()

    def unread(self, gateway: Gateway) -> bool:
        ledger = self._journal.ledger
        if gateway.database in ledger.half_written or not gateway.reachable:
            return False
        owned = gateway.owned
        if owned and (ledger.intent or owned.generation != ledger.database_generation):
            return False  # It may have been read in the middle of a sync.
        return (
            bool(gateway.config_key)
            and not gateway.empty
            and not gateway.content(self._journal.ledger)
        )

    async def owner(self) -> tuple[str, ...]:
        """The tags that mark what is ours in the fleet's databases."""
        return self._owner_by(await self._like(None))

    async def _like(self, database: str | None) -> Config | None:
        if choices := desired_revisions(self._journal.ledger, database):
            return await self._journal.config_of(choices[0])
        return self._source.config if self._source else None

    def _owner_by(self, like: Config | None) -> tuple[str, ...]:
        controller = self._members.fleet.controller
        usual = (CONTROLLER_TAG,) if controller and controller.kind != "external" else DEFAULT_OWNER
        return usual if like is None else like.owner

    async def read_database(
        self,
        gateway: Gateway,
        like: Config | None = None,
        *,
        reuse: bool = False,
        written: Collection[str] = (),
    ) -> None:
        """Refresh what stands in for a database gateway's hash. `like` decides what is ours.

        For a large database, `reuse` takes a read of a moment ago, and with `written` only those
        types are read.
        """
        like = await self._like(gateway.database) if like is None else like
        owner, last = self._owner_by(like), gateway.owned
        rows, ledger, types = gateway.rows, self._journal.ledger, like.tables if like else ()
        if written:
            read = await rows.after_writes(ledger, types, written)
        else:
            read = await (rows.recent if reuse else rows.now)(ledger, types)
        tables, started, generation = read.tables, read.started, read.generation
        if last and (last.tables, last.config.owner) == (tables, owner):
            config, whole = last.config, last.whole
        else:
            profile = await self._profile_for(gateway, tables)
            facts = tables, profile, self._profiles.shapes
            earlier = Converted(last.tables, last.config) if last else None
            config = await asyncio.to_thread(as_config, *facts, owner, time.time(), earlier)
            whole = None
            if not all(has_tags(row, owner) for table in tables.values() for row in table):
                earlier = Converted(last.tables, last.whole) if last and last.whole else None
                whole = await asyncio.to_thread(as_config, *facts, (), time.time(), earlier)
            await asyncio.to_thread(lambda: (config.digest, whole and whole.digest))
        if not gateway.owned or gateway.owned.read_at <= started:
            gateway.owned = owned = Owned(tables, config, whole, started, generation)
            if await self._others.note(gateway, owned, read.time):
                await self.tidy()

    async def record(self, gateway: Gateway) -> None:
        """Make sure that history has what the gateway runs. No hash is read twice."""
        if self.unread(gateway):
            config_key = gateway.config_key
            await self._reads.get(config_key, lambda: self._record(gateway))
            self._reads.forget(config_key)

    async def record_all(self, gateways: Sequence[Gateway], at_once: int = 1) -> None:
        """A failure is left on its gateway. Databases come last, to be named after the rest."""
        queue = iter(sorted(gateways, key=lambda gateway: gateway.has_database))

        async def work() -> None:
            for gateway in queue:
                try:
                    await self.record(gateway)
                except KongtuiError as error:
                    gateway.trouble = f"its config could not be read: {error.message}"

        await asyncio.gather(*(work() for _ in range(at_once)))

    async def _record(self, gateway: Gateway) -> None:
        config_key, node = gateway.config_key, gateway.node
        if not config_key or not node:
            return
        if config_key in (await self._journal.refresh()).hashes:
            return  # Another kongtui has just sent it.
        if gateway.owned:
            config = gateway.owned.config
        else:
            tables = await read_whole(gateway.admin, node)
            await gateway.poll()
            if gateway.config_key != config_key:
                raise GatewayError("busy", "it changed while it was being read")
            self.gaps.note_read()
            profile = await self._profile_for(gateway, tables)
            shapes = self._profiles.shapes
            config = await asyncio.to_thread(read_back, tables, profile, shapes, now=time.time())
        async with self._filing:
            if config_key in (await self._journal.refresh()).hashes or not self.unread(gateway):
                return
            digest = await self._equal_revision(gateway, config)
            digest = digest or (await self._file(gateway, config)).digest
            assert digest
            await self._journal.update(lambda ledger: ledger.remember(config_key, digest))

    async def _profile_for(self, gateway: Gateway, tables: Tables) -> Profile:
        types = [entity_type for entity_type, rows in tables.items() if rows]
        plugins = {str(row.get("name")) for row in tables.get("plugins", ())}
        return await self._profiles.read(gateway, types, plugins)

    async def _equal_revision(self, gateway: Gateway, config: Config) -> str | None:
        """Pods with equal content often differ in hash, and in the ids that Kong made up."""
        ledger = self._journal.ledger
        fitting = [r for r in reversed(ledger.revisions) if gateway.database or not r.databases]
        digest = await asyncio.to_thread(lambda: config.digest)
        if any(r.digest == digest for r in fitting):
            return digest
        running = {other.content(self._journal.ledger) for other in self._members}
        sized = [r for r in fitting if r.digest and r.entities == len(config)]
        sized.sort(key=lambda r: r.digest not in running and r.number != ledger.last_valid)
        for candidate in list(dict.fromkeys(r.digest for r in sized))[:_CANDIDATES]:
            if candidate and await self._comparer.alike(gateway, candidate, config):
                return candidate
        return None

    async def _file(self, gateway: Gateway, config: Config, *, changed: bool = True) -> Revision:
        """Store a config as an observed revision. `changed`: someone else has just made it."""
        journal, database = self._journal, gateway.database
        ledger = await journal.refresh()
        known = _observed_as(ledger, config.digest, database)
        if known and known.fits(database):
            return known
        if wanted := desired_revisions(ledger, database):
            await journal.config_of(wanted[0])  # Loading it makes its secrets known.
        config = Config(config, owner=config.owner, from_env=journal.from_env)
        config = await self._secrets.noted_in(config)
        await asyncio.to_thread(lambda: config.digest)
        origin = f"seen on {gateway.name}" + ("" if changed else " before a write")
        draft = journal.draft(config, origin)
        draft = replace(draft, author="unknown", noticed_by=journal.who)
        series = await self._series(database, config)
        draft = replace(draft, databases=(database,) if database else (), series=series)
        if changed:
            draft = await self.described(draft, config)
        await journal.save(config)
        digest = config.digest

        def add(ledger: Ledger) -> Revision:
            known = _observed_as(ledger, digest, database)
            if known and database and not known.fits(database):
                ledger.amend(known.number, databases=(*known.databases, database))
            return known or ledger.add(draft)

        revision = await journal.update(add)
        if changed and not known and revision.time == draft.time:  # Or another kongtui has told it.
            await self.announce(revision, [gateway])
        await self.tidy()
        return revision

    async def described(self, draft: Revision, config: Config) -> Revision:
        gap = self.gaps.gap
        self.gaps.close()
        return await self._timeline.described(draft, config, gap)

    async def announce(self, revision: Revision, gateways: Sequence[Gateway]) -> None:
        if not revision.entities or revision.series:
            return
        names = [gateway.name for gateway in gateways]
        if revision.changes:
            text = f"r{revision.number}: {'; '.join(story(revision))}"
        elif self._journal.ledger.revisions[0].number == revision.number:
            text = f"read the config of {some(names)}; saved as r{revision.number}"
        else:
            text = f"{some(names)} changed outside kongtui; saved as r{revision.number}"
        await self._journal.log("observe", "observed", text, names, revision.number)

    async def save_database(self, gateway: Gateway, before: Config) -> None:
        """Keep what a sync is about to change, unless a pushed revision says it all."""
        ours = gateway.owned.config if gateway.owned else None
        if ours and self.unread(gateway) and (config_key := gateway.config_key):
            # A rollout that was cut short may have written it, and never read it back.
            if digest := await self._equal_revision(gateway, ours):
                await self._journal.remember(config_key, digest)
        known = self._journal.ledger.with_digest(gateway.content(self._journal.ledger))
        adopts = ours is None or (len(before), before.owner) != (len(ours), ours.owner)
        half_written = gateway.database in self._journal.ledger.half_written
        if not half_written and (adopts or not any(revision.pushed for revision in known)):
            await self._file(gateway, before, changed=not adopts)

    async def note_refusal(self, gateway: Gateway, config: Config, status: int, said: str) -> None:
        """A 400 holds for the whole profile, unless a peer shows that the profile can take it."""
        profile = await self._profiles.of(gateway, config)
        alone = any(
            peer.content(self._journal.ledger) == config.digest
            and peer.node
            and peer.node.build == profile.build
            for peer in self._members
        )
        alone = alone or gateway.has_database or status != 400
        who = gateway.incarnation if alone else profile.key

        def note(ledger: Ledger) -> None:
            ledger.refusals.setdefault(config.digest, {})[who] = said

        await self._journal.update(note)

    async def _series(self, database: str | None, config: Config) -> int | None:
        revisions = reversed(self._journal.ledger.revisions)
        last = next((r for r in revisions if r.fits(database) and _is_for(r, database)), None)
        if not last or last.outcome != "observed" or last.pushed or not last.digest:
            return None
        before = await self._journal.config(last.digest)
        if await asyncio.to_thread(same_except_targets, before, config):
            return last.head
        return None

    async def tidy(self) -> None:
        running = {
            config_key for gateway in self._members if (config_key := gateway.last_config_key)
        }
        await self._journal.update(lambda ledger: ledger.trim(running))
        await self._journal.store.sweep()


def _is_for(revision: Revision, database: str | None) -> bool:
    """A database's revisions and those of DB-less gateways are kept apart."""
    return bool(revision.databases) == bool(database)


def _observed_as(ledger: Ledger, digest: str, database: str | None) -> Revision | None:
    return next((r for r in ledger.with_digest(digest) if _is_for(r, database)), None)
