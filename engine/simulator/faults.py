"""Ways for a gateway to misbehave."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from http.client import responses
from typing import Literal, get_args

from engine.simulator.wire import JSON, Reply, Request, html_reply, say, too_large, unexpected

FaultKind = Literal[
    "hang", "reset", "drip", "html", "endless", "redirect", "apply-then-hang", "apply-then-reset"
]
_DRIP_BYTES = 6000  # Ten minutes' worth.


@dataclass
class Fault:
    kind: FaultKind | int
    method: str | None
    path: str | None
    times: int | None
    after: int
    to: str | None

    def __post_init__(self) -> None:
        if not isinstance(self.kind, int) and self.kind not in get_args(FaultKind):
            raise ValueError(f"unknown fault {self.kind!r}")
        if (self.kind == "redirect") != (self.to is not None):
            raise ValueError("`to` goes with a redirect, and a redirect needs it")

    def strikes(self, request: Request) -> bool:
        """Counts the request, if it matches. Only a fault with a path reaches the proxy."""
        here = request.path.startswith(self.path) if self.path else request.api != "proxy"
        if not here or self.method not in (None, request.method) or self.times == 0:
            return False
        if self.after:
            self.after -= 1
            return False
        if self.times:
            self.times -= 1
        return True

    async def answer(self, serve: Callable[[], Awaitable[Reply]]) -> Reply:
        """`serve` does the request's real work. Most faults never call it."""
        if self.kind in ("apply-then-hang", "apply-then-reset"):
            await serve()
        match self.kind:
            case "hang" | "apply-then-hang":
                return await asyncio.Future[Reply]()
            case "reset" | "apply-then-reset":
                return cut_short()
            case "drip":
                reply = await serve()
                if reply.body:
                    return replace(reply, body=reply.body.ljust(_DRIP_BYTES), delivery="drip")
                return reply
            case "html":
                return html_reply(200, "Please sign in")
            case "endless":
                return Reply(200, {"Content-Type": JSON}, delivery="endless")
            case "redirect":
                return Reply(307, {"Location": str(self.to)})
            case 413:
                return too_large()
            case 429:
                return busy()
            case 500:
                return unexpected().reply
            case status:
                return say(status, responses.get(status, "Error"))


def busy() -> Reply:
    reply = say(429, "Currently loading previous configuration")
    reply.headers["Retry-After"] = "1"
    return reply


def cut_short() -> Reply:
    return replace(say(200, "this reply never arrives whole"), delivery="reset")
