"""Stages of writes as they are planned, and the state that they lead to."""

from collections.abc import Mapping
from typing import NamedTuple

from engine.kong.database.layout import Layout, Ref, State, Table
from engine.kong.database.writes import Write
from engine.kong.tables import Row


class Stage(NamedTuple):
    writes: tuple[Write, ...]
    """Of one type. They may be made side by side, in any order."""
    waits: bool
    """They are safe only once the proxies have caught up with the earlier stages."""


class Script:
    def __init__(self, now: State, desired: State, layout: Layout) -> None:
        self.layout = layout
        self.state = {entity_type: dict(table) for entity_type, table in now.items()}
        self.desired = dict(desired)
        self.stages: list[Stage] = []
        self._waits = False

    def write(
        self,
        entity_type: str,
        changes: Mapping[str, Row | None],
        takes: Mapping[str, list[Ref]] | None = None,
    ) -> None:
        """Add a stage. `changes` are rows by id, with None for a delete."""
        table, takes = self.state[entity_type], takes or {}
        writes = tuple(
            Write(entity_type, row_id, table.get(row_id), row, tuple(takes.get(row_id, ())))
            for row_id, row in changes.items()
            if row != table.get(row_id)
        )
        for write in writes:
            write.record(self.state, write.new)
        if writes:
            self.stages.append(Stage(writes, self._waits))
            self._waits = False

    def wait_if(self, needed: object) -> None:
        self._waits |= bool(needed)

    def pending(self, entity_type: str) -> Table:
        table = self.state[entity_type]
        return {
            row_id: row
            for row_id, row in self.desired[entity_type].items()
            if row is not table.get(row_id) and row != table.get(row_id)
        }

    def unwanted(self, entity_type: str) -> Table:
        desired = self.desired[entity_type]
        return {i: row for i, row in self.state[entity_type].items() if i not in desired}

    def finish(self, entity_type: str) -> None:
        self.write(
            entity_type, self.pending(entity_type) | dict.fromkeys(self.unwanted(entity_type))
        )
