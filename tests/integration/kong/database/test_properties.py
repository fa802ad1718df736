"""For any two configs. KONGTUI_TEST_SEEDS tries more of them."""

import random

import pytest

from engine.config.diff import same
from engine.kong.database.apply import SyncFailed
from tests.integration.kong.database.checks import assert_has, assert_never_open
from tests.integration.kong.database.configs import SEEDS, random_config
from tests.integration.kong.database.rig import Killed

pytestmark = pytest.mark.usefixtures("_no_sockets")


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_plan_leads_from_any_config_to_any_other_and_never_opens_a_route(kong, seed):
    chance = random.Random(f"reach {seed} {kong.release}")
    start = await kong.rows()
    for _ in range(6):
        wanted = random_config(chance, kong.release)
        plan = await kong.sync(wanted)
        end = await kong.rows()
        assert_has(end, wanted)
        assert_never_open(kong.admin.moments, start, end)
        assert same(plan.after, await kong.config())
        assert await kong.holds(wanted)
        start = end


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_failure_at_any_write_is_undone_and_never_opens_a_route(kong, seed):
    chance = random.Random(f"undo {seed} {kong.release}")
    old, new = random_config(chance, kong.release), random_config(chance, kong.release)
    await kong.sync(old)
    start, moments = await kong.rows(), []
    plan = await kong.plan(new, passwords=[old])
    for at in range(len(plan.writes)):
        with pytest.raises(SyncFailed) as failed:
            await kong.apply(plan, refuse=at)
        assert (failed.value.rejected, failed.value.left) == (True, [])
        assert await kong.rows() == start
        moments += kong.admin.moments
    await kong.apply(plan)
    assert_never_open(moments, start, await kong.rows())


@pytest.mark.parametrize("seed", SEEDS)
async def test_after_a_kill_at_any_write_either_config_can_be_reached(kong, seed):
    chance = random.Random(f"kill {seed} {kong.release}")
    old = random_config(chance, kong.release)
    await kong.sync(old)
    for _ in range(6):
        new = random_config(chance, kong.release)
        plan = await kong.plan(new)
        with pytest.raises(ExceptionGroup) as failed:
            await kong.apply(plan, kill=chance.randrange(len(plan.writes)))
        assert failed.group_contains(Killed)
        old = chance.choice([old, new])
        await kong.sync(old)
        assert_has(await kong.rows(), old)


@pytest.mark.parametrize("seed", SEEDS)
async def test_syncing_what_was_there_before_reverts_a_plan(kong, seed):
    chance = random.Random(f"revert {seed} {kong.release}")
    old = random_config(chance, kong.release)
    await kong.sync(old)
    for _ in range(3):
        plan = await kong.sync(random_config(chance, kong.release))
        await kong.sync(plan.before, passwords=[old])
        assert same(plan.before, await kong.config(), ids=False)
        assert await kong.holds(plan.before)
