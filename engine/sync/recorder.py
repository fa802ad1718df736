"""The flight recorder: a config seen on a gateway becomes a revision, read as gently as may be."""

import asyncio
import time
from collections.abc import Sequence

from msgspec.structs import replace

from engine.compat.render import read_back
from engine.config.diff import same
from engine.config.model import DEFAULT_OWNER, Config
from engine.errors import KongtuiError
from engine.history.ledger import Ledger, Revision
from engine.kong.database.read import as_config, read_owned
from engine.kong.failures import GatewayError
from engine.kong.whole import read_whole
from engine.sync import decide
from engine.sync.gateway import Gateway, Owned
from engine.sync.journal import Journal
from engine.sync.judge import Judge
from engine.sync.roster import Roster
from engine.sync.tasks import Memo

_CONTROLLER_OWNER = ("managed-by-ingress-controller",)
_CANDIDATES = 4


class Recorder:
    def __init__(self, roster: Roster, journal: Journal, judge: Judge) -> None:
        self._roster = roster
        self._journal = journal
        self._judge = judge
        self._reads: Memo[None] = Memo(64)
        self._filing = asyncio.Lock()
        self.source: Config | None = None

    def content(self, gateway: Gateway) -> str | None:
        """The digest of what it runs, if history knows."""
        standing, mark = gateway.standing, gateway.mark
        if standing.has_goal and standing.goal and standing.mark == mark:
            return standing.goal.digest
        return self._journal.ledger.hashes.get(mark or "")

    def unread(self, gateway: Gateway) -> bool:
        ledger = self._journal.ledger
        if gateway.database in ledger.half_written or not gateway.reachable:
            return False
        owned = gateway.owned
        if owned and (ledger.intent or owned.basis != decide.database_basis(ledger)):
            return False  # It may have been read in the middle of a sync.
        return bool(gateway.mark) and not gateway.empty and not self.content(gateway)

    async def read_database(self, gateway: Gateway, like: Config | None = None) -> None:
        """Refresh what stands in for a database gateway's hash. `like` decides what is ours."""
        if like is None and (goals := decide.goals(self._journal.ledger, gateway.database)):
            like = await self._journal.config_of(goals[0])
        like = self.source if like is None else like
        usual = _CONTROLLER_OWNER if self._roster.fleet.controller else DEFAULT_OWNER
        owner = usual if like is None else like.owner
        started = asyncio.get_running_loop().time()
        basis = decide.database_basis(self._journal.ledger)
        tables = await read_owned(gateway.admin, owner, like.tables if like else ())
        if gateway.owned and (gateway.owned.tables, gateway.owned.config.owner) == (tables, owner):
            config = gateway.owned.config
        else:
            plugins = {str(row.get("name")) for row in tables.get("plugins", ())}
            profile = await self._judge.profile_for(gateway, _used(tables), plugins)
            shapes = self._judge.shapes
            config = await asyncio.to_thread(as_config, tables, profile, shapes, owner, time.time())
            await asyncio.to_thread(lambda: config.digest)
        if not gateway.owned or gateway.owned.read_at <= started:
            gateway.owned = Owned(tables, config, started, basis)

    async def record(self, gateway: Gateway) -> None:
        """Make sure that history has what the gateway runs. No hash is read twice."""
        if self.unread(gateway):
            mark = gateway.mark
            await self._reads.get(mark, lambda: self._record(gateway))
            self._reads.forget(mark)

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
        mark, node = gateway.mark, gateway.node
        if not mark or not node:
            return
        if mark in (await self._journal.refresh()).hashes:
            return  # Another kongtui has just sent it.
        if gateway.owned:
            config = gateway.owned.config
        else:
            tables = await read_whole(gateway.admin, node)
            await gateway.poll()
            if gateway.mark != mark:
                raise GatewayError("busy", "it changed while it was being read")
            plugins = {str(row.get("name")) for row in tables.get("plugins", ())}
            profile = await self._judge.profile_for(gateway, _used(tables), plugins)
            shapes = self._judge.shapes
            config = await asyncio.to_thread(read_back, tables, profile, shapes, now=time.time())
        async with self._filing:
            if mark in (await self._journal.refresh()).hashes or not self.unread(gateway):
                return
            digest = await self._equal_revision(gateway, config)
            digest = digest or (await self.file(gateway, config)).digest
            assert digest
            await self._journal.update(lambda ledger: ledger.remember(mark, digest))

    async def _equal_revision(self, gateway: Gateway, config: Config) -> str | None:
        """Pods with equal content often differ in hash, and in the ids that Kong made up."""
        ledger = self._journal.ledger
        fitting = [r for r in reversed(ledger.revisions) if gateway.database or not r.databases]
        digest = await asyncio.to_thread(lambda: config.digest)
        if any(r.digest == digest for r in fitting):
            return digest
        running = {self.content(other) for other in self._roster}
        sized = [r for r in fitting if r.digest and r.entities == len(config)]
        sized.sort(key=lambda r: r.digest not in running and r.number != ledger.last_valid)
        for candidate in list(dict.fromkeys(r.digest for r in sized))[:_CANDIDATES]:
            if candidate and await self._judge.alike(gateway, candidate, config):
                return candidate
        return None

    async def file(self, gateway: Gateway, config: Config) -> Revision:
        """Store a config as an observed revision of this gateway."""
        journal, database = self._journal, gateway.database
        ledger = await journal.refresh()
        known = _observed_as(ledger, config.digest, database)
        if known and known.fits(database):
            return known
        if wanted := decide.goals(ledger, database):
            await journal.config_of(wanted[0])  # Brings its secrets to mind.
        config = Config(config, owner=config.owner, from_env=journal.from_env)
        config = await self._judge.with_marks(config)
        await asyncio.to_thread(lambda: config.digest)
        draft = journal.draft(config, f"seen on {gateway.name}")
        series = await self._series(database, config)
        draft = replace(draft, databases=(database,) if database else (), series=series)
        await journal.save(config)
        digest = config.digest

        def add(ledger: Ledger) -> Revision:
            known = _observed_as(ledger, digest, database)
            if known and database and not known.fits(database):
                ledger.amend(known.number, databases=(*known.databases, database))
            return known or ledger.add(draft)

        revision = await journal.update(add)
        if revision.entities and not known and not revision.series:
            text = f"{gateway.name} runs a config that history lacked; saved as r{revision.number}"
            await journal.log("observe", "observed", text, [gateway.name], revision.number)
        await self.tidy()
        return revision

    async def _series(self, database: str | None, config: Config) -> int | None:
        revisions = reversed(self._journal.ledger.revisions)
        last = next((r for r in revisions if r.fits(database) and _is_for(r, database)), None)
        if not last or last.outcome != "observed" or last.pushed or not last.digest:
            return None
        before = await self._journal.config(last.digest)
        if await asyncio.to_thread(lambda: same(*map(_without_targets, (before, config)))):
            return last.series or last.number
        return None

    async def tidy(self) -> None:
        running = {mark for gateway in self._roster if (mark := gateway.last_mark)}
        await self._journal.update(lambda ledger: ledger.trim(running))
        await self._journal.store.sweep()

    async def note_majority(self) -> None:
        """What most gateways run is somewhere to revert to, and last valid if nothing else is."""
        ledger, now = self._journal.ledger, time.time()
        voters = [
            gateway
            for gateway in self._roster
            if gateway.reachable
            and gateway.writable
            and not (gateway.has_database or gateway.empty)
            and not ledger.gateway_pause(gateway.name, now)
        ]
        digest = decide.majority([self.content(gateway) for gateway in voters])
        booted = all(g.on_boot_file for g in voters if self.content(g) == digest)
        managed = self._roster.managed

        def note(ledger: Ledger) -> None:
            _note_majority(ledger, digest, managed=managed, booted=booted)

        # A reading from before the last push would make the old config look new.
        fresh = all((gateway.seen or 0) >= self._journal.moved_at for gateway in voters)
        if digest and fresh and not ledger.intent:
            trial = replace(ledger, revisions=list(ledger.revisions))
            note(trial)
            if trial != ledger:
                await self._journal.update(note)
                await self.tidy()


def _note_majority(ledger: Ledger, digest: str | None, *, managed: bool, booted: bool) -> None:
    # With nothing of ours to go by, the fleet's own changes are the timeline.
    leads = managed or ledger.wanted is None
    revision = decide.revision_of(ledger, digest)
    if not revision or revision.databases or ledger.intent:
        return
    last_valid = ledger.get(ledger.last_valid)
    if not leads and (decide.barred(ledger, digest) or revision.outcome != "observed"):
        return
    if leads:
        latest = max(ledger.revisions, key=lambda r: r.landed)
        if (revision.landed and latest.digest != digest) or decide.is_bad(revision):
            again = replace(revision, outcome="observed", time=time.time(), origin="seen again")
            revision = ledger.add(replace(again, landed=0, pushed=False, series=None, problem=""))
    elif last_valid and (booted or revision.pushed):
        return
    if not revision.landed:
        ledger.land(revision.number)
    if managed and revision.outcome == "observed":  # The controller has the last word.
        ledger.wanted, ledger.pins = None, {}
    if not last_valid or ledger.wanted is None:
        ledger.last_valid = revision.number


def _is_for(revision: Revision, database: str | None) -> bool:
    """A database's revisions and those of DB-less gateways are kept apart."""
    return bool(revision.databases) == bool(database)


def _observed_as(ledger: Ledger, digest: str, database: str | None) -> Revision | None:
    return next((r for r in ledger.with_digest(digest) if _is_for(r, database)), None)


def _without_targets(config: Config) -> Config:
    return config.with_entities(entity for entity in config if entity.type != "targets")


def _used(tables: dict[str, list[dict[str, object]]]) -> list[str]:
    return [entity_type for entity_type, rows in tables.items() if rows]
