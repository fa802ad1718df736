"""Requests to one gateway's Admin API. Each has a deadline and a bounded reply."""

import asyncio
import base64
import re
import time
from collections.abc import Iterator, Mapping
from json import JSONEncoder
from typing import Any
from urllib.parse import urlencode

import httpx

from engine.config.mask import is_secret_header
from engine.fleet import Target
from engine.http import KEEP_ALIVE, Incoming, new_client, require_allowed
from engine.kong.clients import Clients
from engine.kong.connections import Connections
from engine.kong.failures import GatewayError, from_transport
from engine.kong.replies import AnyFields, Reply, quoted, spellings
from engine.kong.tls import context_for
from engine.options import AdminOptions

SMALL_REPLY = 4 << 20
LARGE_REPLY = 512 << 20
WRITERS = 10
_SHORTEST_SECRET = 8

_DROPPED = (httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError)
_to_json = JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode

Params = Mapping[str, str | int]


class Admin:
    """Every method raises `GatewayError`. Paths are ours: none is ever taken from a reply."""

    def __init__(
        self, target: Target, options: AdminOptions, *, read_only: bool, timeout: float
    ) -> None:
        assert target.url
        self.timeout = timeout
        self.busy = 0.0
        """Seconds that Kong has spent on our requests."""
        self.answered = 0
        """How many of our requests it has answered. Kong counts them as traffic."""
        self.stalled: GatewayError | None = None
        """Why its last read of many pages ran out of time, if it did."""
        self.workspace = options.workspace if target.admin else None
        self._read_only = read_only
        self._closed = False
        url = httpx.URL(target.url.rstrip("/") + (f"/{self.workspace}" if self.workspace else ""))
        self._prefix = url.raw_path.decode().rstrip("/")
        self._secrets = spellings(_credentials(url, options))
        context, headers = context_for(target, options), _headers(url, options)
        name = options.server_name or target.server_name

        def client() -> httpx.AsyncClient:
            return new_client(
                read_only=read_only,
                verify=context,
                transport=target.dial(context) if target.dial else None,
                headers=headers,
                timeout=None,
                limits=httpx.Limits(keepalive_expiry=KEEP_ALIVE),
            )

        self._clients = Clients(client, f"{url.scheme}://{url.netloc.decode()}", name)
        self._quickest = self._clients if target.dial else Connections(url, headers, context, name)

    async def close(self) -> None:
        self._closed = True
        await self._quickest.close()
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
        """Returns the reply, whatever its status."""
        target = f"{path}?{urlencode(params)}" if params else path
        media_type = None if json is None else "application/json"
        body = _to_json(json).encode() if media_type else b""
        request = (self._quickest, method, target, media_type, body, timeout or self.timeout, limit)
        try:
            return await self._send(*request)
        except GatewayError as error:
            # A kept connection may have been closed at the far end, unseen through a tunnel.
            if method != "GET" or not isinstance(error.__cause__, _DROPPED):
                raise
        return await self._send(*request)

    async def post_config(self, payload: bytes, *, timeout: float) -> Reply:
        """Sent as text/yaml, since only then is the gateway's hash the MD5 of the payload."""
        target = "/config?check_hash=1"  # Not flatten_errors, which loses some errors.
        request = (self._clients, "POST", target, "text/yaml", payload, timeout, 16 * SMALL_REPLY)
        # The 201 echoes every entity, secrets included, so it is not read.
        return await self._send(*request, unread=201)

    async def _send(
        self,
        transport: Clients | Connections,
        method: str,
        target: str,
        media_type: str | None,
        body: bytes,
        timeout: float,
        limit: int,
        unread: int | None = None,
    ) -> Reply:
        """Every request passes here, which enforces read-only, the deadline and the size."""
        require_allowed(method, read_only=self._read_only)
        if self._closed:
            raise GatewayError("refused", "it has left the fleet")
        reply, started = Incoming(limit, unread), time.monotonic()
        try:
            async with asyncio.timeout(timeout):
                await transport.exchange(method, self._prefix + target, media_type, body, reply)
        except TimeoutError:
            raise GatewayError("timeout", f"no answer within {timeout:g} s") from None
        except (httpx.HTTPError, OSError) as error:
            failure = from_transport(error)  # It may quote a line that is not HTTP.
            raise GatewayError(failure.cause, quoted(failure.message, self._secrets)) from error
        finally:
            self.answered += bool(reply.status)
            # Kong counts whole milliseconds. Without its header, the network is counted too.
            spent = reply.headers.get("x-kong-admin-latency", "")
            known = spent.isascii() and spent.isdecimal() and len(spent) < 8
            self.busy += (int(spent) + 1) / 1000 if known else time.monotonic() - started
        if reply.too_large and reply.status < 400:  # For an error, the status is enough.
            raise GatewayError("broken", f"its answer is over {limit >> 20} MB")
        wait, server = reply.headers.get("retry-after"), reply.headers.get("server")
        return Reply(reply.status, reply.body, wait, server, self._secrets)


def _headers(url: httpx.URL, options: AdminOptions) -> httpx.Headers:
    headers = httpx.Headers(
        {"Accept": "*/*", "Accept-Encoding": "identity", "User-Agent": "kongtui"}
    )
    if options.token:
        headers["Kong-Admin-Token"] = options.token
    headers.update(httpx.Headers(options.headers, encoding="utf-8"))
    if url.userinfo:
        headers["Authorization"] = f"Basic {_basic(url)}"
    return headers


def _basic(url: httpx.URL) -> str:
    return base64.b64encode(f"{url.username}:{url.password}".encode()).decode()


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
        yield _basic(url)
