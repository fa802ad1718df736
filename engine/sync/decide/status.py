"""Each gateway's sync state, from what it reports and what it should run."""

from collections.abc import Sequence

from engine.history.ledger import Ledger
from engine.sync.decide import desired, majority
from engine.sync.decide.state import LiveState
from engine.sync.views import Sync

_CLOCK_SLACK = 2


def sync_states(gateways: Sequence[LiveState], ledger: Ledger, *, managed: bool) -> dict[str, Sync]:
    up = [gateway for gateway in gateways if gateway.hash and not gateway.empty]
    usual = majority.usual(
        [g.content or g.hash or "" for g in up if g.role != "data_plane"], ledger
    )
    usual_of_data_planes = desired.most(g.hash for g in up if g.role == "data_plane")
    unread = any(gateway.writable and not gateway.content for gateway in up)
    states: dict[str, Sync] = {}
    for gateway in gateways:
        name, content = gateway.name, gateway.content
        wanted = ledger.pins.get(gateway.database or "") or ledger.wanted
        if not gateway.hash:
            states[name] = "unknown"
        elif gateway.role == "data_plane":
            states[name] = _of_data_plane(gateway, usual_of_data_planes, ledger)
        elif wanted and not managed:
            states[name] = against_wanted(gateway, ledger)
        elif gateway.empty:
            # A database that kongtui has no part in is not missing anything.
            states[name] = "in-sync" if gateway.has_database and not up else "empty"
        elif (content or gateway.hash) == usual:
            states[name] = "in-sync"
        else:
            # Different hashes prove nothing, until the contents are read.
            # Under a controller, a tie says only that one of them is wrong.
            known = content and not unread and (usual or not managed)
            states[name] = "drifted" if known else "unknown"
    return states


def against_wanted(gateway: LiveState, ledger: Ledger) -> Sync:
    status, content, wanted = gateway.sync_status, gateway.content, ledger.get(ledger.wanted)
    if gateway.database in ledger.half_written:
        return "pending"
    if not gateway.writable:
        choices = desired.desired_revisions(ledger, None)
        if choices and choices[0].digest == content:
            return "in-sync" if choices[0] == wanted else "fallback"
    elif status.config_key != gateway.config_key:
        return "empty" if gateway.empty else "unknown"
    elif status.has_desired and status.desired:
        pinned = gateway.database in ledger.pins and wanted and not desired.is_bad(wanted)
        if pinned or status.desired.number == ledger.wanted:
            return "in-sync"
        if not gateway.empty:
            return "fallback" if wanted else "pending"
    if gateway.empty:
        return "empty"
    if gateway.on_boot_file:
        return "pending"
    if (
        desired.is_earlier(ledger, content)
        and ledger.drifted.get(gateway.name) != gateway.config_key
    ):
        # It is read once more before it is called drifted.
        return "unknown" if left_sync(gateway, ledger) else "pending"
    return "drifted" if content else "unknown"


def left_sync(gateway: LiveState, ledger: Ledger) -> bool:
    """It seems to have changed with no write of ours, and the ledger does not say so yet."""
    return (
        gateway.node_id is not None
        and ledger.synced.get(gateway.name) == gateway.node_id
        and ledger.drifted.get(gateway.name) != gateway.config_key
        and not (gateway.empty or gateway.may_have_rebooted)
        and gateway.database not in ledger.half_written
        and not any(map(desired.is_unfinished, ledger.with_digest(gateway.content)[:1]))
    )


def refill_need(gateway: LiveState, ledger: Ledger, *, self_heal: bool) -> Sync | None:
    """Why the gateway should be sent its desired revision unasked, if it should."""
    if not gateway.sync_status.desired or not gateway.writable or gateway.loading:
        return None
    state = against_wanted(gateway, ledger)
    if state == "pending" and not (ledger.wanted or gateway.database):
        state = "drifted"  # With nothing wanted, there is nothing to be behind.
    return state if state in ("empty", "pending") or (state == "drifted" and self_heal) else None


def _of_data_plane(gateway: LiveState, usual: str | None, ledger: Ledger) -> Sync:
    if gateway.empty:
        return "empty"
    # It reports to its control plane after each new config, and otherwise every 30 s.
    if not gateway.listing or gateway.listing.last_seen < ledger.database_written - _CLOCK_SLACK:
        return "unknown"
    behind = gateway.listing.sync_status != "normal" or gateway.hash != usual
    return "pending" if behind else "in-sync"
