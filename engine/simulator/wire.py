"""Requests and replies, and Kong's way of wording errors."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

Api = Literal["admin", "status", "proxy"]
Row = dict[str, Any]
Problems = dict[Any, Any]
"""Field name or list index -> a message, or the problems inside. `@entity` holds a list."""

JSON = "application/json; charset=utf-8"


@dataclass(frozen=True, slots=True)
class Request:
    api: Api
    method: str
    path: str
    """Without the gateway's prefix and the query."""
    query: str
    headers: Mapping[str, str]
    """Names match in any case."""
    sni: str | None = None
    """None without TLS, and empty if the client named no server."""


@dataclass(slots=True)
class Reply:
    status: int
    headers: dict[str, str]
    body: bytes = b""
    delivery: Literal["whole", "reset", "drip", "endless"] = "whole"

    async def chunks(self) -> AsyncIterator[bytes]:
        """The body as it reaches the client. A reset raises ConnectionResetError."""
        if self.delivery == "whole":
            yield self.body
        elif self.delivery == "reset":
            yield self.body[: len(self.body) // 2]
            raise ConnectionResetError
        elif self.delivery == "drip":
            for at in range(len(self.body)):
                yield self.body[at : at + 1]
                await asyncio.sleep(0.1)
        else:
            yield b'{"data":['
            while True:
                yield b"0," * 65536
                await asyncio.sleep(0.001)


def json_reply(status: int, body: Any) -> Reply:
    return Reply(status, {"Content-Type": JSON}, msgspec.json.encode(body))


def say(status: int, message: str) -> Reply:
    return json_reply(status, {"message": message})


def html_reply(status: int, title: str) -> Reply:
    page = f"<html>\r\n<head><title>{title}</title></head>\r\n<body>{title}</body>\r\n</html>\r\n"
    return Reply(status, {"Content-Type": "text/html; charset=UTF-8"}, page.encode())


def too_large() -> Reply:
    return html_reply(413, "413 Request Entity Too Large")


class Refusal(Exception):
    """Ends a request with an error reply."""

    def __init__(self, status: int, message: str, **details: Any) -> None:
        super().__init__(message)
        self.reply = json_reply(status, {"message": message, **details})


def not_found() -> Refusal:
    return Refusal(404, "Not found")


def unexpected() -> Refusal:
    return Refusal(500, "An unexpected error occurred")


def schema_violation(problems: Problems) -> Refusal:
    lines = [f"{path}: {text}" if path else text for path, text in listed(problems)]
    count = "schema violation" if len(lines) == 1 else f"{len(lines)} schema violations"
    message = f"{count} ({'; '.join(lines)})"
    return Refusal(400, message, code=2, name="schema violation", fields=padded(problems))


def listed(problems: Problems, prefix: str = "") -> list[tuple[str, str]]:
    """Each message with its dotted path, which is empty for the entity as a whole."""
    found = []
    for key, inner in problems.items():
        path = f"{prefix}{key + 1 if isinstance(key, int) else key}"
        if key == "@entity":
            found += [(prefix.rstrip("."), text) for text in inner]
        elif isinstance(inner, dict):
            found += listed(inner, f"{path}.")
        else:
            found.append((path, inner))
    return found


def padded(problems: Any) -> Any:
    """Problems as Kong shows them: those of a list are a list, with null for each good item."""
    if not isinstance(problems, dict):
        return problems
    if problems and all(isinstance(key, int) for key in problems):
        return [padded(problems.get(at)) for at in range(max(problems) + 1)]
    return {str(key): padded(inner) for key, inner in problems.items()}


def lua(value: Any) -> str:
    """A value as Kong prints it inside a message."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}={lua(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, list):
        gap = value.index(None) if None in value else len(value)
        rest = (f"[{n}]={lua(v)}" for n, v in enumerate(value[gap:], gap + 1) if v is not None)
        return "{" + ",".join([*map(lua, value[:gap]), *rest]) + "}"
    return msgspec.json.encode(value).decode()
