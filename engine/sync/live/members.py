"""The gateways of a fleet, as they come and go."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches

from engine.errors import BadInput, Unreachable
from engine.fleet import Fleet, Target
from engine.kong.status import DataPlane
from engine.options import Options
from engine.sync.live.poller import Gateway
from engine.sync.live.schedule import poll_for_ever
from engine.tasks import Tasks

_QUIET = 2.0
_FORGET_DATA_PLANE = 600.0
"""A control plane lists a data plane for two weeks after it is gone."""


class Members:
    def __init__(self, find: Callable[[], Fleet], options: Options, tasks: Tasks) -> None:
        self._find = find
        self._options = options
        self._tasks = tasks
        self._gateways: dict[str, Gateway] = {}
        self._listed: dict[str, Gateway] = {}
        self._interval: float | None = None
        self._last_answer = (-1, 0.0)
        self.fleet = find()
        self._settled = asyncio.Event()
        self._take(self.fleet.targets, newcomers=False)

    def __iter__(self) -> Iterator[Gateway]:
        return iter([*self._gateways.values(), *self._listed.values()])

    def __contains__(self, gateway: Gateway) -> bool:
        return self._gateways.get(gateway.name) is gateway

    @property
    def managed(self) -> bool:
        return bool(self.fleet.controller and self.fleet.controller.running)

    @property
    def settled(self) -> bool:
        """Every gateway has had its first poll, or those left are silent."""
        return self._settled.is_set()

    async def first_polls(self) -> None:
        await self._settled.wait()

    def get(self, name: str) -> Gateway | None:
        return self._gateways.get(name) or self._listed.get(name)

    def named(self, name: str) -> Gateway:
        """By its name, or by the part after the namespace."""
        found = [g for g in self if name in (g.name, g.name.partition("/")[2])]
        if len(found) == 1:
            return found[0]
        names = [gateway.name for gateway in self]
        choices = get_close_matches(name, names, 5, 0.3) or names[:5]
        hint = f"Choose from: {', '.join(choices)}." if choices else "The fleet has none just now."
        raise BadInput(f"No single gateway is named {name!r}.", hint)

    def require_one(self) -> None:
        if any(gateway.answering for gateway in self):
            return
        for gateway in self:
            if failure := gateway.failure:
                message = f"No gateway could be reached. {gateway.name}: {failure.message}."
                secret = self.fleet.client_secret
                if secret and not self._options.admin.client_cert:
                    raise Unreachable(message, f"Give --kong-admin-tls-secret {secret}.")
                raise Unreachable(message, failure.hint)
        raise Unreachable(f"{self.fleet.name} has no gateway to reach.", "Run `kongtui doctor`.")

    async def poll_all(self) -> None:
        await asyncio.gather(*(gateway.poll() for gateway in self._gateways.values()))
        self.update()

    async def poll_stale(self) -> None:
        """Before a plan. Gateways that are down are not waited for."""
        old = time.time() - 1
        stale = [g for g in self._gateways.values() if g.reachable and (g.seen or 0) < old]
        if polls := [asyncio.create_task(gateway.poll()) for gateway in stale]:
            await asyncio.wait(polls, timeout=_QUIET)
            for poll in polls:
                poll.cancel()

    def watch(self, interval: float) -> None:
        self._interval = interval
        for gateway in self._gateways.values():
            self._tasks.keep(gateway, poll_for_ever, gateway, interval)

    def update_fleet(self) -> None:
        fleet, self.fleet = self.fleet, self._find()
        if fleet.targets is not self.fleet.targets:
            self._take(self.fleet.targets, newcomers=True)

    def update(self) -> None:
        self.update_fleet()
        self._list_data_planes()
        if not self.settled:
            gateways, now = self._gateways.values(), asyncio.get_running_loop().time()
            waiting = [gateway for gateway in gateways if not gateway.polled]
            if len(waiting) != self._last_answer[0] or any(gateway.seen for gateway in waiting):
                self._last_answer = (len(waiting), now)
            some = len(waiting) < len(gateways)
            if not waiting or (some and now - self._last_answer[1] >= _QUIET):
                self._settled.set()

    def moved(self) -> bool:
        return self._find() is not self.fleet

    def _take(self, targets: Sequence[Target], *, newcomers: bool) -> None:
        former, self._gateways = self._gateways, {}
        for target in targets:
            gateway = former.get(target.name)
            if gateway and _address(gateway.target) == _address(target):
                gateway.target = target
                del former[target.name]
            else:
                gateway = Gateway(target, self._options, self._tasks.wake, newcomer=newcomers)
            self._gateways[target.name] = gateway
        for gone in former.values():
            self._tasks.cancel(gone)
            self._tasks.start(("close", gone), _close, gone)
        if self._interval:
            self.watch(self._interval)

    def _list_data_planes(self) -> None:
        lists = [g.data_planes for g in self._gateways.values() if g.data_planes]
        if not lists and not self._listed:
            return
        planes: dict[str, DataPlane] = {}
        for plane in sorted((p for listed in lists for p in listed), key=lambda p: p.last_seen):
            if time.time() - plane.last_seen < _FORGET_DATA_PLANE:
                planes[plane.id] = plane
        pods = {g.name.partition("/")[2]: g for g in self._gateways.values() if not g.writable}
        hosts = Counter(plane.hostname for plane in planes.values())
        former, self._listed = self._listed, {}
        for plane in planes.values():
            gateway = pods.get(plane.hostname)
            if not gateway:
                name = plane.hostname
                if hosts[name] > 1:
                    name += f"#{plane.id[:8]}"
                target = Target(name, None, admin=False, role="data_plane", dbmode="off")
                gateway = self._listed[name] = former.get(name) or Gateway(
                    target, self._options, self._tasks.wake, newcomer=False
                )
                gateway.seen = plane.last_seen
            gateway.listing = plane

    async def close(self) -> None:
        await asyncio.gather(*(gateway.close() for gateway in self))


def _address(target: Target) -> tuple[Target, str | None]:
    """A pod that is made again under its old name is another gateway."""
    return replace(target, pod=None), target.pod.uid if target.pod else None


async def _close(gateway: Gateway) -> None:
    async with gateway.writing:
        await gateway.close()
