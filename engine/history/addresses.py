"""Which fleet a list of URLs is: lists that share an address are one fleet."""

from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from engine.errors import BadInput, StoreError
from engine.history.codec import Damaged, decode_ledger
from engine.history.sqlite import HistoryFile


def fleet_of(state_dir: Path, addresses: Sequence[str], name: str | None) -> str:
    """The fleet's id, which is `name` if one is given. New addresses join that fleet."""
    with closing(HistoryFile(state_dir)) as file:
        with file.transaction() as db:
            fleets = dict(db.execute("SELECT address, fleet FROM addresses"))
            known = sorted({fleets[address] for address in addresses if address in fleets})
            # A fleet that was only ever looked at has nothing to lose in a merge.
            ledgers = db.execute("SELECT fleet, CAST(data AS BLOB) FROM ledgers ORDER BY fleet")
            used = [
                fleet
                for fleet, data in ledgers
                if fleet in known and _was_written(data, str(file.path))
            ]
        if name is None and len(used) > 1:
            raise BadInput(
                f"These URLs belong to {len(used)} fleets, each with its own history.",
                "Say which to use: " + ", ".join(f"--fleet {fleet}" for fleet in used) + ".",
            )
        fleet = name or (used or known or addresses)[0]
        joining = [(a, fleet) for a in addresses if fleets.get(a) not in (fleet, *used)]
        if joining:
            # A full disk must not keep anyone from looking at a fleet.
            with suppress(StoreError), file.transaction(write=True) as db:
                db.executemany("INSERT OR REPLACE INTO addresses VALUES (?, ?)", joining)
        return fleet


def _was_written(data: bytes, place: str) -> bool:
    try:
        ledger = decode_ledger(data, place)
    except Damaged:
        return True  # Opening that fleet reports it.
    return bool(ledger.pause or ledger.gateway_pauses or any(r.pushed for r in ledger.revisions))
