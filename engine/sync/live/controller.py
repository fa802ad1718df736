"""The health of the fleet's Ingress Controller, kept current and masked."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from engine.errors import StoreError
from engine.fleet import Controller, ControllerHealth, Fleet
from engine.history.journal import Journal
from engine.sync.decide.controller import fed_by_controller
from engine.sync.live.members import Members
from engine.sync.live.secrets import Secrets
from engine.tasks import Tasks

if TYPE_CHECKING:
    from engine.cluster.controller.monitor import Monitor

_BY_URL = ControllerHealth(
    "unknown",
    problem="it cannot be seen by URL",
    hint="Leave out --kong-admin-url, so that kongtui finds the fleet through a kubeconfig.",
)
_EXTERNAL = Controller("external", "The Ingress Controller", running=True)
_LONGEST_REST = 2.0
_MASKING_CONFIGS = 3


def known_by_tags(
    find: Callable[[], Fleet], journal: Journal, *, has_source: bool
) -> Callable[[], Fleet]:
    """For a fleet that is reached by URL, where only its entities show a controller."""
    plain = managed = None

    def found() -> Fleet:
        nonlocal plain, managed
        if (fleet := find()) is not plain or not managed:
            plain, managed = fleet, replace(fleet, controller=_EXTERNAL)
        return managed if fed_by_controller(journal.ledger, has_source=has_source) else fleet

    return found


class LiveController:
    def __init__(
        self, monitor: "Monitor | None", members: Members, journal: Journal, secrets: Secrets
    ) -> None:
        self._monitor = monitor
        self._members = members
        self._journal = journal
        self._secrets = secrets
        self._health: ControllerHealth | None = None
        self._masked: tuple[object, dict[str, str]] = (None, {})

    @property
    def health(self) -> ControllerHealth | None:
        """None with no controller, and before the first reading."""
        controller, health = self._members.fleet.controller, self._health
        if not controller or not self._monitor:
            return _BY_URL if controller else None
        # It may have been stopped or started since the last reading.
        return health if health and (health.state != "stopped") == controller.running else None

    async def read(self) -> None:
        """Once, for a command that then ends."""
        if self._monitor:
            await self._take(await self._monitor.settled())

    def watch(self, tasks: Tasks, interval: float) -> None:
        if self._monitor:
            tasks.keep("controller", self._watch, self._monitor, interval)

    async def _watch(self, monitor: "Monitor", interval: float) -> None:
        while True:
            await self._take(await monitor.read())
            await asyncio.sleep(min(interval, _LONGEST_REST))

    async def close(self) -> None:
        if self._monitor:
            await self._monitor.close()

    async def _take(self, health: ControllerHealth | None) -> None:
        if health and (health.events or health.problem):
            shown = await self._mask({health.problem, *(e.message for e in health.events)})
            events = tuple(replace(e, message=shown[e.message]) for e in health.events)
            health = replace(health, problem=shown[health.problem], events=events)
        self._health = health

    async def _mask(self, texts: set[str]) -> dict[str, str]:
        """Kong's errors may quote a config's values, so they are masked by what the fleet runs."""
        ledger = self._journal.ledger
        running = {digest for gateway in self._members if (digest := gateway.content(ledger))}
        digests = sorted(running)[:_MASKING_CONFIGS]
        if self._masked[0] != (digests, texts):
            try:
                configs = [await self._journal.config(digest) for digest in digests]
            except StoreError:
                return dict.fromkeys(texts, "its message cannot be masked without the history")
            masker = self._secrets.masker(*configs)
            shown = await asyncio.to_thread(lambda: {text: masker.text(text) for text in texts})
            self._masked = (digests, texts), shown
        return self._masked[1]
