"""What must hold once the faults have stopped and the fleet has had time to settle."""

from tests.simulation.configs import HALF_WRITTEN, version_on


def untruths(world):
    live = world.lives[0]
    snapshot, ledger = live.engine.snapshot(), world.history()
    revisions = {r["number"]: r for r in ledger["revisions"]}
    kept = {(r["number"], r["version"]) for r in revisions.values() if r["outcome"] != "rejected"}
    yield from (f"r{number} was lost" for number, _ in world.once_valid - kept)
    if not live.met_bug:
        yield from (a.text for a in snapshot.alerts if "internal error:" in a.text)
    if not any(process.met_bug for process in world.processes):
        yield from (r["problem"] for r in ledger["revisions"] if "internal error" in r["problem"])
    if problem := live.engine.not_ready():
        yield f"it is not ready: {problem}"
    if ledger["intent"]:
        yield "a rollout is still on record"
    views = {view.name: view for view in snapshot.gateways}
    held = {id(n.gateway.database or n) for n in world.nodes if n.name in ledger["gateway_pauses"]}
    up = [node for node in world.nodes if not node.down]
    strangers = {version_on(node.gateway) for node in up} <= {None, *world.foreign}
    wanted = revisions[ledger["wanted"]]
    for node in up:
        view, running = views[node.name], version_on(node.gateway)
        said = f"{node.name} runs v{running}, shown as {view.sync} on r{view.revision}"
        if view.revision and revisions[view.revision]["version"] != running:
            yield said
        elif id(node.gateway.database or node) in held:
            continue
        elif view.sync == "in-sync":
            undone = wanted["databases"] and view.revision in ledger["pins"].values()
            if (running != wanted["version"] and not undone) or wanted["outcome"] in (
                "rejected",
                "reverted",
            ):
                yield said
        elif view.sync == "fallback":
            if running == HALF_WRITTEN or running in world.banned():
                yield said
        elif view.sync == "drifted":
            if running not in world.foreign:
                yield said
        # It refused its refill, and the screen shows its answer.
        elif any(
            text in view.problem for by in ledger["refusals"].values() for text in by.values()
        ):
            continue
        # Only strangers are left, or all was reverted: then kongtui asks, and says so.
        elif not (strangers or not ledger["last_valid"]) or not snapshot.alerts:
            yield said
