"""One fleet in the overview of all, as it is shown."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from engine.errors import KongtuiError
from engine.history.ledger import Revision
from engine.options import KnownFleet
from engine.sync.views import Snapshot

Level = Literal["error", "warning", "waiting", "well"]
_LEVELS = ("error", "warning", "waiting", "well")


@dataclass(frozen=True)
class FleetRow:
    place: KnownFleet
    """Its name, and how to open it."""
    snapshot: Snapshot | None = None
    error: KongtuiError | None = None
    """Why it could not be opened. With neither this nor a snapshot, it is still being found."""

    @property
    def name(self) -> str:
        return self.place.name

    @property
    def level(self) -> Level:
        snapshot = self.snapshot
        if not snapshot:
            return "error" if self.error else "waiting"
        levels = {alert.level for alert in snapshot.alerts}
        if "error" in levels:
            return "error"
        unwell = [g for g in snapshot.gateways if g.stale or not g.well]
        if "warning" in levels or any(not gateway.waiting for gateway in unwell):
            return "warning"
        return "waiting" if unwell else "well"

    @property
    def rank(self) -> tuple[int, str]:
        return _LEVELS.index(self.level), self.name

    @property
    def problem(self) -> str:
        if self.error:
            return " ".join(self.error.message.split())
        alerts = self.snapshot.alerts if self.snapshot else ()
        return alerts[0].text if alerts else ""

    @property
    def revision(self) -> Revision | None:
        """What most of its gateways run."""
        if not self.snapshot:
            return None
        counts = Counter(g.revision for g in self.snapshot.gateways if g.revision)
        number = max(counts, key=lambda n: (counts[n], n), default=None)
        return next((r for r in self.snapshot.revisions if r.number == number), None)

    @property
    def cells(self) -> dict[str, str]:
        """By the title of their columns. What is not known is empty."""
        snapshot, revision = self.snapshot, self.revision
        if not snapshot:
            return dict.fromkeys(COLUMNS, "")
        gateways = snapshot.gateways
        known = [gateway for gateway in gateways if not gateway.waiting and not gateway.stale]
        paused = sum(gateway.pause is not None for gateway in gateways)
        texts = (
            str(len(gateways)),
            " ".join(sorted({gateway.version for gateway in gateways if gateway.version})),
            f"{sum(gateway.health == 'healthy' for gateway in known)}/{len(gateways)}",
            f"{sum(gateway.sync == 'in-sync' for gateway in known)}/{len(gateways)}",
            "yes" if snapshot.pause else f"{paused}/{len(gateways)}" if paused else "no",
            f"r{revision.number}" if revision else "",
            revision.commit.short if revision and revision.commit else "",
        )
        return dict(zip(COLUMNS, texts, strict=True))


COLUMNS = ("GATEWAYS", "VERSIONS", "HEALTHY", "IN SYNC", "PAUSED", "REVISION", "COMMIT")
