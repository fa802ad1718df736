"""An event loop beside the screen's, so that neither waits for the other."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from contextvars import Context
from typing import Any, TypeVar

T = TypeVar("T")


class LoopThread:
    def __init__(self, name: str) -> None:
        self._loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._stopping.wait())

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        # With the caller's context, any task that the work leaves would keep a screen alive.
        return Context().run(asyncio.run_coroutine_threadsafe, work, self._loop)

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Run it there and wait here. Cancelling the wait cancels the work."""
        return await asyncio.wrap_future(self.submit(work))

    def stop(self) -> None:
        """Cancel whatever still runs. A loop that is stuck is left behind."""
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join(1)
