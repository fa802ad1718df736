"""Every fleet at once. It only reads, and each place has a task of its own, so none waits."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial

from engine.errors import KongtuiError, Unreachable
from engine.fleet import Fleet
from engine.options import KnownFleet, Options
from engine.sync import binding
from engine.sync.engine import Engine
from engine.sync.fleet_row import FleetRow
from engine.sync.session import Session

_RETRY = 10.0
_THREADS = 256
"""A name lookup that hangs holds a thread. With the usual few, the other fleets would wait."""


class Overview:
    """The fleets of the settings file, of `--kong-admin-url`, and of the contexts in `--context`.

    That option may list several, and patterns. With no fleet named anywhere, it is the current one.
    It needs an event loop of its own.
    """

    def __init__(self, options: Options) -> None:
        self._options = options
        self._waiting: dict[str, FleetRow] = {k.name: FleetRow(k) for k in options.known}
        self._engines: dict[str, tuple[KnownFleet, Engine]] = {}
        self._sessions: list[Session] = []

    def rows(self) -> list[FleetRow]:
        """Worst first."""
        opened = (FleetRow(place, engine.snapshot()) for place, engine in self._engines.values())
        return sorted([*self._waiting.values(), *opened], key=lambda row: row.rank)

    async def read(self) -> list[FleetRow]:
        """One reading of each fleet."""
        return await self._visit_all(live=False)

    async def watch(self) -> None:
        """Keeps `rows` current until it is cancelled."""
        await self._visit_all(live=True)

    async def _visit_all(self, *, live: bool) -> list[FleetRow]:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
        try:
            async with asyncio.TaskGroup() as group:
                for known in self._options.known:
                    group.create_task(self._visit(known, live=live, is_context=False))
                for place in await self._other_places():
                    self._waiting[place.name] = FleetRow(place)
                    group.create_task(self._visit(place, live=live, is_context=True))
            return self.rows()
        finally:
            await asyncio.gather(*(session.close() for session in self._sessions))

    async def _other_places(self) -> list[KnownFleet]:
        options = self._options
        if options.name:
            return []  # These options are that entry's, and its credentials are for no other fleet.
        if options.urls:
            return [KnownFleet("--kong-admin-url", lambda: options)]
        wanted = [part.strip() for part in (options.cluster.context or "").split(",")]
        if not any(wanted):
            return [] if options.known else [KnownFleet("current context", lambda: options)]
        contexts: list[str] = []
        with suppress(KongtuiError):  # Each context's own row then tells of it.
            contexts = await Session(options).contexts()
        matches = (
            [c for c in contexts if fnmatchcase(c, part)] or [part] for part in wanted if part
        )
        return [
            KnownFleet(f"context {name}", partial(_narrowed, options, name, None))
            for name in dict.fromkeys(name for names in matches for name in names)
        ]

    async def _visit(self, place: KnownFleet, *, live: bool, is_context: bool) -> None:
        session = None
        while True:
            try:
                session = session or await self._connect(place)
                found = list(self._fleets(place, session, is_context=is_context))
                self._waiting.pop(place.name, None)
                new = [pair for pair in found if pair[0].name not in self._engines]
                await asyncio.gather(*(self._open(session, *pair, live=live) for pair in new))
            except KongtuiError as error:
                if place.name not in self._engines:
                    self._waiting[place.name] = FleetRow(place, error=error)
            if not live:
                return
            await asyncio.sleep(_RETRY)

    async def _connect(self, place: KnownFleet) -> Session:
        session = Session(binding.to_read(place.options()))
        try:
            await session.connect()
        except BaseException:
            await session.close()
            raise
        self._sessions.append(session)
        return session

    def _fleets(
        self, place: KnownFleet, session: Session, *, is_context: bool
    ) -> Iterator[tuple[KnownFleet, Fleet]]:
        fleets, options = session.fleets(), self._options
        if not is_context or not fleets:
            yield place, session.choose()
            return
        for fleet in fleets:
            if not binding.entries_of(options, fleet, fleets):
                name = "/".join(filter(None, (fleet.context, fleet.name)))
                pick = partial(_narrowed, options, fleet.context, fleet.name)
                yield KnownFleet(name, pick if fleet.context else place.options), fleet

    async def _open(self, session: Session, place: KnownFleet, fleet: Fleet, *, live: bool) -> None:
        self._waiting.setdefault(place.name, FleetRow(place))
        try:
            engine = await session.open_beside(fleet)
            if live:
                engine.start()
            else:
                with suppress(Unreachable):  # Its gateways say why.
                    await engine.poll()
                    await engine.survey()
                    await asyncio.gather(engine.check(validate=False), engine.read_controller())
                    await engine.outlook.refresh()
        except KongtuiError as error:
            self._waiting[place.name] = FleetRow(place, error=error)
        else:
            self._engines[place.name] = place, engine
            del self._waiting[place.name]


def _narrowed(options: Options, context: str | None, fleet: str | None) -> Options:
    cluster = replace(options.cluster, context=context)
    return replace(binding.unbound(options), cluster=cluster, fleet=fleet)
