"""One team's error holds back that team's entities, and the rest is pushed."""

import json
from copy import deepcopy

import pytest

from engine.config.edit import SetFields
from engine.config.finding import errors
from engine.simulator.wire import json_reply
from tests.support.configs import save
from tests.support.waiting import until

BOTH_MODES = pytest.mark.parametrize("profile", ["3.9", "3.9-postgres"])
KEY_AUTH = {"name": "key-auth"}


def team(name, *routes, **fields):
    own = [{"name": name, "paths": [f"/{name}"]}, *routes]
    service = {"name": name, "host": f"{name}.example", "routes": own, **deepcopy(fields)}
    return {"_format_version": "3.0", "services": [service]}


def route(name, path=None, **fields):
    return {"name": name, "paths": [path or f"/{name}"], **fields}


class Teams:
    """A folder with a file for each team. Only `pay` has a guard."""

    def __init__(self, bench, gateway):
        self.bench, self.gateway, self.folder = bench, gateway, bench.folder / "kong"
        self.options = {"sources": (str(self.folder),), "isolate": True}
        self.folder.mkdir()
        self.save(pay=team("pay", plugins=[KEY_AUTH]), shop=team("shop"), blog=team("blog"))

    def save(self, **files):
        for name, document in files.items():
            save(self.folder / f"{name}.yaml", document)

    async def plan(self, **files):
        self.save(**files)
        self.engine = await self.bench.ready(**self.options)
        return await self.engine.plan_push([])

    async def push(self, **files):
        plan = await self.plan(**files)
        assert errors(plan.findings) == []
        assert (await self.engine.apply(plan)).ok
        return {(held.type, held.name.rpartition("/")[2]): held.kept for held in plan.held}

    async def blocked(self, **files):
        plan = await self.plan(**files)
        assert plan.blocked
        return next(f.message for f in plan.findings if f.rule == "not-isolated")

    async def answers(self, *paths):
        """For each, the route that takes it to a backend, or Kong's own status."""
        replies = [await self.gateway.handle("proxy", "GET", path) for path in paths]
        return [json.loads(r.body)["route"] if r.status == 200 else r.status for r in replies]


@pytest.fixture
def profile():
    return "3.9"


@pytest.fixture
async def teams(bench, profile):
    made = Teams(bench, *await bench.gateways(profile))
    assert await made.push() == {}
    return made


@BOTH_MODES
async def test_a_broken_guard_keeps_its_old_version_and_other_teams_go_on(teams):
    typo = team("pay", route("refunds"), plugins=[{"name": "key-auht"}])
    assert await teams.push(pay=typo, shop=team("shop", route("cart"))) == {
        ("plugins", "key-auht on service pay"): "absent",
        ("plugins", "key-auth on service pay"): "last-valid",
        ("routes", "refunds"): "absent",
    }
    assert await teams.answers("/pay", "/refunds", "/cart") == [401, 404, "cart"]
    assert await teams.push(pay=team("pay", route("refunds"), plugins=[KEY_AUTH])) == {}
    assert await teams.answers("/refunds") == [401]
    assert teams.engine.snapshot().held == ()


async def test_a_broken_route_holds_no_other_route_of_its_service(teams):
    broken = team("shop", route("cart"), route("sale", "no-slash"))
    assert await teams.push(shop=broken) == {("routes", "sale"): "absent"}
    assert await teams.answers("/cart") == ["cart"]


async def test_a_held_route_keeps_the_guard_that_was_to_move_onto_it(teams):
    moved = team("pay")
    moved["services"][0]["routes"][0] |= {"plugins": [KEY_AUTH], "strip_path": "maybe"}
    await teams.push(pay=moved)
    assert await teams.answers("/pay") == [401]


@pytest.mark.parametrize("renamed", [route("cart2", "cart"), {"paths": ["cart"]}])
async def test_a_route_that_a_broken_one_replaces_is_not_deleted(teams, renamed):
    await teams.push(shop=team("shop", route("cart")))
    assert (await teams.push(shop=team("shop", renamed)))["routes", "cart"] == "last-valid"
    assert await teams.answers("/cart") == ["cart"]


async def test_a_new_route_that_would_take_a_held_routes_requests_is_held_too(teams):
    broken = team("pay", plugins=[KEY_AUTH], retries="many")
    held = await teams.push(pay=broken, blog=team("blog", route("help", "/pay/help"), route("new")))
    assert held == {("services", "pay"): "last-valid", ("routes", "help"): "absent"}
    assert await teams.answers("/pay/help", "/new") == [401, "new"]


async def test_a_new_open_route_does_not_take_the_requests_of_a_guarded_one_that_stays_out(teams):
    admin = route("admin", "/v2/admin", plugins=[KEY_AUTH | {"config": {"typo": 1}}])
    await teams.push(shop=team("shop", admin, route("v2")))
    assert await teams.answers("/v2/admin") == [404]


async def test_a_service_does_not_move_to_an_upstream_that_stays_out(teams):
    pool = {"name": "shop.pool", "targets": [{"target": "10.0.0.1:80", "weight": "all"}]}
    held = await teams.push(shop=team("shop", host="shop.pool") | {"upstreams": [pool]})
    assert (held["upstreams", "shop.pool"], held["services", "shop"]) == ("absent", "last-valid")


@BOTH_MODES
@pytest.mark.parametrize("text", ["services: [", "servcies: 1", "\0"])
async def test_a_file_that_cannot_be_read_holds_what_it_last_defined(teams, text):
    await teams.push(shop=team("shop", route("sale")))
    for _ in range(2):  # The second time, history must still know what the file had.
        held = await teams.push(pay=text, shop=team("shop", route("cart")))
        assert {name for _, name in held} == {"pay.yaml", "pay", "key-auth on service pay"}
        assert await teams.answers("/pay", "/cart", "/sale") == [401, "cart", 404]
    await teams.push(shop=team("shop"))
    assert await teams.answers("/pay", "/cart") == [401, 404]


async def test_an_override_stays_and_the_files_are_still_known(bench, teams):
    await teams.push(shop=team("shop", route("sale")))
    engine = await bench.ready()
    assert (await engine.apply(await engine.plan_edit(SetFields("services/pay", ["retries=1"])))).ok
    await teams.push(pay="[", shop=team("shop"))
    assert await teams.answers("/pay", "/sale") == [401, 404]
    assert [override.name for override in teams.engine.snapshot().overrides] == ["pay"]


async def test_the_files_are_known_in_another_checkout(teams):
    await teams.push(shop=team("shop", route("sale")))
    teams.folder = teams.folder.rename(teams.folder.with_name("elsewhere"))
    teams.options["sources"] = (str(teams.folder),)
    await teams.push(pay="[", shop=team("shop"))
    assert await teams.answers("/pay", "/sale") == [401, 404]


async def test_what_moves_into_a_broken_file_is_not_deleted(teams):
    await teams.push(shop=team("shop", route("sale")))
    await teams.push(blog="routes: [{name: sale, paths: [", shop=team("shop"))
    assert await teams.answers("/sale", "/blog") == ["sale", "blog"]


async def test_a_key_that_two_consumers_have_stays_with_the_first(teams):
    def consumer(name):
        return {"consumers": [{"username": name, "keyauth_credentials": [{"key": "s3cret-key"}]}]}

    await teams.push(zoe=consumer("zoe"))
    await teams.push(ann=consumer("ann"), shop=team("shop", route("cart")))
    tables = teams.gateway.tables
    (key,) = tables["keyauth_credentials"].values()
    assert tables["consumers"][key["consumer"]["id"]]["username"] == "zoe"
    assert "s3cret-key" not in str(teams.engine.snapshot().held)


@pytest.mark.parametrize("plugin", [{"name": "key-auht"}, KEY_AUTH | {"config": {"typo": 1}}])
async def test_a_broken_global_guard_blocks_the_push(teams, plugin):
    assert "may guard every route" in await teams.blocked(platform={"plugins": [plugin]})


@BOTH_MODES
@pytest.mark.parametrize("field", ["name", "protocols"])
async def test_a_value_of_any_type_is_held_like_any_error(teams, field):
    await teams.push(pay=team("pay", plugins=[KEY_AUTH | {field: [{"a": 1}]}]))
    assert await teams.answers("/pay") == [401]


async def test_a_broken_global_logger_is_held(teams):
    held = await teams.push(platform={"plugins": [{"name": "prometheus", "config": {"typo": 1}}]})
    assert held == {("plugins", "prometheus (global)"): "absent"}


async def test_a_broken_file_with_everyones_defaults_blocks_the_push(teams):
    await teams.push(platform={"_info": {"defaults": {"route": {"strip_path": False}}}})
    assert "settings for the entities of the other files" in await teams.blocked(platform="[")


async def test_without_the_option_the_plan_is_blocked_and_offers_it(teams):
    teams.options["isolate"] = False
    plan = await teams.plan(pay="[")
    assert (plan.blocked, plan.may_isolate) == (True, True)
    assert not (await teams.engine.plan_push([], isolate=True)).blocked


async def test_live_sync_goes_on_tells_what_is_held_and_releases_it(bench, teams):
    engine, before = await bench.live(**teams.options), (teams.folder / "pay.yaml").read_text()
    teams.save(pay="[")
    alert = await bench.alert(engine, "Held back for")
    assert (alert.level, "pay.yaml and 3 more" in alert.text) == ("error", True)
    since = {held.since for held in engine.snapshot().held}
    teams.save(shop=team("shop", route("cart")))
    snapshot = await bench.lands(engine, 2)
    assert {held.since for held in snapshot.held} == since
    assert snapshot.last_valid.held_count == 4
    assert not any("cannot be pushed" in alert.text for alert in snapshot.alerts)
    teams.save(pay=before)
    await until(lambda: not engine.snapshot().alerts)
    await until(lambda: "released" in engine.snapshot().events[0].text)
    texts = [event.text for event in await engine.events(50)]
    told = [text.split(":")[0] for text in texts if "pay.yaml and" in text]
    assert sorted(told) == ["held back", "released"]


async def test_live_sync_isolates_a_source_that_was_blocked_before(bench, teams):
    teams.save(pay=team("pay", retries="many"), shop=team("shop", route("cart")))
    plain = await bench.live(**teams.options | {"isolate": False})
    await bench.alert(plain, "r2 is blocked")
    await bench.close(plain)
    await bench.lands(await bench.live(**teams.options), 3)
    assert await teams.answers("/pay", "/cart") == [401, "cart"]


async def test_a_restart_with_the_same_broken_source_keeps_a_later_push(bench, teams):
    engine = await bench.live(**teams.options)
    teams.save(pay="[")
    await bench.alert(engine, "Held back for")
    await bench.close(engine)
    assert (await bench.push(team("hotfix"), allow_deletes=True)).ok
    await bench.live(**teams.options | {"allow_deletes": True})
    await bench.polls(teams.gateway)
    assert await teams.answers("/hotfix") == ["hotfix"]


@pytest.mark.parametrize("profile", ["3.9-postgres"])
async def test_what_only_kong_refuses_is_held_and_not_sent_again(bench, teams):
    refusal = {"code": 2, "name": "schema violation", "fields": {"name": "not today"}}
    teams.gateway.fail(json_reply(400, refusal), method="PUT", path="/upstreams")
    engine = await bench.live(**teams.options)
    first = (await bench.shows(engine, "in-sync")).last_valid.number
    teams.save(blog=team("blog", route("news")) | {"upstreams": [{"name": "pool"}]})
    (held,) = (await bench.lands(engine, first + 2)).held
    assert (held.name, held.kept, "not today" in held.because) == ("pool", "absent", True)
    teams.save(shop=team("shop", route("cart")))
    assert (await bench.lands(engine, first + 3)).held == (held,)
    assert await teams.answers("/news", "/cart") == ["news", "cart"]
