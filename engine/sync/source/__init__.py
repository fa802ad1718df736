"""Where new config comes from: files, folders, standard input, ConfigMaps and Secrets."""

import asyncio
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import Future

from engine.config.finding import Finding
from engine.config.load import MAX_BYTES, SourceFile
from engine.errors import BadInput
from engine.history.commit import Commit
from engine.sync.source import files, git, objects
from engine.sync.source.objects import ReadData
from engine.sync.source.stand_ins import StandIns


class Source:
    def __init__(
        self,
        specs: Sequence[str],
        read_data: ReadData,
        workspace: str | None = None,
        *,
        stand_ins: bool = False,
    ) -> None:
        self._stand_ins = StandIns(os.environ) if stand_ins else None
        self.workspace = workspace
        self._specs = specs
        self._read_data = read_data
        self._piped: dict[str, Future[bytes]] = {}
        self.name = ", ".join("stdin" if spec == "-" else spec for spec in specs)
        self.remote = any(objects.is_object(spec) for spec in specs)

    async def stamp(self) -> object:
        """Cheap, and different whenever the content may be."""
        stamps: list[object] = []
        for spec in self._specs:
            try:
                if objects.is_object(spec):
                    stamps.append(await objects.read(spec, self._read_data))
                elif not files.is_pipe(spec):
                    stamps.append(await asyncio.to_thread(files.stamps, spec))
            except BadInput as error:
                stamps.append(error.message)
        return stamps

    async def files(self) -> list[SourceFile]:
        """Raises `BadInput` if a part is missing."""
        found: dict[str, SourceFile] = {}
        for spec in self._specs:
            if objects.is_object(spec):
                found |= {file.name: file for file in await objects.read(spec, self._read_data)}
                continue
            # One byte past the limit is enough for the loader to refuse it.
            room = MAX_BYTES + 1 - sum(len(file.data) for file in found.values())
            try:
                if files.is_pipe(spec):
                    found[spec] = await self._from_pipe(spec, room)
                else:
                    found |= await asyncio.to_thread(files.from_disk, spec, room)
            except OSError as error:
                raise files.cannot_read(error, spec) from None
        if self._stand_ins:
            return [await asyncio.to_thread(self._stand_ins.filled, f) for f in found.values()]
        return list(found.values())

    def excusing(self, findings: Iterable[Finding]) -> tuple[Finding, ...]:
        """Without those that only its stand-ins for variables have caused."""
        return tuple(self._stand_ins.excusing(findings) if self._stand_ins else findings)

    async def commit(self, read: Sequence[SourceFile]) -> Commit | None:
        """That of the files which were just read."""
        paths = [s for s in self._specs if not (objects.is_object(s) or files.is_pipe(s))]
        return await asyncio.to_thread(git.commit_of, paths, read) if paths else None

    async def _from_pipe(self, spec: str, room: int) -> SourceFile:
        """One read serves every caller, since two would each get a part of the bytes."""
        if spec not in self._piped:
            self._piped[spec] = files.start_reading(spec, room)
        data = await asyncio.wrap_future(self._piped[spec])
        return SourceFile("stdin" if spec == "-" else spec, data)
