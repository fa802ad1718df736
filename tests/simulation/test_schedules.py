"""Random schedules of pushes, faults and crashes. KONGTUI_TEST_SCHEDULES=1000 runs the full set."""

import asyncio
import itertools
import os
from dataclasses import replace
from functools import partial

import pytest

from engine.history.journal import Journal
from engine.history.ledger import Ledger
from engine.options import Probe, RolloutOptions
from engine.sync import binding
from engine.sync.apply.gate import Gate
from engine.sync.decide import admission, desired
from engine.sync.live import observer
from engine.sync.live.compare import Comparer
from engine.sync.loop import autosync, refill
from engine.sync.planning import push
from tests.simulation.configs import config, version_on
from tests.simulation.schedule import run
from tests.simulation.virtual import current_process

SEEDS = range(int(os.environ.get("KONGTUI_TEST_SCHEDULES", 30)))


@pytest.mark.parametrize("seed", SEEDS)
def test_the_fleet_ends_well_or_the_truth_is_told(seed, tmp_path):
    assert run(seed, tmp_path) == []


@pytest.mark.parametrize("first", range(4))
def test_a_bug_at_any_wait_of_a_rollout_leaves_a_whole_fleet(first, tmp_path):
    """Each wait for a thread, the store or a gateway raises in turn, until the push has no more."""
    step = 4 if "KONGTUI_TEST_SCHEDULES" in os.environ else 28
    for wait in itertools.count(first * step // 4, step):
        met = []
        assert run(0, tmp_path / str(wait), partial(push_with_a_bug, wait, met)) == [], wait
        if met != [True]:
            break
    assert wait > 60


async def push_with_a_bug(wait, met, schedule):
    world = schedule.world
    world.options = replace(world.options, rollout=RolloutOptions(probes=(Probe("/app", 200),)))
    await schedule.set_up("3.9", "3.9", "3.9-postgres")
    await world.kill_lives()

    async def push(engine):
        await engine.poll()
        plan = await engine.plan_push()
        current_process().bug_in = wait
        await engine.apply(plan)

    world.save(source := world.folder / "new.json", config(1))
    await world.operate(push, source)
    met.append(world.processes[-1].met_bug)
    if world.history()["intent"]:
        world.violations.append("the push did not end on record")
    await schedule.settle(40)


def test_a_database_that_a_killed_push_had_written_is_not_called_drifted(tmp_path):
    assert run(0, tmp_path, killed_after_its_last_write) == []


async def killed_after_its_last_write(schedule):
    """Before it reads the database back. The next push is refused before it gets there."""
    world = schedule.world
    await schedule.set_up("3.9", "3.9-postgres")
    await world.kill_lives()
    dbless, database = (node.gateway for node in world.nodes)

    async def push(engine):
        await engine.poll()
        await engine.apply(await engine.plan_push())

    written = world.history()["database_written"]
    world.save(source := world.folder / "killed.json", config(1))
    world.operate(push, source)
    for _ in range(20_000):  # Virtual time, in steps shorter than any request.
        await asyncio.sleep(0.0005)
        if world.history()["database_written"] != written:
            break
    await world.processes[-1].kill()
    assert version_on(database) == 1
    await asyncio.sleep(20)
    dbless.fail("odd-refusal", method="POST", path="/config", times=1)
    world.save(source := world.folder / "refused.json", config(2))
    await world.operate(push, source)
    assert world.history()["revisions"][-1]["outcome"] == "rejected"
    await schedule.settle(40)


def write_without_the_lock(patch):
    patch.delitem(admission.RULES, admission.lock_lost)


def skip_the_gate(patch):
    async def let_through(*_):
        pass

    patch.setattr(Gate, "before_write", let_through)


def finish_without_the_lock(patch):
    patch.setattr(Journal, "update_locked", Journal.update)


def keep_the_source(patch):
    patch.setattr(binding, "for_other_fleet", lambda options, *_: options)


def trust_any_gateway(patch):
    patch.setattr(observer, "is_familiar", lambda *_: True)


def forget_verdicts(patch):
    for module in (desired, push):
        patch.setattr(module, "known_bad", lambda ledger, digest: None)
    patch.setattr(autosync, "bad_source", lambda ledger, digest: None)


def ignore_hashes(patch):
    async def never(*_):
        return False

    patch.setattr(Comparer, "has", never)


def ignore_pauses(patch):
    for module in (admission, refill):
        patch.setattr(module, "pause_on", lambda *_: None)


def never_refill(patch):
    patch.setattr(refill.Refill, "_need", lambda *_: None)


def trim_too_much(patch):
    def trim(ledger, running):
        kept = (ledger.wanted, ledger.last_valid)
        ledger.revisions = [r for r in ledger.revisions if r.outcome != "valid" or r.number in kept]

    patch.setattr(Ledger, "trim", trim)


@pytest.mark.parametrize(
    ("sabotage", "first", "caught"),
    [
        (write_without_the_lock, 6, "without the lock"),
        (finish_without_the_lock, 12, "moved the ledger without the lock"),
        (skip_the_gate, 0, "without admission"),
        (keep_the_source, 3, "another fleet's source"),
        (trust_any_gateway, 1, "are another fleet's"),
        (forget_verdicts, 27, "by itself"),
        (ignore_hashes, 9, "which it had"),
        (ignore_pauses, 1, "which is paused"),
        (never_refill, 0, "shown as empty"),
        (trim_too_much, 1, "was lost"),
    ],
)
def test_a_broken_engine_is_caught(sabotage, first, caught, monkeypatch, tmp_path):
    """`first` is a seed whose schedule meets that fault, which saves looking for one."""
    sabotage(monkeypatch)
    seeds = range(first, first + 100)
    assert any(caught in " ".join(run(seed, tmp_path / str(seed))) for seed in seeds)
