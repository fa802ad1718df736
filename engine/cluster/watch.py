"""A live copy of the objects of one kind, cut down to what matters about each."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager
from typing import Generic, TypeVar

import httpx
import msgspec

from engine.backoff import Backoff
from engine.cluster.api import Api, ApiError, Query
from engine.cluster.objects import Object, Status
from engine.cluster.resources import Resource
from engine.errors import KongtuiError

S = TypeVar("S", bound=Object)
T = TypeVar("T")
Key = tuple[str, str]
"""Namespace and name."""

_GONE = 410
_AFTER_LIST = Backoff(first=0.25, longest=2.0)
_AFTER_WATCH = Backoff(first=0.25, longest=30.0)
"""Where listing works and watching does not, each try costs the server a listing."""


class _Change(msgspec.Struct):
    type: str
    object: msgspec.Raw


class Watch(Generic[S, T]):
    """`extract` gives what to keep of an object, or None to ignore it."""

    def __init__(
        self,
        api: Api,
        resource: Resource,
        shape: type[S],
        extract: Callable[[S], T | None],
        query: Query | None = None,
        *,
        bare: bool = False,
    ) -> None:
        self.resource = resource
        self.items: dict[Key, T] = {}
        self.changes = 0
        """Goes up whenever `items` or `problem` changes."""
        self.problem: str | None = None
        self._api = api
        self._shape = shape
        self._extract = extract
        self._query = query or {}
        self._bare = bare
        self._version = ""

    async def list(self) -> None:
        items = {}
        async for page in self._api.pages(self.resource, self._shape, self._query, bare=self._bare):
            for found in page.items or ():
                if (item := self._extract(found)) is not None:
                    items[found.metadata.namespace, found.metadata.name] = item
        self._version = page.metadata.resource_version
        if items != self.items:
            self.items = items
            self.changes += 1

    def open(self) -> AbstractAsyncContextManager[httpx.Response]:
        """The server is asked to end each watch soon, so that a frozen one stands out."""
        seconds = max(1, math.ceil(self._api.timeout))
        query = {
            **self._query,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": seconds,
        }
        return self._api.stream(
            "watch", self.resource, query=query, bare=self._bare, patience=seconds
        )

    async def follow(self) -> None:
        """Keep `items` current after `list`, until cancelled."""
        failures = 0
        while True:
            began = time.monotonic()
            try:
                if not self._version:
                    await self.list()
                await self._watch()
                failures, delay = 0, 0.0
            except Exception as error:  # Whatever it is, an old view must not look current.
                if not isinstance(error, KongtuiError):
                    self._report(f"The watch of {self.resource.kind} failed: {error!r}")
                elif not (isinstance(error, ApiError) and error.status == _GONE):
                    self._report(f"{error.message} {error.hint}")
                failures += 1
                asked = error.retry_after if isinstance(error, ApiError) else None
                backoff = _AFTER_WATCH if self._version or asked else _AFTER_LIST
                delay = backoff.delay(failures, asked)
                self._version = ""
            await asyncio.sleep(delay or max(0.0, began + 0.5 - time.monotonic()))

    async def _watch(self) -> None:
        async with self.open() as response:
            self._report(None)
            async for line in _lines(response):
                change = self._api.decode(line, _Change)
                if change.type == "ERROR":
                    code = self._api.decode(change.object, Status).code
                    raise self._api.refusal(code, bytes(change.object), "watch", self.resource)
                self._apply(change)

    def _apply(self, change: _Change) -> None:
        if change.type == "BOOKMARK":  # Its spec has nulls where a real object never does.
            self._version = self._api.decode(change.object, Object).metadata.resource_version
            return
        found = self._api.decode(change.object, self._shape)
        self._version = found.metadata.resource_version
        key = found.metadata.namespace, found.metadata.name
        item = None if change.type == "DELETED" else self._extract(found)
        if item == self.items.get(key):
            return
        self.changes += 1
        if item is None:
            del self.items[key]
        else:
            self.items[key] = item

    def _report(self, problem: str | None) -> None:
        if problem != self.problem:
            self.problem = problem
            self.changes += 1


async def _lines(response: httpx.Response) -> AsyncIterator[bytes]:
    """Not `aiter_lines`, which also splits at characters that JSON strings may hold."""
    rest = b""
    async for chunk in response.aiter_bytes():
        *lines, rest = (rest + chunk).split(b"\n")
        for line in filter(None, lines):
            yield line
