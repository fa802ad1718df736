"""Each gateway's sync state, from what it reports and what it should run."""

from collections.abc import Mapping

from engine.history.ledger import Ledger
from engine.sync import decide
from engine.sync.gateway import Gateway
from engine.sync.views import Sync

_CLOCK_SLACK = 2


def sync_states(
    contents: Mapping[Gateway, str | None], ledger: Ledger, *, managed: bool
) -> dict[Gateway, Sync]:
    """`contents` has every gateway, with the digest of what it runs where that is known."""
    up = [gateway for gateway in contents if gateway.hash and not gateway.empty]
    usual = decide.most(contents[g] or g.hash for g in up if g.role != "data_plane")
    usual_of_data_planes = decide.most(g.hash for g in up if g.role == "data_plane")
    unread = any(gateway.writable and not contents[gateway] for gateway in up)
    states: dict[Gateway, Sync] = {}
    for gateway, content in contents.items():
        wanted = ledger.pins.get(gateway.database or "") or ledger.wanted
        if not gateway.hash:
            states[gateway] = "unknown"
        elif gateway.role == "data_plane":
            states[gateway] = _of_data_plane(gateway, usual_of_data_planes, ledger)
        elif wanted and not managed:
            states[gateway] = against_wanted(gateway, content, ledger)
        elif gateway.empty:
            # A database that kongtui has no part in is not short of anything.
            states[gateway] = "in-sync" if gateway.has_database and not up else "empty"
        elif (content or gateway.hash) == usual:
            states[gateway] = "in-sync"
        else:
            # Different hashes prove nothing, until the contents are read.
            states[gateway] = "drifted" if content and not unread else "unknown"
    return states


def against_wanted(gateway: Gateway, content: str | None, ledger: Ledger) -> Sync:
    standing, wanted = gateway.standing, ledger.get(ledger.wanted)
    if gateway.database in ledger.half_written:
        return "pending"
    if not gateway.writable:
        goals = decide.goals(ledger, None)
        if goals and goals[0].digest == content:
            return "in-sync" if goals[0] == wanted else "fallback"
    elif standing.mark != gateway.mark:
        return "empty" if gateway.empty else "unknown"
    elif standing.has_goal and standing.goal:
        pinned = gateway.database in ledger.pins and wanted and not decide.is_bad(wanted)
        if pinned or standing.goal.number == ledger.wanted:
            return "in-sync"
        if not gateway.empty:
            return "fallback" if wanted else "pending"
    if gateway.empty:
        return "empty"
    if gateway.on_boot_file or decide.is_earlier(ledger, content):
        return "pending"
    return "drifted" if content else "unknown"


def _of_data_plane(gateway: Gateway, usual: str | None, ledger: Ledger) -> Sync:
    if gateway.empty:
        return "empty"
    # It reports to its control plane after each new config, and otherwise every 30 s.
    if not gateway.listing or gateway.listing.last_seen < ledger.database_written - _CLOCK_SLACK:
        return "unknown"
    behind = gateway.listing.sync_status != "normal" or gateway.hash != usual
    return "pending" if behind else "in-sync"
