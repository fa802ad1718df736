"""A fleet's history as the engine uses it: the ledger in hand, configs, events and the lock."""

import asyncio
import getpass
import logging
import os
import socket
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

from engine.config.model import Config
from engine.errors import BadInput, Refused, StoreError
from engine.history.ledger import Event, Intent, Ledger, Revision
from engine.history.lock import WriteLock
from engine.history.store import Store
from engine.tasks import Memo, log

T = TypeVar("T")
RECENT_EVENTS = 200
TROUBLE = ("failed", "rejected", "blocked", "stopped", "held")


def whoami() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # A container may run under an id with no name.
        user = "unknown"
    return f"{user}@{socket.gethostname()}"


class Journal:
    def __init__(self, store: Store, wake: asyncio.Event) -> None:
        self.store = store
        self.who = whoami()
        self.lock = WriteLock(store, f"{self.who} (pid {os.getpid()})")
        self.ledger = Ledger()
        self.events: tuple[Event, ...] = ()
        self.problem: StoreError | None = None
        self.from_env: frozenset[str] = frozenset()
        """Of every config met: a gateway's copy of such a value is no less secret."""
        self.moved_at = 0.0
        """When a push or revert was last seen to land."""
        self._dead: Intent | None = None
        self.wake = wake
        self._configs: Memo[Config] = Memo(6)
        self._reading = asyncio.Lock()
        self._read_at = float("-inf")

    @property
    def abandoned(self) -> bool:
        """The ledger's rollout has no process behind it."""
        return self._dead is not None and self._dead == self.ledger.intent

    async def refresh(self, max_age: float = 0) -> Ledger:
        loop = asyncio.get_running_loop()
        asked = loop.time()
        async with self._reading:
            if self._read_at <= asked - max_age:
                self._read_at, started = float("-inf"), loop.time()
                ledger = await self.store.read()
                self._read_at = started
                if ledger is not self.ledger:
                    if ledger.generation != self.ledger.generation:
                        self.moved_at = time.time()
                    self.ledger = ledger
                    self.wake.set()
        return self.ledger

    async def look(self) -> None:
        """Catch up with what other processes have done."""
        intent = (await self.refresh()).intent
        self.events = tuple(await self.store.events(RECENT_EVENTS))
        if intent and not (self.lock.in_use or self.abandoned):
            with suppress(Refused):
                async with self.lock.hold(wait=0):
                    self._dead = (await self.refresh()).intent
                    self.wake.set()

    async def update(self, change: Callable[[Ledger], T]) -> T:
        try:
            result = await self.store.update(change)
        except StoreError as error:
            self.problem = error
            raise
        self.problem = None
        await self.refresh()
        return result

    async def remember(self, config_key: str, digest: str) -> None:
        """Note what a hash stands for. That can be found again, so a full disk stops nothing."""
        if self.ledger.hashes.get(config_key) != digest:
            with suppress(StoreError):
                await self.update(lambda ledger: ledger.remember(config_key, digest))

    def note_secrets(self, config: Config) -> None:
        self.from_env |= config.from_env

    async def config(self, digest: str) -> Config:
        async def load() -> Config:
            config = await asyncio.to_thread(Config.from_bytes, await self.store.get_body(digest))
            self.note_secrets(config)
            return config

        return await self._configs.get(digest, load)

    async def config_of(self, revision: Revision) -> Config:
        if not revision.digest:
            message = f"r{revision.number} could not be read as a config: {revision.problem}"
            raise BadInput(message, "Pick another revision from `kongtui history`.")
        return await self.config(revision.digest)

    async def save(self, config: Config) -> None:
        data = await asyncio.to_thread(config.to_bytes)
        await self.store.put_body(config.digest, data)
        self._configs.put(config.digest, config)

    def draft(self, config: Config | None, origin: str) -> Revision:
        """A revision that has no number yet."""
        return Revision(
            number=0,
            digest=config.digest if config is not None else None,
            outcome="observed",
            origin=origin,
            time=time.time(),
            author=self.who,
            entities=len(config or ()),
        )

    async def log(
        self,
        action: str,
        outcome: str,
        text: str,
        gateways: Iterable[str] = (),
        revision: int | None = None,
        why: str = "",
    ) -> None:
        event = Event(
            time=time.time(),
            who=self.who,
            action=action,
            outcome=outcome,
            text=text,
            gateways=tuple(gateways),
            revision=revision,
            why=why,
        )
        self.events = (event, *self.events[: RECENT_EVENTS - 1])
        level = logging.WARNING if outcome in TROUBLE else logging.INFO
        log.log(level, "%s", text, extra={"event": event})
        try:
            await self.store.add_events([event])
        except StoreError as error:
            self.problem = error
