"""Keeps the fleet's lists of targets and certificates current, with few requests."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from operator import attrgetter

from engine.config.spelling import full_target
from engine.errors import KongtuiError
from engine.history.journal import Journal
from engine.kong.failures import GatewayError
from engine.kong.targets import TargetHealth, read_targets
from engine.sync.decide.outlook import (
    Inventory,
    Upstream,
    certificate_views,
    inventory_of,
    state_of,
    target_views,
)
from engine.sync.live.members import Members
from engine.sync.live.poller import Gateway
from engine.sync.live.secrets import Secrets
from engine.sync.views import CertificateView, TargetState, TargetView

IDLE_POLLS = 5
"""While nobody looks, an upstream's health is read once in this many polls."""
IDLE_READS, WATCHED_READS = 15, 150
"""The most reads in one poll interval, for the whole fleet."""
_AT_ONCE = 8
_STALE_ROUNDS = 3


@dataclass(frozen=True)
class _Reading:
    time: float
    upstream: Upstream
    """What the gateway's config said then."""
    states: Mapping[str, TargetState]


def _answers(gateway: Gateway) -> bool:
    """A gateway with no database also gives its targets' health on its Status API."""
    return gateway.status is not None and not gateway.failure


class Outlook:
    def __init__(
        self, members: Members, journal: Journal, secrets: Secrets, interval: float
    ) -> None:
        self._members = members
        self._journal = journal
        self._secrets = secrets
        self._interval = interval
        self._of_config: dict[str, Inventory] = {}
        self._inventories: dict[str, Inventory] = {}
        self._readings: dict[tuple[str, str], _Reading] = {}
        self._shown: object = None
        self._watched_until = 0.0
        self._hurry = asyncio.Event()
        self.targets: tuple[TargetView, ...] = ()
        self.certificates: tuple[CertificateView, ...] = ()

    def watch(self) -> None:
        """Someone looks at the targets. Call it again and again while they do."""
        now = asyncio.get_running_loop().time()
        if now > self._watched_until:
            self._hurry.set()
        self._watched_until = now + 2 * self._interval + 1

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        opened = loop.time()
        while True:
            self._hurry.clear()
            started = loop.time()
            if started < self._watched_until:
                await self.refresh(WATCHED_READS, self._interval / 2)
            else:
                await self.refresh(IDLE_READS, IDLE_POLLS * self._interval)
            # The first screen must not say that all is well for a whole interval too long.
            early = not self._inventories and loop.time() - opened < 10 * self._interval
            with suppress(TimeoutError):
                await asyncio.wait_for(self._hurry.wait(), self._interval / (10 if early else 1))

    async def refresh(self, most: int | None = WATCHED_READS, max_age: float = 0) -> None:
        """Reads the health of at most `most` upstreams, the oldest reading first."""
        await self._take_inventories()
        loop = asyncio.get_running_loop()
        wanted = list(self._upstreams())
        keys = {(gateway.name, name) for gateway, name, _ in wanted}
        self._readings = {key: found for key, found in self._readings.items() if key in keys}

        def read_at(item: tuple[Gateway, str, Upstream]) -> float:
            last = self._readings.get((item[0].name, item[1]))
            return last.time if last and last.upstream == item[2] else float("-inf")

        due = sorted(
            (item for item in wanted if read_at(item) <= loop.time() - max_age), key=read_at
        )
        queue, slow = iter(due[:most]), set[Gateway]()
        await asyncio.gather(*(self._read_from(queue, slow) for _ in range(_AT_ONCE)))
        # A large fleet takes longer to go round, and its readings last as much longer.
        life = _STALE_ROUNDS * self._interval * max(IDLE_POLLS, len(wanted) / IDLE_READS)
        await self._publish(loop.time() - life if max_age else float("-inf"))

    def _upstreams(self) -> Iterator[tuple[Gateway, str, Upstream]]:
        for gateway in self._members:
            inventory = self._inventories.get(gateway.name)
            if inventory and _answers(gateway) and gateway.serves_traffic:
                for name, upstream in inventory.upstreams.items():
                    if upstream.can_fail and any(upstream.weights.values()):
                        yield gateway, name, upstream

    async def _read_from(
        self, queue: Iterator[tuple[Gateway, str, Upstream]], slow: set[Gateway]
    ) -> None:
        """A gateway that does not say leaves its targets unknown. A slow one is asked once."""
        for gateway, name, upstream in queue:
            rows: tuple[TargetHealth, ...] = ()
            try:
                if _answers(gateway) and gateway not in slow:
                    rows = await read_targets(gateway.admin, name)
            except GatewayError as error:
                slow.update([gateway] if error.passing else [])
            states = {
                full_target(row.target): state_of(row.target, row.health, row.unhealthy_addresses)
                for row in rows
            }
            now = asyncio.get_running_loop().time()
            self._readings[gateway.name, name] = _Reading(now, upstream, states)

    async def _take_inventories(self) -> None:
        """A gateway whose config is not known just now keeps the inventory that it had."""
        found: dict[str, Inventory] = {}
        of_config: dict[str, Inventory] = {}
        for gateway in list(self._members):
            held = (gateway.owned.whole or gateway.owned.config) if gateway.owned else None
            digest = gateway.content(self._journal.ledger)
            if held is not None:
                digest = await asyncio.to_thread(attrgetter("digest"), held)
            with suppress(KongtuiError):
                if digest and digest not in self._of_config:
                    config = held if held is not None else await self._journal.config(digest)
                    masker = self._secrets.masker(show=False)
                    self._of_config[digest] = await asyncio.to_thread(inventory_of, config, masker)
            if digest and digest in self._of_config:
                found[gateway.name] = of_config[digest] = self._of_config[digest]
            elif not gateway.empty and gateway.name in self._inventories:
                found[gateway.name] = self._inventories[gateway.name]
        planes = (g.name for g in self._members if not g.serves_traffic and g.name in found)
        if plane := next(planes, None):
            data_planes = (g.name for g in self._members if g.role == "data_plane" and not g.empty)
            found = dict.fromkeys(data_planes, found[plane]) | found
        self._inventories, self._of_config = found, of_config

    async def _publish(self, oldest: float) -> None:
        inventories = self._inventories
        states = {
            key: found.states for key, found in self._readings.items() if found.time >= oldest
        }
        if self._shown == (inventories, states):
            return
        serving = {
            name: inventory
            for name, inventory in inventories.items()
            if (gateway := self._members.get(name)) and gateway.serves_traffic
        }
        masker = self._secrets.masker(show=False)
        self.targets = await asyncio.to_thread(target_views, serving, states, masker)
        self.certificates, self._shown = certificate_views(inventories), (inventories, states)
