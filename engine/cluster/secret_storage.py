"""Named documents of any size, kept in Secrets and replaced atomically.

A document's first part is in the Secret of its name. Further parts are written before it, under
names used once, so that one conditional write switches readers to a whole new version.
"""

import asyncio
import secrets
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass

from engine.cluster.api import Api, ApiError
from engine.cluster.objects import Meta, Object, Secret
from engine.cluster.resources import OURS, Resource
from engine.errors import StoreError, Unreachable

PART = 900 * 1024
"""A Secret holds 1 MiB."""
_PARTS = "kongtui/parts"
_WRITTEN = "kongtui/written"


@dataclass(frozen=True)
class Stamp:
    """Names one version of a document."""

    version: str
    parts: tuple[str, ...]
    written: float
    uid: str
    """Differs for a Secret that was deleted and made again."""


class SecretStorage:
    def __init__(self, api: Api, namespace: str, label: str) -> None:
        self._api = api
        self._namespace = namespace
        self._labels = OURS | {"kongtui/state": label}

    async def stamp(self, name: str) -> Stamp | None:
        found = await self._api.get(self._secret(name), Object, bare=True)
        return self._stamp(found.metadata) if found else None

    async def get(self, name: str) -> tuple[Stamp, bytes] | None:
        while head := await self._api.get(self._secret(name), Secret):
            stamp = self._stamp(head.metadata)
            rest = [await self._api.get(self._secret(part), Secret) for part in stamp.parts]
            packed = b"".join(part.data.get("data", b"") for part in (head, *rest) if part)
            try:
                return stamp, await asyncio.to_thread(zlib.decompress, packed)
            except zlib.error:
                # Parts go missing in the ordinary way when a writer replaces the document.
                if await self.stamp(name) == stamp:
                    raise self._damaged(name) from None
        return None

    async def put(self, name: str, data: bytes, old: Stamp | None) -> bool:
        """Replace the version `old`, or create. False if another writer came first."""
        packed = await asyncio.to_thread(zlib.compress, data)
        first, *rest = (packed[start : start + PART] for start in range(0, len(packed), PART))
        parts = {f"{name}-{secrets.token_hex(6)}": part for part in rest}
        notes = {_PARTS: " ".join(parts), _WRITTEN: repr(time.time())}
        try:
            for part, content in parts.items():
                await self._write(part, content, {}, None)
            await self._write(name, first, notes, old)
        except ApiError as error:
            if error.status < 500:  # After anything but a refusal, the parts may be in use.
                await self._discard(tuple(parts))
            if error.status == 409 or (old and error.status == 404):
                return False
            raise
        await self._discard(old.parts if old else ())
        return True

    async def delete(self, name: str, stamp: Stamp) -> bool:
        """False if the document has changed since `stamp`."""
        condition = {"preconditions": {"resourceVersion": stamp.version}}
        try:
            await self._api.send("delete", self._secret(name), body=condition)
        except ApiError as error:
            if error.status in (404, 409):
                return False
            raise
        await self._discard(stamp.parts)
        return True

    async def _write(
        self, name: str, data: bytes, notes: dict[str, str], old: Stamp | None
    ) -> None:
        metadata = {
            "name": name,
            "labels": self._labels,
            "annotations": notes,
            "resourceVersion": old.version if old else "",
        }
        body = {"metadata": metadata, "type": "kongtui/state", "data": {"data": data}}
        verb, resource = ("update", self._secret(name)) if old else ("create", self._secret(None))
        await self._api.send(verb, resource, body=body, bare=True)

    async def _discard(self, parts: tuple[str, ...]) -> None:
        for part in parts:
            with suppress(Unreachable):  # A stray part wastes room and harms nothing.
                await self._api.send("delete", self._secret(part))

    def _secret(self, name: str | None) -> Resource:
        return Resource("secrets", self._namespace, name)

    def _stamp(self, meta: Meta) -> Stamp:
        parts = tuple(meta.annotations.get(_PARTS, "").split())
        # Parts get deleted, so an annotation that names some other Secret must not be trusted.
        if all(part.startswith(f"{meta.name}-") for part in parts):
            with suppress(KeyError, ValueError):
                written = float(meta.annotations[_WRITTEN])
                return Stamp(meta.resource_version, parts, written, meta.uid)
        raise self._damaged(meta.name)

    def _damaged(self, name: str) -> StoreError:
        message = f"The history in Secret {self._namespace}/{name} is damaged."
        return StoreError(
            message, "Save a copy of that Secret, then delete it to start a new history."
        )
