"""Requests to one gateway's Admin API. Each has a deadline and a bounded reply."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import Any

import httpx
import msgspec

from engine.fleet import Target
from engine.http import new_client
from engine.kong.clients import KEEP_ALIVE, Clients
from engine.kong.failures import GatewayError, from_status, from_transport
from engine.kong.tls import context_for
from engine.options import AdminOptions

SMALL_REPLY = 4 << 20
LARGE_REPLY = 512 << 20
WRITERS = 10
_CHUNK = 64 << 10

Params = Mapping[str, str | int]


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    body: bytes
    retry_after: str | None
    server: str | None

    def json(self) -> dict[str, Any]:
        try:
            return msgspec.json.decode(self.body, type=dict[str, Any])
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise not_kong() from None

    def failure(self) -> GatewayError:
        return from_status(self.status, self.body, self.retry_after)


def not_kong() -> GatewayError:
    return GatewayError("not-kong", "its answer is not what Kong's Admin API sends")


class Admin:
    """Every method raises `GatewayError`. Paths are ours: none is ever taken from a reply."""

    def __init__(
        self, target: Target, options: AdminOptions, *, read_only: bool, timeout: float
    ) -> None:
        assert target.url
        self.timeout = timeout
        self.workspace = options.workspace if target.admin else None
        self._base = target.url.rstrip("/") + (f"/{self.workspace}" if self.workspace else "")
        context = context_for(target, options)
        headers = httpx.Headers({"Accept-Encoding": "identity", "User-Agent": "kongtui"})
        if options.token:
            headers["Kong-Admin-Token"] = options.token
        headers.update(httpx.Headers(options.headers, encoding="utf-8"))
        name = options.server_name or target.server_name
        self._extensions = {"sni_hostname": name} if name else {}
        self._clients = Clients(
            lambda: new_client(
                read_only=read_only,
                verify=context,
                transport=target.dial(context) if target.dial else None,
                headers=headers,
                timeout=None,
                limits=httpx.Limits(keepalive_expiry=KEEP_ALIVE),
            )
        )

    async def close(self) -> None:
        await self._clients.close()

    async def get(
        self,
        path: str,
        params: Params | None = None,
        *,
        timeout: float | None = None,
        limit: int = SMALL_REPLY,
    ) -> dict[str, Any]:
        reply = await self.request("GET", path, params, timeout=timeout, limit=limit)
        if reply.status != 200:
            raise reply.failure()
        return reply.json()

    async def request(
        self,
        method: str,
        path: str,
        params: Params | None = None,
        *,
        json: Any = None,
        timeout: float | None = None,
        limit: int = SMALL_REPLY,
    ) -> Reply:
        """Any status is a reply."""
        request = self._clients.build_request(
            method, self._base + path, params=params, json=json, extensions=self._extensions
        )
        try:
            return await self._send(request, timeout or self.timeout, limit)
        except GatewayError as error:
            # A kept connection may have been closed at the far end, unseen through a tunnel.
            if method != "GET" or not isinstance(error.__cause__, _DROPPED):
                raise
        return await self._send(request, timeout or self.timeout, limit)

    async def post_config(self, payload: bytes, *, timeout: float) -> Reply:
        """Sent as text/yaml, since only then is the gateway's hash the MD5 of the payload."""
        request = self._clients.build_request(
            "POST",
            self._base + "/config",
            params={"check_hash": 1},  # Not flatten_errors, which loses some errors.
            content=_chunks(payload),
            headers={"Content-Type": "text/yaml", "Content-Length": str(len(payload))},
            extensions=self._extensions,
        )
        # The 201 echoes every entity, secrets included, so it is not read.
        return await self._send(request, timeout, 16 * SMALL_REPLY, unread=201)

    async def _send(
        self, request: httpx.Request, timeout: float, limit: int, unread: int | None = None
    ) -> Reply:
        if self._clients.closed:
            raise GatewayError("refused", "it has left the fleet")
        try:
            async with self._clients.one() as client, asyncio.timeout(timeout):
                response = await client.send(request, stream=True)
                try:
                    body = b"" if response.status_code == unread else await _read(response, limit)
                finally:
                    await response.aclose()
        except TimeoutError:
            raise GatewayError("timeout", f"no answer within {timeout:g} s") from None
        except (httpx.HTTPError, OSError) as error:
            raise from_transport(error) from error
        headers = response.headers
        return Reply(response.status_code, body, headers.get("retry-after"), headers.get("server"))


_DROPPED = (httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError)


async def _read(response: httpx.Response, limit: int) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > limit:
            raise GatewayError("broken", f"its answer is over {limit >> 20} MB")
    return bytes(body)


async def _chunks(payload: bytes) -> AsyncIterator[bytes]:
    """Handed over whole, a payload would be copied for each gateway."""
    for start in range(0, len(payload), _CHUNK):
        yield payload[start : start + _CHUNK]
