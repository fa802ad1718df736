"""What is wrong, and which key helps."""

from collections.abc import Sequence
from dataclasses import dataclass

from textual import events
from textual.message import Message

from engine.sync.views import Alert, Snapshot
from engine.sync.words import count
from tui import words
from tui.text import Line, join, spread, width_of, wrap
from tui.widgets.prose import Prose


@dataclass
class AlertClicked(Message):
    alert: Alert | None
    """None for the line that counts the rest."""


def alert_line(alert: Alert) -> Line:
    said = words.said(words.LEVELS[alert.level], alert.text, "" if alert.level == "info" else None)
    place: Line = [(alert.place, "info")] if alert.place else []
    return join([said, place], "  ")


def _all_well(snapshot: Snapshot) -> list[Line]:
    """Says that all is well only if every gateway has just said so."""
    gateways = snapshot.gateways
    if waiting := sum(g.waiting for g in gateways):
        return words.loading(f"Waiting for {waiting:,} of {count(len(gateways), 'gateway')}")
    troubled = any(alert.level != "info" for alert in snapshot.alerts)
    if troubled or not gateways or not all(g.well and not g.stale for g in gateways):
        return []
    everyone = "the gateway is" if len(gateways) == 1 else f"all {len(gateways):,} gateways are"
    if snapshot.fleet.controller and not snapshot.controller_health:
        return words.loading("Reading the controller's health")
    if snapshot.controller_health and snapshot.controller_health.state != "healthy":
        return [words.said(("✓", "good"), f"{everyone.capitalize()} healthy and in sync")]
    return [words.said(("✓", "good"), f"All is well: {everyone} healthy and in sync")]


class Banner(Prose):
    ALLOW_SELECT = False
    _alerts: Sequence[Alert | None] = ()

    def draw(self, snapshot: Snapshot, remedies: Sequence[Line]) -> None:
        """`remedies` has the key for each of the alerts that there is room for."""
        width = self.app.size.width - 2
        rows: list[tuple[Line, Alert | None]] = [(line, None) for line in _all_well(snapshot)]
        for index, (alert, remedy) in enumerate(zip(snapshot.alerts, remedies, strict=False)):
            line = alert_line(alert)
            # The first alert wraps, so that its file and line are not cut off.
            parts = [line] if index else wrap(line, width - width_of(remedy) - 2)[:3]
            rows += [(spread(p, [] if i else remedy, width), alert) for i, p in enumerate(parts)]
        if (more := len(snapshot.alerts) - len(remedies)) > 0:
            hint: Line = [("!", "key"), (" all alerts", "")]
            rows.append((spread([(f"  and {more} more", "dim")], hint, width), None))
        self._alerts = [alert for _, alert in rows]
        self.show([line for line, _ in rows])

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset and offset.y < len(self._alerts):
            self.post_message(AlertClicked(self._alerts[offset.y]))
