"""A large sync creates rows with POST, and ends as it would with PUT."""

import random

import pytest

from engine.kong.database import apply
from engine.kong.database.apply import SyncFailed
from tests.integration.kong.database.checks import assert_has
from tests.integration.kong.database.configs import SEEDS, random_config

CROWD = {"consumers": [{"username": f"user-{number}"} for number in range(5)]}


@pytest.fixture(autouse=True)
def _always_bulk(monkeypatch):
    monkeypatch.setattr(apply, "BULK", 0)


@pytest.mark.usefixtures("_no_sockets")
@pytest.mark.parametrize("seed", SEEDS)
async def test_any_config_is_reached_with_no_second_try(kong, seed):
    chance = random.Random(f"bulk {seed} {kong.release}")
    for _ in range(4):
        wanted = random_config(chance, kong.release)
        plan = await kong.sync(wanted)
        assert_has(await kong.rows(), wanted)
        assert len(kong.admin.writes) == len(plan.writes)


async def test_a_row_that_has_come_since_the_plan_is_written_with_put(kong):
    plan = await kong.plan(CROWD)
    await kong.add("/consumers", id=plan.writes[0].id, username="early")
    await kong.apply(plan)
    assert sorted(method for method, _, _ in kong.admin.writes) == ["POST"] * 5 + ["PUT"]
    assert await kong.holds(CROWD)


async def test_a_row_whose_answer_was_lost_is_undone_too(faulty):
    faulty.gateway.fail("apply-then-reset", method="POST", times=1)
    faulty.gateway.fail(401, method="PUT")
    with pytest.raises(SyncFailed) as failed:
        await faulty.apply(await faulty.plan(CROWD))
    assert (failed.value.left, await faulty.all("consumers")) == ([], [])
