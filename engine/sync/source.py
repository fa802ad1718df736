"""Where new config comes from: files, folders, standard input, ConfigMaps and Secrets."""

import asyncio
import os
import re
import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from engine.config.finding import Finding, errors, worst_first
from engine.config.load import MAX_BYTES, SourceFile, Unreadable, build, parse
from engine.config.model import Config
from engine.config.shapes import Shapes
from engine.errors import BadInput

ReadData = Callable[[Literal["configmap", "secret"], str, str], Awaitable[dict[str, bytes]]]
ShapesFor = Callable[[frozenset[str]], Awaitable[Shapes]]
"""Given the plugins that a source uses."""

_SUFFIXES = (".yaml", ".yml", ".json")
_OBJECT = re.compile(r"(configmap|secret):(.*)")
_OBJECT_NAME = re.compile(r"([a-z0-9-]+)/([a-z0-9][a-z0-9.-]*)")


@dataclass(frozen=True, eq=False)
class Reading:
    config: Config | None
    """None if it cannot be read. With error findings, it is only fit to be checked."""
    findings: tuple[Finding, ...] = ()
    error: BadInput | None = None
    missing: bool = False

    @property
    def whole(self) -> Config | None:
        return None if errors(self.findings) else self.config

    def findings_with(self, more: Iterable[Finding]) -> tuple[Finding, ...]:
        """Its own and a check's. A field that the loader faulted needs no second error."""
        faulted = {(f.entity, f.field) for f in errors(self.findings) if f.field}
        return worst_first(
            [*self.findings, *(f for f in more if (f.entity, f.field) not in faulted)]
        )


class Source:
    def __init__(
        self, specs: Sequence[str], read_data: ReadData, workspace: str | None = None
    ) -> None:
        self.workspace = workspace
        self._specs = specs
        self._read_data = read_data
        self._piped: dict[str, Future[bytes]] = {}
        self.name = ", ".join("stdin" if spec == "-" else spec for spec in specs)
        self.remote = any(_OBJECT.fullmatch(spec) for spec in specs)

    async def stamp(self) -> object:
        """Cheap, and different whenever the content may be."""
        stamps: list[object] = []
        for spec in self._specs:
            try:
                if _OBJECT.fullmatch(spec):
                    stamps.append(await self._from_cluster(spec))
                elif not _is_pipe(spec):
                    stamps.append(await asyncio.to_thread(_stamps, spec))
            except BadInput as error:
                stamps.append(error.message)
        return stamps

    async def files(self) -> list[SourceFile]:
        """Raises `BadInput` if a part is missing."""
        found: dict[str, SourceFile] = {}
        for spec in self._specs:
            if _OBJECT.fullmatch(spec):
                found |= {file.name: file for file in await self._from_cluster(spec)}
                continue
            # One byte past the limit is enough for the loader to refuse it.
            room = MAX_BYTES + 1 - sum(len(file.data) for file in found.values())
            try:
                if _is_pipe(spec):
                    found[spec] = await self._from_pipe(spec, room)
                else:
                    found |= await asyncio.to_thread(_from_disk, spec, room)
            except OSError as error:
                raise _cannot_read(error, spec) from None
        return list(found.values())

    async def _from_pipe(self, spec: str, room: int) -> SourceFile:
        """One read serves every caller, since two would each get a part of the bytes."""
        if spec not in self._piped:
            self._piped[spec] = _start_reading(spec, room)
        data = await asyncio.wrap_future(self._piped[spec])
        return SourceFile("stdin" if spec == "-" else spec, data)

    async def _from_cluster(self, spec: str) -> list[SourceFile]:
        kind, _, rest = spec.partition(":")
        if not (name := _OBJECT_NAME.fullmatch(rest)):
            raise BadInput(f"{spec} names no object.", f"Write it as {kind}:NAMESPACE/NAME.")
        data = await self._read_data(
            "secret" if kind == "secret" else "configmap", name[1], name[2]
        )
        keys = [key for key in data if len(data) == 1 or key.lower().endswith(_SUFFIXES)]
        if data and not keys:
            hint = "Give the keys that hold config a .yaml, .yml or .json ending."
            raise BadInput(f"It is not clear which keys of {spec} are config.", hint)
        return [SourceFile(f"{spec}/{key}", data[key]) for key in sorted(keys)]


async def load(
    files: Sequence[SourceFile], shapes_for: ShapesFor, workspace: str | None = None
) -> Reading:
    try:
        draft = await asyncio.to_thread(parse, files, os.environ)
        loaded = await asyncio.to_thread(build, draft, await shapes_for(draft.plugins), workspace)
    except Unreadable as error:
        return Reading(None, tuple(error.findings), error)
    await asyncio.to_thread(lambda: loaded.config.digest)
    return Reading(loaded.config, tuple(loaded.findings))


def _is_pipe(spec: str) -> bool:
    # Unlike `is_fifo`, `exists` raises nothing for a path that may not be looked at.
    return spec == "-" or (os.path.exists(spec) and Path(spec).is_fifo())


def _start_reading(pipe: str, room: int) -> Future[bytes]:
    """On a daemon thread, so that a writer that never closes it does not hold up the exit."""
    data: Future[bytes] = Future()
    data.set_running_or_notify_cancel()  # Now no caller can cancel it for the rest.

    def read() -> None:
        try:
            with open(os.dup(0) if pipe == "-" else pipe, "rb") as file:
                data.set_result(file.read(max(room, 0)))
        except OSError as error:
            data.set_exception(error)

    threading.Thread(target=read, daemon=True).start()
    return data


def _from_disk(spec: str, room: int) -> dict[str, SourceFile]:
    """By real path, so that a file named twice is read once."""
    files = {}
    for path in _paths(spec):
        with path.open("rb") as file:
            data = file.read(max(room, 0))
        room -= len(data)
        files[os.path.realpath(path)] = SourceFile(str(path), data)
    return files


def _paths(spec: str) -> Iterator[Path]:
    """Hidden names are left out: `.git`, editors' scratch files, a mounted ConfigMap's `..data`."""
    if not Path(spec).is_dir():
        yield Path(spec)
        return
    seen = set()

    def fail(error: OSError) -> None:
        raise error

    for folder, folders, names in os.walk(spec, onerror=fail, followlinks=True):
        seen.add(os.path.realpath(folder))
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(".") and os.path.realpath(Path(folder, name)) not in seen
        )
        for name in sorted(names):
            if not name.startswith(".") and name.lower().endswith(_SUFFIXES):
                yield Path(folder, name)


def _stamps(spec: str) -> list[object]:
    try:
        stats = [(path, path.stat()) for path in _paths(spec)]
    except OSError as error:
        raise _cannot_read(error, spec) from None
    return [(path, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for path, s in stats]


def _cannot_read(error: OSError, spec: str) -> BadInput:
    message = f"Cannot read {error.filename or spec}: {error.strerror}."
    return BadInput(message, "Check the path given to -f.")
