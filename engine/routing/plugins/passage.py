"""A request on its way through the plugins of its route."""

from dataclasses import dataclass, field

from engine.config.model import Entity
from engine.routing.kong import Kong
from engine.routing.plugins.consumers import Consumers
from engine.routing.request import Request


@dataclass
class Passage:
    request: Request
    consumers: Consumers
    kong: Kong
    path: str = "/"
    """What the backend is asked for."""
    query: str | None = None
    plugins: list[Entity] = field(default_factory=list)
    consumer: str | None = None
    """The consumer's key in the config."""
    authenticated: bool = False
    """False for the anonymous consumer."""
    status: int | None = None
    answered_by: Entity | None = None
    reason: str = ""
    backend: Entity | None = None
    """A plugin that calls a backend in place of the service."""
    doubts: list[str] = field(default_factory=list)
    unjudged: list[Entity] = field(default_factory=list)
    """Plugins that may answer, or let through, for reasons that are not known here."""
    rewriters: list[Entity] = field(default_factory=list)
    """Plugins that change the backend's URL in a way that is not known here."""

    def answer(self, plugin: Entity, status: object, reason: str) -> None:
        self.status = status if type(status) is int else 500
        self.answered_by, self.reason = plugin, reason

    def cannot_judge(self, plugin: Entity, why: str) -> None:
        self.unjudged.append(plugin)
        self.doubts.append(why)
