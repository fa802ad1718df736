"""Background work that has an owner, and slow results that are worked out once."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar

T = TypeVar("T")
_REST = 2.0
log = logging.getLogger("kongtui")


class Tasks:
    """At most one task for each key. `wake` is set when one ends, or anything else changes."""

    def __init__(self) -> None:
        self.wake = asyncio.Event()
        self.failure: str | None = None
        self._running: dict[Hashable, asyncio.Task[None]] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._running

    def start(
        self, key: Hashable, work: Callable[..., Coroutine[Any, Any, Any]], *args: Any
    ) -> None:
        if key not in self._running:
            self._running[key] = asyncio.create_task(self._own(key, work, args))

    def keep(
        self, key: Hashable, work: Callable[..., Coroutine[Any, Any, Any]], *args: Any
    ) -> None:
        """Start work that never ends, and start it again if a bug ends it."""

        async def for_ever() -> None:
            while True:
                await self._attempt(work, args)

        self.start(key, for_ever)

    def cancel(self, key: Hashable) -> None:
        if task := self._running.pop(key, None):
            task.cancel()

    async def close(self) -> None:
        while tasks := list(self._running.values()):
            self._running.clear()
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def _own(
        self, key: Hashable, work: Callable[..., Coroutine[Any, Any, Any]], args: tuple[Any, ...]
    ) -> None:
        try:
            await self._attempt(work, args)
        finally:
            if self._running.get(key) is asyncio.current_task():
                del self._running[key]
            self.wake.set()

    async def _attempt(
        self, work: Callable[..., Coroutine[Any, Any, Any]], args: tuple[Any, ...]
    ) -> None:
        try:
            await work(*args)
        except Exception as error:
            # A bug must show, but neither end the other tasks nor be retried in a tight loop.
            self.failure = f"{type(error).__name__} in {work.__qualname__}"
            log.exception("Internal error: %s", self.failure)
            await asyncio.sleep(_REST)


class Memo(Generic[T]):
    """The newest results by key. Callers that ask at once share the work; failures are not kept."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._results: OrderedDict[Hashable, asyncio.Future[T]] = OrderedDict()

    async def get(self, key: Hashable, make: Callable[[], Coroutine[Any, Any, T]]) -> T:
        result = self._results.get(key)
        if result is None or (result.done() and (result.cancelled() or result.exception())):
            result = asyncio.create_task(make())
            # Its callers may all be gone by the time that it fails.
            result.add_done_callback(lambda done: done.cancelled() or done.exception())
        self._keep(key, result)
        return await asyncio.shield(result)

    def put(self, key: Hashable, value: T) -> None:
        result: asyncio.Future[T] = asyncio.Future()
        result.set_result(value)
        self._keep(key, result)

    def forget(self, key: Hashable) -> None:
        self._results.pop(key, None)

    def _keep(self, key: Hashable, result: asyncio.Future[T]) -> None:
        self._results[key] = result
        self._results.move_to_end(key)
        if len(self._results) > self._size:
            self._results.popitem(last=False)
