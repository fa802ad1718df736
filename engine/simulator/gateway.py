"""One simulated Kong node that answers requests, and the controls that make it fail."""

import asyncio
import sys
from collections.abc import Awaitable, Iterable, Mapping
from functools import cached_property, lru_cache
from random import Random
from urllib.parse import parse_qsl

from multidict import CIMultiDict, CIMultiDictProxy

from engine.simulator.admin import admin_api, status_api
from engine.simulator.declarative import Loaded
from engine.simulator.faults import Fault, FaultKind, cut_short
from engine.simulator.node import PORTS, Node
from engine.simulator.proxy import proxy
from engine.simulator.store import Database
from engine.simulator.walker import chance
from engine.simulator.wire import Api, Refusal, Reply, Request, not_found

__all__ = ["PORTS", "Database", "Gateway"]

_LOG_SIZE = 10_000


class Gateway(Node):
    """It has no sockets: a `Server` or a `Transport` carries its requests."""

    @cached_property
    def _faults(self) -> list[Fault]:
        return []

    def fail(
        self,
        kind: FaultKind | int | Reply,
        *,
        method: str | None = None,
        path: str | None = None,
        times: int | None = None,
        after: int = 0,
        to: str | None = None,
        seconds: float = 2.0,
        seed: int = 0,
    ) -> None:
        """Spoil requests whose path starts with `path`, once `after` of them have passed.

        `kind` is a name from `FaultKind`, a status, or the very reply to give.
        """
        self._faults.append(Fault(kind, method, path, times, after, to, seconds, Random(seed)))

    def clear_faults(self) -> None:
        self._faults.clear()

    async def handle(
        self,
        api: Api,
        method: str,
        target: str,
        headers: Mapping[str, str] | Iterable[tuple[str, str]] = (),
        body: bytes = b"",
        sni: str | None = None,
    ) -> Reply:
        """`sni` is None without TLS, and empty if the client named no server."""
        if not self.serves(api):
            raise ConnectionRefusedError(f"a {self.role} has no {api} port")
        path, _, query = target.partition("?")
        prefix = self.prefix if api == "admin" else ""
        inside = f"{path}/".startswith(f"{prefix}/")
        path = sys.intern((path.removeprefix(prefix) or "/") if inside else path)
        pairs = headers.items() if isinstance(headers, Mapping) else headers
        request = Request(api, method, path, query, _shared_headers(tuple(pairs)), sni)
        self.run.total_requests += 1
        if api != "proxy":
            if len(self.requests) >= _LOG_SIZE:
                del self.requests[: _LOG_SIZE // 10]
            self.requests.append(request)
        if not inside:
            return not_found().reply

        def serve() -> Awaitable[Reply]:
            # Kong finishes a request even if its client gives up.
            work = self._serve(request, body)
            return asyncio.shield(work) if self.delay or self.load_time else work

        fault = next((fault for fault in self._faults if fault.strikes(request)), None)
        reply = await (fault.answer(self, request, serve) if fault else serve())
        reply.headers["Server"] = f"kong/{self.dialect.build.version}"
        return reply

    async def _serve(self, request: Request, body: bytes) -> Reply:
        run, query = self.run, dict(parse_qsl(request.query))
        if self.delay:
            await asyncio.sleep(self.delay)
        if run is not self.run:
            return cut_short()
        self._feed_data_planes()
        try:
            if request.api == "proxy":
                return proxy(self, request, query)
            if request.api == "status":
                return status_api(self, request)
            reply = await admin_api(self, request, query, body)
        except Refusal as refusal:
            return refusal.reply
        self._feed_data_planes()
        return reply if run is self.run else cut_short()

    def _feed_data_planes(self) -> None:
        if self.data_planes:
            derived = self.store.derived
            if "config" not in derived:
                derived["config"] = Loaded(self.store, chance.randbytes(16).hex(), b"")
            for plane in filter(self.feeds, self.data_planes):
                plane.run.config = derived["config"]


@lru_cache(maxsize=4096)
def _shared_headers(pairs: tuple[tuple[str, str], ...]) -> Mapping[str, str]:
    """Polls repeat their headers, so the log holds one copy."""
    return CIMultiDictProxy(CIMultiDict(pairs))
