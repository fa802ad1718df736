"""What gateways do with a request, as the commands and the console show it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from engine.config.model import Entity
from engine.history.ledger import Revision
from engine.routing.answer import Answer
from engine.routing.journey import Stop
from engine.routing.request import Hide, Request


@dataclass(frozen=True)
class Place:
    """Where an entity is defined."""

    file: str | None = None
    line: int | None = None
    object: str | None = None
    """The Kubernetes object that the controller made it from."""
    owner: str | None = None
    """Whose it is, in a database that others also write to."""

    def __str__(self) -> str:
        written = f"{self.file}:{self.line}" if self.file else None
        return self.object or written or self.owner or ""


@dataclass(frozen=True)
class Sent:
    """What a gateway answered when the request was really sent."""

    gateway: str
    status: int | None
    """None if there was no answer."""
    agrees: bool
    text: str


@dataclass(frozen=True)
class SharedAnswer:
    """An answer, and the gateways that give it."""

    gateways: tuple[str, ...]
    answer: Answer
    stops: Sequence[tuple[Stop, Place]]
    sent: Sent | None = None

    @property
    def places(self) -> list[tuple[Entity, Stop, Place]]:
        met = (pair for pair in self.stops if pair[0].label != "near miss")
        return [(stop.entity, stop, place) for stop, place in met if stop.entity]


@dataclass(frozen=True)
class Turn:
    """A revision in which the answer changed."""

    revision: Revision
    before: Answer | None
    """None for the oldest revision that was looked at."""
    after: Answer
    undo: int | None = None
    """The revision to revert to, for the answer before it."""


@dataclass(frozen=True)
class Explanation:
    """Show its text only through `hide`."""

    request: Request
    subject: str
    """Whose config it is about, such as `what runs now` or `r12`."""
    answers: tuple[SharedAnswer, ...]
    """The most common first."""
    unknown: tuple[str, ...] = ()
    """Gateways whose config could not be read."""
    history: tuple[Turn, ...] | None = None
    """The newest first. None if it was not asked for."""
    hide: Hide = field(default=str, compare=False, repr=False)

    @property
    def ok(self) -> bool:
        return len(self.answers) == 1 and all(a.sent.agrees for a in self.answers if a.sent)

    @property
    def culprit(self) -> Turn | None:
        """The revision that brought today's answer, if it can be undone."""
        fates = {shared.answer.fate for shared in self.answers}
        turn = next((turn for turn in self.history or () if turn.after.fate in fates), None)
        return turn if turn and turn.undo and turn.revision.outcome != "reverted" else None
