"""The rows of the table, by name."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import configs, console, database, gate, idle, routing, scraping, writes
from benchmarks.common import Figure, Setup
from kongtui import process

ROWS: dict[str, Callable[[Setup], Iterator[Figure]]] = {
    "start": console.start,
    "overview": console.overview,
    "load": configs.loading,
    "diff": configs.diffing,
    "explain": routing.explaining,
    "impact": routing.impacts,
    "revert": writes.revert,
    "memory": writes.memory,
    "refill": writes.refill,
    "postgres": database.sync,
    "keys": console.keys,
    "screens": console.screens,
    "idle": idle.idle,
    "gate": gate.gate,
    "scraping": scraping.scraping,
}


def measure(
    row: str, dbless: tuple[str, ...], postgres: str | None, minutes: float
) -> list[Figure]:
    process.prepare()
    with tempfile.TemporaryDirectory() as folder:
        return list(ROWS[row](Setup(Path(folder), dbless, postgres, minutes)))
