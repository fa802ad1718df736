"""Where a gateway's bytes become typed values. Whatever does not fit is a `GatewayError`."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeVar
from urllib.parse import quote

import msgspec

from engine.config.mask import MASK
from engine.config.problem import MAX_DEPTH
from engine.kong.failures import GatewayError, from_status

T = TypeVar("T")

Name = Annotated[str, msgspec.Meta(max_length=256)]
Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
Time = Annotated[float, msgspec.Meta(ge=0, le=1e11)]
"""Seconds since the epoch."""
NoItems = Annotated[list[Any], msgspec.Meta(max_length=0)]
"""Lua has one empty table, so Kong may write an empty mapping as `[]`."""


class NoFields(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    """Kong may also write an empty list as `{}`."""


class AnyFields(msgspec.Struct, gc=False):
    """A mapping whose content is skipped."""


LONGEST_QUOTE = 1000
_DEEPEST = MAX_DEPTH + 8
"""A reply wraps a config's values in a few levels of its own."""
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_ONE_BRACKET = bytes.maketrans(b"{}", b"[]")


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    body: bytes = field(repr=False)
    retry_after: str | None
    server: str | None
    secrets: tuple[str, ...] = field(default=(), repr=False)
    """The request's credentials, which a reply may echo."""

    def decode(self, form: type[T]) -> T:
        if _too_deep(self.body):
            raise not_kong("it is nested too deeply")
        try:
            return msgspec.json.decode(self.body, type=form)
        except msgspec.ValidationError as error:
            raise not_kong(self.quoted(str(error))) from None
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise not_kong() from None

    def json(self, form: type = AnyFields) -> dict[str, Any]:
        """Every field of the reply, once those that `form` names have been checked."""
        self.decode(form)
        try:
            whole: dict[str, Any] = msgspec.json.decode(self.body)
        except (msgspec.DecodeError, UnicodeDecodeError):  # In a value that `form` skipped.
            raise not_kong() from None
        return whole

    def quoted(self, text: str) -> str:
        return quoted(text, self.secrets)

    def failure(self) -> GatewayError:
        return from_status(self.status, self.body, self.retry_after)


def not_kong(detail: str = "") -> GatewayError:
    message = "its answer is not what Kong's Admin API sends"
    return GatewayError("not-kong", f"{message}: {detail}" if detail else message)


def listed(items: list[T] | NoFields | None) -> list[T]:
    return items if isinstance(items, list) else []


def spellings(secrets: Iterable[str]) -> tuple[str, ...]:
    """Each secret as a server may write it back, longest first."""
    found: set[str] = set()
    for secret in filter(None, secrets):
        escaped, raw = json.dumps(secret)[1:-1], secret.encode(errors="replace")
        found |= {secret, escaped, escaped.replace("/", r"\/"), repr(secret)[1:-1]}
        found |= {quote(raw, safe=""), repr(raw)[2:-1], raw.decode("latin-1")}
    return tuple(sorted(found, key=lambda spelling: (-len(spelling), spelling)))


def quoted(text: str, secrets: Iterable[str]) -> str:
    """A gateway's words, without our credentials and short enough to show and store."""
    if pattern := "|".join(map(re.escape, secrets)):
        text = re.sub(pattern, MASK, text)
    if len(text) <= LONGEST_QUOTE:
        return text
    # Whole words only: a part of a config's secret would not be recognised and masked later.
    kept = text[:LONGEST_QUOTE].rpartition(" ")[0]
    return f"{kept} ... ({len(text) - len(kept):,} more characters)".lstrip()


def _too_deep(body: bytes) -> bool:
    """Works on the bytes, since walking the values of a large list would cost ten times more."""
    if body.count(b"{") + body.count(b"[") <= _DEEPEST:
        return False
    marks = body.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_ONE_BRACKET, _NOT_STRUCTURE)
    brackets = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    for _ in range(_DEEPEST):
        brackets = brackets.replace(b"[]", b"")  # Takes off the innermost level.
    return bool(brackets)
