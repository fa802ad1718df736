"""The console's connection to the engine, which runs on its own thread."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from engine.errors import KongtuiError, NoKubeconfig
from engine.fleet import Fleet
from engine.options import KnownFleet, Options
from engine.sync.views import Snapshot
from tui.loop_thread import LoopThread

if TYPE_CHECKING:
    from engine.sync.engine import Engine
    from engine.sync.session import Session

T = TypeVar("T")
CLOSING_SECONDS = 5


class Link:
    """Every method is called on the screen's loop, and does its work on the engine's."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._thread = LoopThread("engine")
        self._session: Session | None = None
        self._other: Session | None = None
        """In use instead, for a fleet that has options of its own."""
        self._home: tuple[str, str | None] | None = None
        self._engine: Engine | None = None

    async def session(self, call: Callable[["Session"], Awaitable[T]]) -> T:
        async def there() -> T:
            # Imported on that thread, as the first frame must not wait for httpx.
            from engine.sync.session import Session

            self._session = self._session or Session(self._options)
            return await call(self._other or self._session)

        return await self._thread.run(there())

    async def ask(self, call: Callable[["Engine"], Awaitable[T]]) -> T:
        async def there() -> T:
            if self._engine is None:
                raise KongtuiError("No fleet is open.", "Choose one with f.")
            return await call(self._engine)

        return await self._thread.run(there())

    async def call(self, call: Callable[["Engine"], T]) -> T:
        async def there(engine: "Engine") -> T:
            return call(engine)

        return await self.ask(there)

    async def snapshot(self) -> Snapshot:
        def look(engine: "Engine") -> Snapshot:
            engine.traffic.glance()
            return engine.snapshot()

        return await self.call(look)

    async def find(self, context: str | None) -> Fleet | None:
        """The one fleet of a context, or None if the operator has to choose."""
        await self._use(None)
        return await self.session(partial(_one_fleet, context))

    async def find_known(self, known: KnownFleet) -> Fleet | None:
        """It is only watched, unless it is the fleet that this console was started for."""
        options = replace(known.options(), known=self._options.known, sync=False, self_heal=False)
        await self._use(options)
        fleet = await self.session(partial(_one_fleet, None))
        if not fleet or (fleet.id, options.admin.workspace) != self._home:
            return fleet
        await self.find(fleet.context)
        fleets = (await self.choices())[0]
        return next((found for found in fleets if found.id == fleet.id), None)

    async def _use(self, options: Options | None) -> None:
        """Leave the open fleet for a session with other options, or with None, for the first."""

        async def there(session: "Session") -> None:
            self._engine = None
            await session.close()
            self._other = type(session)(options) if options else None

        await self.session(there)

    async def choices(self) -> tuple[tuple[Fleet, ...], list[str], bool]:
        """The fleets of this context, all contexts, and whether the chosen one gets the source."""

        async def there(session: "Session") -> tuple[tuple[Fleet, ...], list[str], bool]:
            contexts: list[str] = []
            with suppress(NoKubeconfig):
                contexts = await (self._session or session).contexts()
            return session.fleets(), contexts, session.unbound and not self._other

        return await self.session(there)

    async def open(self, fleet: Fleet) -> None:
        async def there(session: "Session") -> None:
            self._engine = None
            if session.unbound and not self._other:
                self._home = fleet.id, self._options.admin.workspace
            self._engine = await session.open(fleet)
            self._engine.start()

        await self.session(there)

    def close(self) -> None:
        async def there() -> None:
            if self._engine:
                self._engine.steer("stop")
            for part in (self._session, self._other):
                if part:
                    await part.close()

        # An unfinished rollout is on record, so there is no need to wait for a hung gateway.
        with suppress(TimeoutError):
            self._thread.submit(there()).result(CLOSING_SECONDS)
        self._thread.stop()


async def _one_fleet(context: str | None, session: "Session") -> Fleet | None:
    from engine.sync.session import Ambiguous

    await session.connect(context)
    try:
        return session.choose()
    except Ambiguous:
        return None
