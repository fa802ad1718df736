"""Looks at the source again and again, and takes a change only once it has settled."""

import asyncio

from engine.errors import KongtuiError
from engine.sync.source.latest import LatestSource

_LOOK = 0.25
_LOOK_REMOTE = 1.0
SETTLE = 0.75


class SourceWatcher:
    def __init__(self, source: LatestSource) -> None:
        self.source = source
        self.unreadable = ""
        """Why a source in the cluster cannot be read. That is not a change of it."""

    async def run(self, wake: asyncio.Event) -> None:
        source, loop = self.source, asyncio.get_running_loop()
        seen, since = None, loop.time()
        while True:
            try:
                stamp = await source.files.stamp()
                if stamp != seen:
                    seen, since = stamp, loop.time()
                if stamp != source.stamp and (not source.reading or loop.time() - since >= SETTLE):
                    await source.take_if_still(stamp)
                    wake.set()
                self.unreadable = ""
            except KongtuiError as error:
                self.unreadable = error.message
            await asyncio.sleep(_LOOK_REMOTE if source.files.remote else _LOOK)
