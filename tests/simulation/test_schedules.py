"""Random schedules of pushes, faults and crashes. KONGTUI_TEST_SCHEDULES=1000 runs the full set."""

import os

import pytest

from engine.history.ledger import Ledger
from engine.sync.decide import admission, desired
from engine.sync.live.compare import Comparer
from engine.sync.loop import refill
from engine.sync.planning import push
from tests.simulation.schedule import run

# A verdict or a revert while a push is planned, and a node that dies in a shared database's sync.
RARE = (470, 571, 773)
SEEDS = sorted({*range(int(os.environ.get("KONGTUI_TEST_SCHEDULES", 30))), *RARE})


@pytest.mark.parametrize("seed", SEEDS)
def test_the_fleet_ends_well_or_the_truth_is_told(seed, tmp_path):
    assert run(seed, tmp_path) == []


def forget_verdicts(patch):
    for module in (desired, push):
        patch.setattr(module, "barred", lambda ledger, digest: None)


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
        (forget_verdicts, 23, "by itself"),
        (ignore_hashes, 8, "which it had"),
        (ignore_pauses, 10, "which is paused"),
        (never_refill, 0, "shown as empty"),
        (trim_too_much, 1, "was lost"),
    ],
)
def test_a_broken_engine_is_caught(sabotage, first, caught, monkeypatch, tmp_path):
    """`first` is a seed whose schedule meets that fault, which saves looking for one."""
    sabotage(monkeypatch)
    seeds = range(first, first + 100)
    assert any(caught in " ".join(run(seed, tmp_path / str(seed))) for seed in seeds)
