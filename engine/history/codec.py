"""The ledger and events as stored bytes. A team may run several versions on one history."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec

from engine.errors import StoreError
from engine.history.ledger import FORMAT, Event, Ledger


class Damaged(StoreError):
    """What is stored is not what was written."""


class _Stamp(msgspec.Struct):
    format: int


def too_new(place: str) -> StoreError:
    message = f"The history in {place} was written by a newer kongtui, and was left untouched."
    return StoreError(message, "Upgrade kongtui, or give another --state-dir.")


def decode_ledger(data: bytes, place: str) -> Ledger:
    try:
        if msgspec.json.decode(data, type=_Stamp).format > FORMAT:
            raise too_new(place)
        return msgspec.json.decode(data, type=Ledger)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        hint = "Move it aside to start a new history."
        raise Damaged(f"The history in {place} is damaged: {error}", hint) from None


def encode_ledger(ledger: Ledger, stored: bytes | None) -> bytes:
    """Keeps the fields of `stored` that only a newer kongtui knows."""
    data = msgspec.json.encode(ledger)
    if stored is None or data == stored:
        return data
    known = msgspec.json.encode(msgspec.json.decode(stored, type=Ledger))
    if known == stored:
        return data
    if known == data:
        return stored
    return msgspec.json.encode(_merge(*map(msgspec.json.decode, (stored, known, data))))


def _merge(stored: Any, known: Any, new: Any) -> Any:
    """`new`, plus what `stored` has and `known` lacks, for each record that is still there."""
    if all(isinstance(value, dict) for value in (stored, known, new)):
        if _identity(known) != _identity(new):
            return new
        merged = {key: _merge(stored.get(key), known.get(key), new[key]) for key in new}
        return {key: stored[key] for key in stored if key not in known} | merged
    if all(isinstance(value, list) for value in (stored, known, new)):
        pairs = zip(stored, known, strict=False)
        former = {_identity(k): (s, k) for s, k in pairs if isinstance(k, dict) and "time" in k}
        matches = ((former.get(_identity(item)), item) for item in new)
        return [_merge(*match, item) if match else item for match, item in matches]
    return new


def _identity(record: object) -> str:
    """A revision or a pause with another number or time is another one."""
    return repr((record.get("number"), record.get("time"))) if isinstance(record, dict) else ""


def decode_events(rows: Iterable[bytes | msgspec.Raw]) -> list[Event]:
    """A damaged event is left out, and costs no other."""
    events = []
    for row in rows:
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            events.append(msgspec.json.decode(row, type=Event))
    return events
