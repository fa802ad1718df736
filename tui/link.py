"""The console's line to the engine, which lives on a thread of its own."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from engine.errors import KongtuiError
from engine.fleet import Fleet
from engine.options import Options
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
        self._engine: Engine | None = None

    async def session(self, call: Callable[["Session"], Awaitable[T]]) -> T:
        async def there() -> T:
            # Imported on that thread, as the first frame must not wait for httpx.
            from engine.sync.session import Session

            self._session = self._session or Session(self._options)
            return await call(self._session)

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

        async def there(session: "Session") -> Fleet | None:
            from engine.sync.session import Ambiguous

            self._engine = None
            await session.connect(context)
            try:
                return session.choose()
            except Ambiguous:
                return None

        return await self.session(there)

    async def choices(self) -> tuple[tuple[Fleet, ...], list[str], bool]:
        """The fleets of this context, all contexts, and whether the chosen one gets the source."""

        async def there(session: "Session") -> tuple[tuple[Fleet, ...], list[str], bool]:
            return session.fleets(), await session.contexts(), session.unbound

        return await self.session(there)

    async def open(self, fleet: Fleet) -> None:
        async def there(session: "Session") -> None:
            self._engine = None
            self._engine = await session.open(fleet)
            self._engine.start()

        await self.session(there)

    def close(self) -> None:
        async def there() -> None:
            if self._engine:
                self._engine.steer("stop")
            if self._session:
                await self._session.close()

        # An unfinished rollout is on record, so there is no need to outwait a hung gateway.
        with suppress(TimeoutError):
            self._thread.submit(there()).result(CLOSING_SECONDS)
        self._thread.stop()
