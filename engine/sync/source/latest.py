"""The newest reading of a source."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from engine.config.finding import Finding
from engine.config.load import SourceFile
from engine.config.model import Config
from engine.errors import BadInput
from engine.sync.source import Source
from engine.sync.source.reading import Reading

Load = Callable[[Sequence[SourceFile], str | None], Awaitable[Reading]]
"""Given the files and the workspace."""

_SETTLE_BROKEN = 1.0
"""A file that is half written or briefly gone gets this much longer."""


class LatestSource:
    def __init__(self, files: Source, load: Load) -> None:
        self.files = files
        self.name = files.name
        self.stamp: object = None
        self.reading: Reading | None = None
        self.config: Config | None = None
        """Of the last reading that had one."""
        self._load = load
        self._loading = asyncio.Lock()

    async def current(self) -> Reading:
        """The source as it is now, with no wait for it to settle."""
        async with self._loading:
            stamp = await self.files.stamp()
            if self.reading is None or stamp != self.stamp:
                self._take(stamp, await self._read())
            elif (was := self.reading.commit) and was.dirty:
                # The files may have been committed since they were read.
                if (commit := await self.files.commit(self.reading.files)) != was:
                    self.reading = replace(self.reading, commit=commit)
        assert self.reading
        return self.reading

    async def take_if_still(self, stamp: object) -> None:
        """Read the source, and keep that reading if the source did not change meanwhile."""
        async with self._loading:
            reading = await self._read()
        if self.reading and not reading.whole:
            await asyncio.sleep(_SETTLE_BROKEN)
        if await self.files.stamp() == stamp != self.stamp:
            self._take(stamp, reading)

    def _take(self, stamp: object, reading: Reading) -> None:
        self.stamp, self.reading = stamp, reading
        if reading.config is not None:
            self.config = reading.config

    async def _read(self) -> Reading:
        try:
            files = await self.files.files()
        except BadInput as error:
            problem = Finding("error", "unreadable", error.message, error.hint)
            return Reading(None, (problem,), error, missing=True)
        commit = await self.files.commit(files)  # At once, as git-sync soon deletes a work tree.
        return replace(await self._load(files, self.files.workspace), commit=commit)
