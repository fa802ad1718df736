"""The fleet, a line for each gateway or for each group of gateways that are alike."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from engine.sync.views import GatewayView, Snapshot
from engine.sync.words import count
from tui import words
from tui.text import Line, matches
from tui.widgets import gateway_cells as cells
from tui.widgets.charts import trend
from tui.widgets.table import Column, Table
from tui.widgets.traffic_cells import error_share

Grouping = Literal["content", "profile"] | None
MANY = 50
"""A larger fleet opens grouped."""

SORTS: dict[str, Callable[[GatewayView], Any]] = {
    "GATEWAY": lambda g: g.name,
    "VERSION": lambda g: [part.zfill(8) for part in (g.version or "").split(".")],
    "DBMODE": lambda g: g.dbmode or "",
    "HASH": lambda g: g.config_hash or "",
    "REV": lambda g: g.revision or 0,
    "HEALTH": lambda g: list(cells.HEALTH).index(g.health),
    "SYNC": lambda g: list(cells.SYNC).index(g.sync),
    "REQ/S": lambda g: g.samples[-1].rate if g.samples else 0,
    "5XX": lambda g: g.traffic.error_rate / (g.traffic.rate or 1) if g.traffic else -1,
}


@dataclass(frozen=True)
class Row:
    members: Sequence[GatewayView]
    group: Hashable = None
    """Set for the line that stands for a group."""
    nested: bool = False

    @property
    def gateway(self) -> GatewayView:
        return self.members[0]

    @property
    def names(self) -> set[str]:
        return {gateway.name for gateway in self.members}


def _searchable(g: GatewayView) -> str:
    facts = [g.name, g.version, g.dbmode, g.role, g.config_hash, g.health, g.sync]
    facts += ["paused" if g.pause else "", f"r{g.revision}" if g.revision else ""]
    facts += [g.pod.node] if g.pod else []
    return " ".join(filter(None, facts))


def _shared(field: str, cell: Callable[[GatewayView], Line]) -> Callable[[Row], Line]:
    """For a group: its commonest value, and how many others there are."""

    def draw(row: Row) -> Line:
        values = Counter(getattr(gateway, field) for gateway in row.members)
        commonest = values.most_common(1)[0][0]
        line = cell(next(g for g in row.members if getattr(g, field) == commonest))
        return [*line, (f" +{len(values) - 1}", "dim")] if len(values) > 1 else line

    return draw


class FleetTable(Table[Row]):
    def __init__(self) -> None:
        super().__init__(lambda row: row.group or row.gateway.name, id="fleet")
        self.marks: set[str] = set()
        self.opened: set[Hashable] = set()
        self.grouping: Grouping = None
        self.listed = 0
        self._prefix = ""
        self._now = 0.0
        self._measured = False
        self._states: object = None
        self._drawn: tuple[object, ...] = ()

    def draw(self, snapshot: Snapshot, query: str) -> None:
        self._now = snapshot.time
        self._measured = any(gateway.traffic for gateway in snapshot.gateways)
        self._prefix = f"{snapshot.fleet.namespace}/" if snapshot.fleet.namespace else ""
        width, chosen = self.app.size.width, (set(self.opened), set(self.marks))
        view = snapshot.time, width, query, self.sorted_by, self.grouping, chosen
        if view == self._drawn:
            return
        self._drawn, self.columns = view, self._columns(width)
        gateways = [g for g in snapshot.gateways if not query or matches(query, _searchable(g))]
        if self.sorted_by:
            gateways.sort(key=SORTS[self.sorted_by[0]], reverse=self.sorted_by[1])
        self.listed = len(gateways)
        if (states := {(g.health, g.sync, g.waiting) for g in gateways}) != self._states:
            self._states = states
            self.remeasure()
        notice = "No gateway matches the filter." if query else "This fleet has no gateways now."
        self.show(self._rows(gateways), words.empty(notice))

    def _rows(self, gateways: list[GatewayView]) -> list[Row]:
        if not self.grouping:
            return [Row((gateway,)) for gateway in gateways]
        groups: dict[Hashable, list[GatewayView]] = defaultdict(list)
        for g in gateways:
            # State is part of the key, so that a sick gateway cannot hide among healthy ones.
            state = g.health, g.sync, g.waiting, g.loading, g.stale, bool(g.pause), g.errors
            failing = bool(g.traffic and (g.traffic.failing or g.traffic.rose))
            groups[getattr(g, self.grouping), state, failing].append(g)
        rows: list[Row] = []
        for group, members in groups.items():
            rows.append(Row(members, group if len(members) > 1 else None))
            if len(members) > 1 and group in self.opened:
                rows += [Row((member,), nested=True) for member in members]
        return rows

    def _label(self, row: Row) -> Line:
        if row.group:
            arrow = "▾" if row.group in self.opened else "▸"
            return [(f"{arrow} {count(len(row.members), 'gateway')}", "bold")]
        name = row.gateway.name.removeprefix(self._prefix)
        odd = not (row.gateway.well or row.gateway.waiting)
        return [("  " * row.nested + name, "bold" if odd else "")]

    def _mark(self, row: Row) -> Line:
        marked = len(self.marks & row.names) if self.marks else 0
        return [("✔" if marked == len(row.members) else "◐", "key")] if marked else []

    def _columns(self, width: int) -> list[Column[Row]]:
        wide, now = width >= 100, self._now
        unknown: Line = [("    ?", "dim")] if self._measured else []

        def role(g: GatewayView) -> Line:
            return [(g.role.replace("_", " "), "")] if g.role and g.role != "traditional" else []

        def pod(cell: Callable[[Any], str]) -> Callable[[Row], Line]:
            return lambda r: [(cell(r.gateway.pod), "dim")] if r.gateway.pod and not r.group else []

        def findings(row: Row) -> Line:
            worst = max(row.members, key=lambda g: (g.errors, g.warnings))
            return cells.findings(worst, brief=not wide)

        return [
            Column(" ", self._mark, optional=True),
            Column("GATEWAY", self._label, least=12, keep="end"),
            Column("VERSION", _shared("version", lambda g: cells.known(g.version)), least=7),
            Column("DBMODE", _shared("dbmode", lambda g: cells.known(g.dbmode))),
            Column("ROLE", _shared("role", role), spare=1, optional=True),
            Column("HASH", _shared("config_hash", cells.config_hash), least=6),
            Column("REV", _shared("revision", cells.revision)),
            Column("HEALTH", lambda r: cells.health(r.gateway, now if wide else None)),
            Column("SYNC", lambda r: cells.sync(r.gateway)),
            Column("FINDINGS" if wide else "CHECK", findings),
            Column("5XX", lambda r: error_share(r.members) or unknown, optional=True),
            Column("REQ/S", lambda r: trend(r.members, "rate"), spare=2),
            Column("CONNECTIONS", lambda r: trend(r.members, "connections"), spare=5),
            Column("MEMORY MiB", lambda r: trend(r.members, "memory"), spare=6),
            Column("NODE", pod(lambda p: p.node), spare=7, optional=True),
            Column("AGE", pod(lambda p: words.span_of(now - p.created)), spare=4, optional=True),
            Column("WHY", _why, least=24, spare=3, optional=True, prose=True),
        ]

    def text(self) -> str:
        """The names of the marked gateways, or of those under the cursor."""
        return "\n".join(sorted(self.marks or (self.current.names if self.current else ())))


def _why(row: Row) -> Line:
    return [(row.gateway.problem, "dim")] if row.gateway.problem else []
