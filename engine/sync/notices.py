"""What the console and the commands say about a pause and a resume."""

from collections.abc import Sequence

from engine.sync.views import Snapshot
from engine.sync.words import some


def pause_reach(snapshot: Snapshot) -> str | None:
    if snapshot.shares_history:
        return None
    way = " --state cluster shares it with your team." if snapshot.fleet.context else ""
    return (
        f"This pause holds only for a kongtui that uses this state folder ({snapshot.store}). "
        f"It does not stop a colleague who has their own.{way}"
    )


def after_resume(snapshot: Snapshot, gateways: Sequence[str]) -> str | None:
    """What will roll out once the fleet, or these gateways, are resumed."""
    if not gateways:
        return snapshot.next_rollout
    if revision := snapshot.last_valid:
        return f"A running kongtui sends r{revision.number} to {some(gateways)}, if it is behind."
    return None
