import asyncio

import pytest

from engine.errors import Refused
from engine.fleet import Target
from engine.kong.admin import WRITERS, Admin
from engine.kong.database import sender
from engine.kong.database.apply import SyncFailed, apply_sync
from engine.options import AdminOptions
from engine.simulator.transport import Transport
from tests.integration.kong.database.checks import assert_never_open
from tests.integration.kong.database.rig import open_gate

CART = {"name": "cart", "paths": ["/cart"], "plugins": [{"name": "key-auth"}]}
SHOP = {"services": [{"name": "shop", "host": "127.0.0.1", "routes": [CART]}]}
POOL = {"upstreams": [{"name": "pool", "targets": [{"target": "127.0.0.1:9"}]}]}
CROWD = {"consumers": [{"username": f"user-{number}"} for number in range(40)]}


async def failure_of(kong, config, **options):
    plan = await kong.plan(config)
    with pytest.raises(SyncFailed) as failed:
        await kong.apply(plan, **options)
    return failed.value


async def test_a_rejection_names_the_entity_and_is_undone(kong):
    await kong.sync(POOL)
    start = await kong.rows()
    bad = {**CART, "plugins": [{"name": "key-auth", "config": {"key_names": 5}}]}
    failure = await failure_of(kong, {**CROWD, "routes": [bad]})
    assert (failure.rejected, failure.stopped, failure.left) == (True, None, [])
    assert (failure.entity.fields["name"], failure.reply.status) == ("key-auth", 400)
    assert "plugin key-auth on route cart" in failure.message
    assert await kong.rows() == start


async def test_a_plugin_that_does_not_fit_its_route_is_refused_before_the_route_opens(kong):
    stream = {"protocols": ["tcp"], "destinations": [{"port": 9}], "plugins": CART["plugins"]}
    plan = await kong.plan({"routes": [stream]})
    *_, last = plan.writes
    assert last.new["destinations"] == [{"port": 9}]
    assert [write.type for write in plan.writes] == ["routes", "plugins", "routes"]


@pytest.mark.parametrize("fault", [429, 500, 503, "reset", "apply-then-reset"])
@pytest.mark.parametrize("method", ["PUT", "POST", "DELETE"])
async def test_a_passing_failure_is_retried(faulty, fault, method):
    await faulty.sync(SHOP)
    faulty.gateway.fail(fault, method=method, times=1)
    plan = await faulty.sync(POOL)
    assert len(faulty.admin.writes) == len(plan.writes) + 1


async def test_a_write_that_was_made_but_never_answered_is_found(faulty):
    plan = await faulty.plan(POOL)
    faulty.gateway.fail("apply-then-hang", method="POST", times=1)
    faulty.admin.timeout = 1
    await faulty.apply(plan)
    assert await faulty.holds(POOL)


async def test_a_write_whose_every_answer_is_lost_is_undone_too(faulty):
    start = await faulty.rows()
    faulty.gateway.fail("apply-then-reset", method="PUT", path="/plugins")
    failure = await failure_of(faulty, {"plugins": [{"name": "key-auth"}]})
    assert (failure.rejected, failure.left) == (False, [])
    assert await faulty.rows() == start


async def test_an_update_that_never_got_through_needs_no_undo(faulty):
    await faulty.sync({"consumers": [{"username": "a"}]})
    faulty.gateway.fail(503, method="PUT")
    failure = await failure_of(faulty, {"consumers": [{"username": "a", "custom_id": "7"}]})
    assert (failure.rejected, failure.left) == (False, [])


async def test_a_repeated_500_is_a_rejection_unless_reads_fail_too(faulty):
    faulty.gateway.fail(500, method="PUT", path="/routes")
    failure = await failure_of(faulty, SHOP)
    assert (failure.rejected, failure.entity.key, failure.left) == (True, "cart", [])
    plan = await faulty.plan(POOL)
    faulty.gateway.fail(500)
    with pytest.raises(SyncFailed) as failed:
        await faulty.apply(plan)
    assert (failed.value.rejected, failed.value.left) == (False, ["upstream pool"])


@pytest.mark.parametrize("fault", [401, "html"])
async def test_an_answer_that_is_not_kongs_verdict_is_no_rejection(faulty, fault):
    faulty.gateway.fail(fault, method="PUT", path="/routes")
    failure = await failure_of(faulty, SHOP)
    assert (failure.rejected, failure.left) == (False, [])
    assert await faulty.all("services") == []


async def test_the_gate_stops_the_sync_at_its_next_write_and_not_the_undo(kong):
    start, pause, asked = await kong.rows(), Refused("The fleet is paused."), []

    async def gate():
        asked.append(1)
        if len(asked) > 15:
            raise pause

    failure = await failure_of(kong, CROWD, gate=gate)
    assert (failure.stopped, failure.rejected, failure.left) == (pause, False, [])
    assert [method for method, _, _ in kong.admin.writes] == ["PUT"] * 15 + ["DELETE"] * 15
    assert await kong.rows() == start


async def test_the_undo_gate_ends_the_undo_and_what_stays_is_listed(kong):
    lost = Refused("The lock was lost.")

    def allowing(writes):
        allowed = iter(range(writes))

        async def gate():
            if next(allowed, None) is None:
                raise lost

        return gate

    failure = await failure_of(kong, CROWD, gate=allowing(15), undo_gate=allowing(4))
    assert [method for method, _, _ in kong.admin.writes] == ["PUT"] * 15 + ["DELETE"] * 4
    assert failure.undo_stopped is lost
    assert failure.left == sorted(f"consumer {c['username']}" for c in await kong.all("consumers"))


@pytest.mark.parametrize(("method", "after"), [("PUT", 15), ("POST", 0), ("DELETE", 0)])
async def test_a_sync_rides_out_a_short_database_outage(faulty, monkeypatch, method, after):
    monkeypatch.setattr(sender, "LONGEST_OUTAGE", 15)
    await faulty.sync(SHOP)
    faulty.gateway.fail("database-outage", method=method, after=after, times=1, seconds=0.3)
    await faulty.sync({**CROWD, **POOL})


async def test_a_long_database_outage_is_named_with_all_that_may_be_written(faulty):
    faulty.gateway.fail("database-outage", method="PUT", after=15, times=1, seconds=600)
    failure = await failure_of(faulty, CROWD)
    assert not failure.rejected
    assert "its database may be down" in failure.message
    written = {f"consumer {row['username']}" for row in faulty.gateway.tables["consumers"].values()}
    assert len(written) == 16
    assert written <= set(failure.left)


async def test_an_undo_goes_on_past_what_it_cannot_do_and_keeps_that_guarded(faulty):
    guarded = {"services": [{**SHOP["services"][0], "plugins": [{"name": "jwt"}]}]}
    await faulty.sync({"upstreams": [{"name": "old"}]})
    faulty.gateway.fail(400, method="DELETE", path="/routes")
    faulty.gateway.fail(400, method="DELETE", path="/upstreams")
    failure = await failure_of(faulty, {**guarded, **CROWD})
    assert failure.left == [
        "plugin jwt on service shop",
        "plugin key-auth on route cart",
        "route cart",
        "service shop",
    ]
    assert await faulty.all("consumers") == []
    assert len(await faulty.all("plugins")) == 2


async def test_an_undo_keeps_a_route_shut_if_its_guard_cannot_be_restored(faulty):
    await faulty.sync(SHOP)
    start = await faulty.rows()
    faulty.gateway.fail(400, method="DELETE", path="/services")
    faulty.gateway.fail(400, method="PUT", path="/plugins")
    failure = await failure_of(faulty, {})
    assert failure.left == ["plugin key-auth on route cart", "route cart"]
    assert_never_open(faulty.admin.moments, start)
    faulty.gateway.clear_faults()
    await faulty.sync(SHOP)


async def test_an_undo_gives_up_on_a_gateway_that_is_gone(faulty):
    faulty.gateway.fail(503, method="PUT", after=35)
    faulty.gateway.fail(503, method="DELETE")
    failure = await failure_of(faulty, CROWD)
    assert len(failure.left) == 35
    assert (
        len({path for method, path, _ in faulty.admin.writes if method == "DELETE"}) < 2 * WRITERS
    )


async def test_ten_writes_are_in_flight_and_progress_counts_them(faulty):
    in_flight, most, seen = set(), [], []

    class Counting(Transport):
        async def handle_async_request(self, request):
            in_flight.add(request)
            most.append(len(in_flight))
            await asyncio.sleep(0)
            in_flight.remove(request)
            return await super().handle_async_request(request)

    target = Target("kong", "http://kong:8001", dial=lambda _: Counting(faulty.gateway))
    admin = Admin(target, AdminOptions(), read_only=False, timeout=20)
    plan = await faulty.plan(CROWD)
    await apply_sync(admin, plan, gate=open_gate, progress=lambda *count: seen.append(count))
    assert max(most) == WRITERS
    assert seen == [(done, 40) for done in range(41)]
