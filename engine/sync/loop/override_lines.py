"""Auto-sync notes where each override belongs in its source, for operators who lack the source."""

import asyncio

from engine.config.model import Config
from engine.errors import StoreError
from engine.history.journal import Journal
from engine.history.ledger import Ledger
from engine.sync.decide.overrides import in_force, placed
from engine.tasks import Tasks

_REST = 5.0


def tick(tasks: Tasks, journal: Journal, source: Config) -> None:
    revision = in_force(journal.ledger)
    # Only where the line is missing, or two sources would take turns at moving it.
    if revision and any(not o.file and placed(o, source).file for o in revision.overrides):
        tasks.start("override lines", _note, journal, source)


async def _note(journal: Journal, source: Config) -> None:
    def note(ledger: Ledger) -> None:
        if revision := in_force(ledger):
            overrides = tuple(placed(override, source) for override in revision.overrides)
            ledger.amend(revision.number, overrides=overrides)

    try:
        await journal.update(note)
    except StoreError:
        await asyncio.sleep(_REST)
