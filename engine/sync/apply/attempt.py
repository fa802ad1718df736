"""One write of one config to one gateway."""

from dataclasses import dataclass
from typing import Protocol

from engine.config.model import Config


class BeforeWrite(Protocol):
    async def __call__(self, *, restoring: bool = False) -> None:
        """Awaited before each write. Raises `Refused` if the write must not be made."""


@dataclass
class Attempt:
    """Filled in as a write goes, so that it tells how far a failed one got."""

    restores: bool = False
    """The gateway should run this config already, so a write with no effect is a failure."""
    undoing: bool = False
    """It rolls back to what the gateway ran, which needs no check."""
    begun: bool = False
    """Something was sent, so the gateway may have changed."""
    before: Config | str | None = None
    """What it ran, or its digest. None if it was empty."""
    done: int = 0
    total: int = 0
    remark: str = ""
    """What to know about a write that succeeded."""
