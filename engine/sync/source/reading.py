"""A source's files as a config, with what is wrong in them."""

import asyncio
import hashlib
import os
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from engine.config.finding import Finding, errors, worst_first
from engine.config.load import SourceFile, Unreadable, build, parse
from engine.config.model import Config
from engine.config.shapes import Shapes
from engine.errors import BadInput
from engine.history.commit import Commit

ShapesFor = Callable[[frozenset[str]], Awaitable[Shapes]]
"""Given the plugins that a source uses."""


@dataclass(frozen=True, eq=False)
class Reading:
    config: Config | None
    """None if it cannot be read. With error findings, it is only fit to be checked."""
    findings: tuple[Finding, ...] = ()
    error: BadInput | None = None
    missing: bool = False
    files: Sequence[SourceFile] = field(default=(), repr=False)
    commit: Commit | None = None

    @property
    def whole(self) -> Config | None:
        return None if errors(self.findings) else self.config

    @cached_property
    def version(self) -> str:
        """The config's digest. If it has errors, a digest of the files."""
        if self.whole is not None:
            return self.whole.digest
        return hashlib.sha256(b"\0".join(file.data for file in self.files)).hexdigest()

    def findings_with(self, more: Iterable[Finding]) -> tuple[Finding, ...]:
        """Its own and a check's. A field that the loader faulted needs no second error."""
        faulted = {(f.entity, f.field) for f in errors(self.findings) if f.field}
        return worst_first(
            [*self.findings, *(f for f in more if (f.entity, f.field) not in faulted)]
        )


async def load(
    files: Sequence[SourceFile], shapes_for: ShapesFor, workspace: str | None = None
) -> Reading:
    try:
        draft = await asyncio.to_thread(parse, files, os.environ)
        loaded = await asyncio.to_thread(build, draft, await shapes_for(draft.plugins), workspace)
    except Unreadable as error:
        return Reading(None, tuple(error.findings), error, files=files)
    await asyncio.to_thread(lambda: loaded.config.digest)
    return Reading(loaded.config, tuple(loaded.findings), files=files)
