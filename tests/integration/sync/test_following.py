"""Auto-sync and its source, as people and tools really change it."""

import os

import pytest

from engine.errors import Refused
from tests.support.configs import posts, routes_on, save, shop
from tests.support.waiting import until

MANY = [f"/route-{n}" for n in range(20)]


def service(name):
    routes = [{"name": name, "paths": [f"/{name}"]}]
    return {"_format_version": "3.0", "services": [{"name": name, "host": "a", "routes": routes}]}


async def test_a_checkout_that_touches_many_files_is_one_push(bench):
    (gateway,) = await bench.gateways("3.9")
    folder = bench.folder / "kong"
    (folder / "teams").mkdir(parents=True)
    (folder / ".git").mkdir()
    (folder / ".git" / "junk.yaml").write_text("not: [config")
    (folder / "README.md").write_text("# not config")
    save(folder / "a.yaml", service("a"))
    engine = await bench.live(sources=(str(folder),))
    await bench.lands(engine, 1)
    for name in "bcde":
        save(folder / "teams" / f"{name}.yml", service(name))
        await bench.polls(gateway, 2)
    await bench.lands(engine, 2)
    assert (routes_on(gateway), posts(gateway)) == (list("abcde"), [2])


async def test_the_symlink_swap_of_a_mounted_configmap_is_followed(bench):
    (gateway,) = await bench.gateways("3.9")
    mount = bench.folder / "mount"

    def publish(stamp, document):
        (mount / stamp).mkdir(parents=True)
        save(mount / stamp / "kong.yaml", document)
        (mount / "..next").symlink_to(stamp)
        os.replace(mount / "..next", mount / "..data")

    publish("..one", shop())
    (mount / "kong.yaml").symlink_to("..data/kong.yaml")
    engine = await bench.live(sources=(str(mount),))
    await bench.lands(engine, 1)
    publish("..two", shop("/new"))
    await bench.lands(engine, 2)
    assert routes_on(gateway) == ["new"]


async def test_a_file_that_is_briefly_gone_or_half_written_leaves_no_trace(bench):
    (gateway,) = await bench.gateways("3.9")
    engine = await bench.live(shop())
    await bench.lands(engine, 1)
    bench.file.unlink()
    await bench.polls(gateway, 3)
    bench.file.write_text("services: [{name: sh")
    await bench.polls(gateway, 3)
    bench.edit(shop("/new"))
    await bench.lands(engine, 2)
    assert await bench.outcomes() == {1: "valid", 2: "valid"}


async def test_a_file_that_stays_gone_is_reported_and_changes_nothing(bench):
    (gateway,) = await bench.gateways("3.9")
    engine = await bench.live(shop())
    await bench.lands(engine, 1)
    bench.file.unlink()
    await bench.alert(engine, "Cannot read")
    assert (posts(gateway), await bench.outcomes()) == ([1], {1: "valid"})


@pytest.mark.parametrize(
    ("smaller", "says"), [("", "no entities"), (shop(*MANY[:10]), "delete 10 of 20 routes")]
)
async def test_an_empty_or_much_smaller_source_stops_live_sync(bench, smaller, says):
    (gateway,) = await bench.gateways("3.9")
    engine = await bench.live(shop(*MANY))
    await bench.lands(engine, 1)
    bench.edit(smaller)
    await bench.alert(engine, says)
    plan = await engine.plan_push()
    with pytest.raises(Refused, match=says):
        await engine.apply(plan)
    assert posts(gateway) == [1]

    assert (await engine.apply(plan, allow_deletes=True)).ok
    assert len(routes_on(gateway)) == (10 if smaller else 0)
    await until(lambda: not engine.snapshot().alerts)


async def test_a_handful_of_deletes_needs_no_leave(bench):
    await bench.gateways("3.9")
    await bench.push(shop(*MANY[:6]))
    assert (await bench.push(shop(MANY[0]))).ok


async def test_an_operators_push_stands_until_the_source_changes(bench):
    (gateway,) = await bench.gateways("3.9")
    engine = await bench.live(shop())
    await bench.lands(engine, 1)
    await bench.push(shop("/by-hand"))
    bench.edit("# only a comment is new\n" + bench.file.read_text())
    await bench.polls(gateway, 25)
    assert routes_on(gateway) == ["by-hand"]
    await bench.alert(engine, "differs from r2")
    bench.edit(shop("/new"))
    await bench.lands(engine, 3)


async def test_a_change_waits_for_a_resume_while_the_fleet_is_still_kept(bench):
    a, b = await bench.gateways("3.9", "3.9")
    engine = await bench.live(shop())
    await bench.lands(engine, 1)
    other = await bench.open()
    await other.pause(reason="freeze")
    bench.edit(shop("/new"))
    await bench.alert(engine, "differs from r1")
    b.restart()
    await until(lambda: routes_on(b))
    assert (routes_on(a), routes_on(b)) == (["orders"], ["orders"])
    await other.resume()
    await bench.lands(engine, 2)


async def test_rejected_content_is_not_sent_again_by_itself(bench):
    (gateway,) = await bench.gateways("3.9")
    await bench.push(shop())
    gateway.rejecting = True
    engine = await bench.live(shop("/new"))
    await bench.shows(engine, "fallback")
    gateway.rejecting = False
    await bench.close(engine)
    await bench.shows(await bench.live(), "fallback")
    await bench.polls(gateway)
    assert (posts(gateway), routes_on(gateway)) == ([2], ["orders"])


async def test_a_file_that_comes_back_unchanged_is_no_change(bench):
    (gateway,) = await bench.gateways("3.9")
    engine = await bench.live(shop())
    await bench.lands(engine, 1)
    await bench.push(shop("/hotfix"))
    bench.file.unlink()
    await bench.alert(engine, "Cannot read")
    bench.edit(shop())
    await bench.alert(engine, "differs from r2")
    assert routes_on(gateway) == ["hotfix"]


async def test_the_guard_holds_while_every_gateway_is_empty(bench):
    (gateway,) = await bench.gateways("3.9")
    await bench.push(shop(*MANY))
    gateway.restart()
    with pytest.raises(Refused, match="19 of 20"):
        await bench.push(shop(MANY[0]))
