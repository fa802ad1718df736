"""Requests to one gateway's Admin API. Each has a deadline and a bounded reply."""

import asyncio
import base64
import re
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any

import httpx

from engine.config.mask import is_secret_header
from engine.fleet import Target
from engine.http import new_client
from engine.kong.clients import KEEP_ALIVE, Clients
from engine.kong.failures import GatewayError, from_transport
from engine.kong.replies import AnyFields, Reply, quoted, spellings
from engine.kong.tls import context_for
from engine.options import AdminOptions

SMALL_REPLY = 4 << 20
LARGE_REPLY = 512 << 20
WRITERS = 10
_CHUNK = 64 << 10
_SHORTEST_SECRET = 8

Params = Mapping[str, str | int]


class Admin:
    """Every method raises `GatewayError`. Paths are ours: none is ever taken from a reply."""

    def __init__(
        self, target: Target, options: AdminOptions, *, read_only: bool, timeout: float
    ) -> None:
        assert target.url
        self.timeout = timeout
        self.answered = 0
        """How many of our requests it has answered. Kong counts them as traffic."""
        self.workspace = options.workspace if target.admin else None
        self._base = target.url.rstrip("/") + (f"/{self.workspace}" if self.workspace else "")
        context = context_for(target, options)
        headers = httpx.Headers({"Accept-Encoding": "identity", "User-Agent": "kongtui"})
        if options.token:
            headers["Kong-Admin-Token"] = options.token
        headers.update(httpx.Headers(options.headers, encoding="utf-8"))
        self._secrets = spellings(_credentials(httpx.URL(target.url), options))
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
        form: type = AnyFields,
    ) -> dict[str, Any]:
        """A 200's fields, once those that `form` names have been checked."""
        reply = await self.request("GET", path, params, timeout=timeout, limit=limit)
        if reply.status != 200:
            raise reply.failure()
        return reply.json(form)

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
                self.answered += 1
                try:
                    body = b"" if response.status_code == unread else await _read(response, limit)
                finally:
                    await response.aclose()
        except TimeoutError:
            raise GatewayError("timeout", f"no answer within {timeout:g} s") from None
        except (httpx.HTTPError, OSError) as error:
            failure = from_transport(error)  # It may quote a line that is not HTTP.
            raise GatewayError(failure.cause, quoted(failure.message, self._secrets)) from error
        wait, server = response.headers.get("retry-after"), response.headers.get("server")
        return Reply(response.status_code, body, wait, server, self._secrets)


_DROPPED = (httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError)


def _credentials(url: httpx.URL, options: AdminOptions) -> Iterator[str]:
    yield options.token or ""
    for name, value in options.headers:
        # A short value, as in `X-Env: prod`, would mask ordinary words.
        if is_secret_header(name) or len(value) >= _SHORTEST_SECRET:
            yield value
            yield from (
                part for part in re.split(r"[ ;=]", value)[1:] if len(part) >= _SHORTEST_SECRET
            )
    if url.userinfo:
        yield url.password
        yield base64.b64encode(f"{url.username}:{url.password}".encode()).decode()


async def _read(response: httpx.Response, limit: int) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > limit:
            if response.status_code >= 400:
                break  # The status says enough.
            raise GatewayError("broken", f"its answer is over {limit >> 20} MB")
    return bytes(body)


async def _chunks(payload: bytes) -> AsyncIterator[bytes]:
    """Handed over whole, a payload would be copied for each gateway."""
    for start in range(0, len(payload), _CHUNK):
        yield payload[start : start + _CHUNK]
