"""Stops a self-heal that does not converge, such as a fight with another tool."""

import asyncio
from dataclasses import dataclass, replace

from engine.config.diff import diff
from engine.history.journal import Journal
from engine.sync.live.observer import DATABASE_POLLS
from engine.sync.live.poller import Gateway
from engine.sync.live.profiles import Profiles
from engine.sync.live.secrets import Secrets
from engine.sync.plan import Desired
from engine.sync.views import Delivery
from engine.sync.words import fields_in

_ROUNDS = 3
_CALM = 120.0
"""Seconds without the drift, after which it counts as new."""


@dataclass(frozen=True)
class _Drift:
    revision: int
    fields: str
    seen: float
    heals: int = 0
    stopped: bool = False


class Healing:
    def __init__(
        self, journal: Journal, profiles: Profiles, secrets: Secrets, interval: float
    ) -> None:
        self._journal = journal
        self._profiles = profiles
        self._secrets = secrets
        self._calm = _CALM + 2 * DATABASE_POLLS * interval
        self._drifts: dict[str, _Drift] = {}

    async def goes_on(self, gateway: Gateway, desired: Desired) -> bool:
        """Ask before each heal. If it is false, the gateway's `trouble` says why."""
        number, fields = desired.revision.number, await self._fields(gateway, desired)
        now = asyncio.get_running_loop().time()
        self._drifts = {name: d for name, d in self._drifts.items() if now - d.seen < self._calm}
        last = self._drifts.get(gateway.name)
        if not last or (last.revision, last.fields) != (number, fields):
            last = _Drift(number, fields, now)
        stopped = last.heals >= _ROUNDS
        self._drifts[gateway.name] = replace(last, seen=now, stopped=stopped)
        if stopped:
            gateway.trouble = (
                f"self-heal has stopped: after {_ROUNDS} tries, {fields} still differs"
            )
        if stopped and not last.stopped:
            text = f"{gateway.name}: {gateway.trouble}"
            await self._journal.log("refill", "held", text, [gateway.name], number)
        return not stopped

    def note(self, delivery: Delivery) -> None:
        """Only a try that Kong took counts. One that met an outage does not."""
        took = delivery.state == "applied" or 0 < delivery.total == delivery.done
        if took and (drift := self._drifts.get(delivery.name)):
            self._drifts[delivery.name] = replace(drift, heals=drift.heals + 1)

    async def _fields(self, gateway: Gateway, desired: Desired) -> str:
        if not (digest := gateway.content(self._journal.ledger)):
            return "its config"
        configs = await self._journal.config(digest), desired.config
        running, wanted = [await self._profiles.settled(gateway, config) for config in configs]
        masker = self._secrets.masker(*configs, show=False)
        ids = not gateway.has_database
        return await asyncio.to_thread(lambda: fields_in(diff(running, wanted, masker, ids=ids)))
