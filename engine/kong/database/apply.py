"""Applying a plan, and undoing it if it cannot be finished."""

from collections.abc import Callable, Iterator

from engine.config.finding import errors
from engine.config.hashes import HASHED_FIELD
from engine.config.model import Entity
from engine.errors import KongtuiError, Refused
from engine.kong.admin import WRITERS, Admin
from engine.kong.database.guards import reaches
from engine.kong.database.hashes import needs_plain
from engine.kong.database.layout import GUARDS, Layout, State, parent_id
from engine.kong.database.order import order_writes
from engine.kong.database.pace import Pace
from engine.kong.database.plan import SyncPlan
from engine.kong.database.sender import Failure, Gate, Sender
from engine.kong.database.writes import Write
from engine.kong.replies import Reply

BULK = 200
"""In writes. In a smaller sync, the quicker way to create a row would not be noticed."""


class SyncFailed(KongtuiError):
    """The plan was not finished. All of it was undone, except what `left` lists."""

    def __init__(
        self, plan: SyncPlan, failure: Failure, left: list[str], undo_stopped: KongtuiError | None
    ) -> None:
        write, error = failure.write, failure.error
        self.rejected = failure.rejected
        self.stopped: KongtuiError | None = error if failure.stopped else None
        self.entity: Entity | None = None if failure.stopped else plan.sources.get(write.ref)
        self.reply: Reply | None = failure.reply
        self.left = left
        self.undo_stopped = undo_stopped
        label = plan.label(write.ref, write.row)
        if failure.stopped:
            cause, hint = error.message, error.hint
        elif failure.rejected and failure.reply:
            cause = f"Kong answered {failure.reply.status} to the write of {label}"
            hint = "Fix that entity, then push again."
        else:
            cause, hint = f"The write of {label} failed: {error.message}", error.hint
        super().__init__(cause, hint)


async def apply_sync(
    admin: Admin,
    plan: SyncPlan,
    *,
    gate: Gate,
    progress: Callable[[int, int], None],
    undo_gate: Gate | None = None,
    lag: float = 0.0,
) -> None:
    """`gate` raises to stop the sync. `progress` is told the writes made, and their total.

    A stopped sync is undone. `undo_gate` raises to stop that too, so that nothing more is written.
    `lag` is the gateway's `proxy_lag`. Without it, only the database sees the writes in order.
    """
    if found := errors(plan.findings):
        raise Refused(found[0].message, found[0].hint)
    sender = Sender(admin, plan.start, plan.layout, plan.plain, bulk=len(plan.writes) >= BULK)
    pace = Pace(lag)
    failures: list[Failure] = []
    done, total = 0, len(plan.writes)

    async def write_all(queue: Iterator[Write]) -> None:
        nonlocal done
        while not failures and (write := next(queue, None)):
            if failure := await sender.send(write, gate):
                failures.append(failure)
            else:
                done += 1
                progress(done, total)

    progress(done, total)
    for stage in plan.stages:
        await pace.run(stage, write_all)
        if failures:
            undo_stopped = await _undo(sender, plan, pace, undo_gate)
            first = next((failure for failure in failures if failure.rejected), failures[0])
            raise SyncFailed(plan, first, _left(sender, plan), undo_stopped)


async def _undo(
    sender: Sender, plan: SyncPlan, pace: Pace, gate: Gate | None
) -> KongtuiError | None:
    """Continues after a failed write, unless so many fail in a row that the gateway must be down.

    Returns the gate's refusal, if that ended it.
    """
    missed: list[Write] = []
    stopped: KongtuiError | None = None
    in_a_row = 0

    async def write_all(queue: Iterator[Write]) -> None:
        nonlocal in_a_row, stopped
        while in_a_row < WRITERS and not stopped and (write := next(queue, None)):
            if any(_relies_on(write, other, plan.layout) for other in earlier):
                missed.append(write)
            elif failure := await sender.send(write, gate):
                missed.append(write)
                in_a_row += 1
                stopped = failure.error if failure.stopped else stopped
            else:
                in_a_row = 0

    sender.reset_outage()
    for stage in order_writes(sender.state, _restorable(sender.state, plan), plan.layout).stages:
        earlier = list(missed)
        if in_a_row < WRITERS and not stopped:
            await pace.run(stage, write_all)
    return stopped


def _restorable(now: State, plan: SyncPlan) -> State:
    """The first state, without the deleted secrets that were known only as hashes."""
    desired = dict(plan.start)
    for entity_type, secret in HASHED_FIELD.items():
        table = desired[entity_type] = dict(plan.start[entity_type])
        for row_id, row in plan.start[entity_type].items():
            current = now[entity_type].get(row_id)
            lost = needs_plain(entity_type, current, row)
            if lost is None or lost in plan.plain:
                continue
            if current and parent_id(current, "consumer") == parent_id(row, "consumer"):
                kept = {name: current[name] for name in (secret, "hash_secret") if name in current}
                table[row_id] = {k: v for k, v in row.items() if k != "hash_secret"} | kept
            else:
                del table[row_id]  # One consumer's secret must never log in as another consumer.
    return desired


def _relies_on(write: Write, missed: Write, layout: Layout) -> bool:
    """Whether `write` could open a route or delete too much, now that `missed` was not made."""
    if write.new is None and missed.old and write.ref in layout.parents(missed.type, missed.old):
        return True
    if missed.type in GUARDS and missed.new:
        if write.type == "routes":
            return bool(write.new and reaches(missed.new, write.new))
        return write.type in GUARDS and write.old is not None and missed.ref != write.ref
    if missed.type == "routes" and missed.old and write.type in GUARDS and write.old:
        return reaches(write.old, missed.old)
    return False


def _left(sender: Sender, plan: SyncPlan) -> list[str]:
    left = []
    for entity_type, now in sender.state.items():
        start = plan.start[entity_type]
        unsure = {row_id for unsure_type, row_id in sender.unsure if unsure_type == entity_type}
        for row_id in start.keys() | now.keys() | unsure:
            if row_id in unsure or start.get(row_id) != now.get(row_id):
                row = start.get(row_id) or now.get(row_id) or {}
                left.append(plan.label((entity_type, row_id), row))
    return sorted(left)
