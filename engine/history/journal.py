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

from msgspec.structs import replace

from engine.config.model import Config
from engine.config.variables import merge_variables
from engine.errors import BadInput, Refused, StoreError
from engine.history.ledger import KEPT_EVENTS, Event, Intent, Ledger, Revision
from engine.history.lock import WriteLock
from engine.history.store import NoLockFile, Store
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
        self._unreadable: StoreError | None = None
        self._unwritable: StoreError | None = None
        self._unsaved: list[Event] = []
        self._saving = asyncio.Lock()
        self.from_env: dict[str, str] = {}
        """Of every config met: a gateway's copy of such a value is no less secret."""
        self.moved_at = 0.0
        """When a push or revert was last seen to land."""
        self._dead: Intent | None = None
        self.wake = wake
        self._configs: Memo[Config] = Memo(6)
        self._reading = asyncio.Lock()
        self._read_at = float("-inf")

    @property
    def problem(self) -> StoreError | None:
        """Why history cannot be used now. `look` clears it once the store works again."""
        return self._unreadable or self._unwritable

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
        """Catch up with what other processes have done, and store what could not be stored."""
        try:
            intent = (await self.refresh()).intent
            await self._save_events()
            async with self._saving:
                stored = await self.store.events(RECENT_EVENTS)
                self.events = (*reversed(self._unsaved), *stored)[:RECENT_EVENTS]
            if intent and not (self.lock.in_use or self.abandoned):
                with suppress(Refused, NoLockFile):
                    async with self.lock.hold(wait=0):
                        self._dead = (await self.refresh()).intent
                        self.wake.set()
        except StoreError as error:
            self._note_outage(error)
            self._unreadable = error
            raise
        self._unreadable = None

    async def update(self, change: Callable[[Ledger], T]) -> T:
        """For pauses and observations, which need no lock."""
        try:
            result = await self.store.update(change)
        except StoreError as error:
            self._note_outage(error)
            self._unwritable = error
            raise
        self._unwritable = None
        with suppress(StoreError):  # It is stored. Every write reads the ledger again first.
            await self.refresh()
        return result

    async def update_locked(self, change: Callable[[Ledger], T]) -> T:
        """For a rollout. Raises `Refused` if the lock was lost, however long the store took."""

        def guarded(ledger: Ledger) -> T:
            if refusal := self.lock.lost():
                raise refusal
            return change(ledger)

        return await self.update(guarded)

    async def remember(self, config_key: str, digest: str) -> None:
        """Note what a hash stands for. That can be found again, so a full disk stops nothing."""
        if self.ledger.hashes.get(config_key) != digest:
            with suppress(StoreError):
                await self.update(lambda ledger: ledger.remember(config_key, digest))

    def note_secrets(self, config: Config) -> None:
        self.from_env = merge_variables([self.from_env, config.from_env])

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
        event = self._event(action, outcome, text)
        self._note(replace(event, gateways=tuple(gateways), revision=revision, why=why))
        await self._save_events()

    def _event(self, action: str, outcome: str, text: str) -> Event:
        return Event(time=time.time(), who=self.who, action=action, outcome=outcome, text=text)

    def _note_outage(self, error: StoreError) -> None:
        """Storing this event later also shows that the store works again."""
        if not self.problem:
            self._note(self._event("history", "failed", error.message))

    def _note(self, event: Event) -> None:
        self.events = (event, *self.events[: RECENT_EVENTS - 1])
        self._unsaved = [*self._unsaved, event][-KEPT_EVENTS:]
        level = logging.WARNING if event.outcome in TROUBLE else logging.INFO
        log.log(level, "%s", event.text, extra={"event": event})

    async def _save_events(self) -> None:
        async with self._saving:
            if events := self._unsaved:
                try:
                    await self.store.add_events(events)
                except StoreError as error:
                    self._unwritable = error
                else:
                    saved = set(map(id, events))
                    self._unsaved = [event for event in self._unsaved if id(event) not in saved]
                    self._unwritable = None
