"""Rows by type and id, with the indexes that keep every lookup and write cheap."""

import itertools
from collections.abc import Iterator
from typing import Any

from engine.config.kinds import KINDS
from engine.simulator.wire import Row

Columns = tuple[str, ...]

UNIQUE: dict[str, tuple[Columns, ...]] = {t: kind.unique for t, kind in KINDS.items()} | {
    "ca_certificates": (("cert_digest",),),
    "plugins": (("name", "route", "service", "consumer", "consumer_group"), ("instance_name",)),
}
# Type -> the types that refer to it, each with the field that does.
CHILDREN = {
    parent: {t: f for t, kind in KINDS.items() for f, to in kind.references.items() if to == parent}
    for parent in KINDS
}


class Store:
    """Rows are shared between gateways and replies, so never changed in place."""

    def __init__(self) -> None:
        self.tables: dict[str, dict[str, Row]] = {t: {} for t in KINDS}
        self.derived: dict[str, Any] = {}
        """What was worked out from the rows. Every write drops it."""
        self.first_type: dict[str, str] = {}
        """Id -> type. Kong keeps tags by id alone, so of two types with one id the first counts."""
        self.failing: set[str] = set()
        """Targets that fail the health checks of their upstream, if it has any."""
        self._unique: dict[tuple[Any, ...], Row] = {}
        self._children: dict[tuple[str, str, str], dict[str, Row]] = {}

    def find(self, entity_type: str, columns: Columns, *values: str | None) -> Row | None:
        return self._unique.get((entity_type, columns, *values))

    def clash(self, entity_type: str, row: Row) -> tuple[Columns, Row] | None:
        """Another row that holds one of this row's unique keys."""
        for key in _keys(entity_type, row):
            if (other := self._unique.get(key)) and other["id"] != row["id"]:
                return key[1], other
        return None

    def children(self, entity_type: str, field: str, parent_id: str) -> dict[str, Row]:
        return self._children.get((entity_type, field, parent_id), {})

    def sorted_ids(self, entity_type: str) -> list[str]:
        if entity_type not in self.derived:
            self.derived[entity_type] = sorted(self.tables[entity_type])
        return self.derived[entity_type]  # type: ignore[no-any-return]

    def put(self, entity_type: str, row: Row) -> None:
        self.remove(entity_type, row["id"])
        self._add(entity_type, row)

    def _add(self, entity_type: str, row: Row) -> None:
        self.first_type.setdefault(row["id"], entity_type)
        self.tables[entity_type][row["id"]] = row
        for key in _keys(entity_type, row):
            self._unique[key] = row
        for link in _links(entity_type, row):
            self._children.setdefault(link, {})[row["id"]] = row

    def remove(self, entity_type: str, row_id: str) -> None:
        self.derived.clear()
        if row := self.tables[entity_type].pop(row_id, None):
            if self.first_type.get(row_id) == entity_type:
                del self.first_type[row_id]
            for key in _keys(entity_type, row):
                self._unique.pop(key, None)
            for link in _links(entity_type, row):
                del self._children[link][row_id]


def _keys(entity_type: str, row: Row) -> Iterator[tuple[Any, ...]]:
    for columns in UNIQUE[entity_type]:
        values = [v["id"] if type(v) is dict else v for v in map(row.get, columns)]
        if any(values):
            yield entity_type, columns, *values


def _links(entity_type: str, row: Row) -> list[tuple[str, str, str]]:
    return [(entity_type, f, row[f]["id"]) for f in KINDS[entity_type].references if row.get(f)]


class Database(Store):
    """A Postgres database. Gateways that are given the same one share its entities."""

    _numbers = itertools.count(1)

    def __init__(self) -> None:
        super().__init__()
        self.name = f"kong_{next(self._numbers)}"
        self._workspaces = [self]

    def workspace(self) -> "Database":
        """A new workspace of Kong Enterprise. Only CA certificates are common to all of them."""
        new = Database()
        for row in self.tables["ca_certificates"].values():
            new.put("ca_certificates", row)
        new.name, new._workspaces = self.name, self._workspaces
        self._workspaces.append(new)
        return new

    def put(self, entity_type: str, row: Row) -> None:
        self.remove(entity_type, row["id"])
        for workspace in self._holding(entity_type):
            workspace._add(entity_type, row)

    def remove(self, entity_type: str, row_id: str) -> None:
        for workspace in self._holding(entity_type):
            Store.remove(workspace, entity_type, row_id)

    def _holding(self, entity_type: str) -> list["Database"]:
        return self._workspaces if entity_type == "ca_certificates" else [self]
