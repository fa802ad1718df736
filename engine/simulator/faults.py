"""Ways for a gateway to misbehave."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from http.client import responses
from random import Random
from typing import Literal, get_args

from engine.simulator.node import Node
from engine.simulator.odd import odd_refusal, spoiled
from engine.simulator.wire import (
    JSON,
    Reply,
    Request,
    html_reply,
    json_reply,
    say,
    too_large,
    unexpected,
)

FaultKind = Literal[
    "hang",
    "reset",
    "drip",
    "html",
    "endless",
    "redirect",
    "apply-then-hang",
    "apply-then-reset",
    "odd",  # Does the work, then corrupts one value of the reply, or all of it.
    "odd-refusal",  # A 400 in a shape that Kong does not use.
    "echo",  # A 400 that quotes the request's headers.
    "huge",  # A 400 with a message of 20 MB.
    "endless-pages",  # Each page of a list takes `seconds`, and names a next one.
    "database-outage",  # Does the work, then loses its database for `seconds` and answers 500.
]
_DRIP_BYTES = 6000  # Ten minutes' worth.


@dataclass
class Fault:
    kind: FaultKind | int | Reply
    method: str | None
    path: str | None
    times: int | None
    after: int
    to: str | None
    seconds: float
    chance: Random

    def __post_init__(self) -> None:
        if isinstance(self.kind, str) and self.kind not in get_args(FaultKind):
            raise ValueError(f"unknown fault {self.kind!r}")
        if (self.kind == "redirect") != (self.to is not None):
            raise ValueError("`to` goes with a redirect, and a redirect needs it")

    def strikes(self, request: Request) -> bool:
        """Counts the request, if it matches. Only a fault with a path reaches the proxy."""
        here = request.path.startswith(self.path) if self.path else request.api != "proxy"
        if not here or self.method not in (None, request.method) or self.times == 0:
            return False
        if self.kind == "endless-pages" and "size=" not in request.query:
            return False
        if self.after:
            self.after -= 1
            return False
        if self.times:
            self.times -= 1
        return True

    async def answer(
        self, node: Node, request: Request, serve: Callable[[], Awaitable[Reply]]
    ) -> Reply:
        """`serve` does the request's real work. Most faults never call it."""
        if self.kind in ("apply-then-hang", "apply-then-reset", "database-outage"):
            await serve()
        match self.kind:
            case Reply() as reply:
                return replace(reply, headers=dict(reply.headers))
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
            case "odd":
                return spoiled(await serve(), self.chance)
            case "odd-refusal":
                return odd_refusal(self.chance)
            case "echo":
                return say(400, f"bad request with headers {dict(request.headers)}")
            case "huge":
                return say(400, "too long " * (20_000_000 // 9))
            case "endless-pages":
                await asyncio.sleep(self.seconds)
                return json_reply(200, {"data": [], "offset": self.chance.randbytes(8).hex()})
            case "database-outage":
                node.drop_database(self.seconds)
                return unexpected().reply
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
