"""Versions, dbmodes and roles side by side."""

from collections import Counter

import pytest

from engine.errors import BadInput, KongtuiError
from engine.simulator.gateway import Database, Gateway
from tests.support.configs import line_of, posts, routes_on, shop
from tests.support.waiting import until

ALL = ("2.8", "3.4", "3.9", "2.8-postgres", "3.4-postgres", "3.9-postgres")
REALM = shop(plugins=[{"name": "key-auth", "config": {"realm": "shop"}}])


def custom(**fields):
    config = {"type": "record", "fields": [{name: rules} for name, rules in fields.items()]}
    return {"team-auth": {"fields": [{"config": config}]}}


async def admin(gateway, method, path, body="{}"):
    headers = {"Content-Type": "application/json"}
    reply = await gateway.handle("admin", method, path, headers, body.encode())
    assert reply.status < 300, reply.body


def names_of(gateway, table):
    return sorted(row["name"] for row in gateway.tables[table].values())


async def test_one_file_reaches_all_and_a_second_push_writes_nothing(bench):
    gateways = await bench.gateways(*ALL)
    assert (await bench.push(shop())).ok
    assert (await bench.push(shop("/new"))).ok
    before = [len([r for r in g.requests if r.method != "GET"]) for g in gateways]
    assert bench.results(await bench.push(shop("/new"))) == ["unchanged"] * 6
    assert [len([r for r in g.requests if r.method != "GET"]) for g in gateways] == before
    assert (await bench.revert()).ok
    assert [routes_on(gateway) for gateway in gateways] == [["orders"]] * 6
    assert bench.states(await bench.status()) == ["in-sync"] * 6


async def test_a_field_that_some_lack_stops_every_write(bench):
    gateways = await bench.gateways(*ALL)
    outcome = await bench.push(REALM)
    finding = outcome.findings[0]
    older = [bench.name(g) for g in gateways if not g.profile.startswith("3.9")]
    assert sorted(finding.gateways) == sorted(older)
    assert finding.line == line_of(bench.folder / "pushed.yaml", "realm")
    assert "2.8" in finding.message
    assert "3.4" in finding.message
    assert posts(*gateways) == [0] * 6


async def test_a_newcomer_gets_the_newest_revision_that_it_can_take(bench):
    new, old = await bench.gateways("3.9", "3.4")
    await bench.push(shop("/first"), only=[new])
    await bench.push(shop("/second"), only=[new])
    await bench.push(REALM, only=[new])
    engine = await bench.live()
    await bench.shows(engine, "in-sync", "fallback")
    await bench.alert(engine, "Conflict")
    assert (routes_on(old), bench.view(engine.snapshot(), old).errors) == (["second"], 1)

    old.restart("3.9")  # An upgrade behind the same address.
    await bench.shows(engine, "in-sync", "in-sync")
    await until(lambda: not engine.snapshot().alerts)


async def test_schemas_are_read_once_for_a_profile_and_only_those_needed(bench):
    gateways = await bench.gateways(*["3.9"] * 4)
    await bench.push(shop("/a", "/b", plugins=[{"name": "cors"}]))
    asked = Counter(r.path for g in gateways for r in g.requests if r.path.startswith("/schemas"))
    read = {path: count for path, count in asked.items() if not path.endswith("/validate")}
    assert read == {f"/schemas/{p}": 1 for p in ("services", "routes", "plugins", "plugins/cors")}
    assert [sum(r.path == "/" for r in gateway.requests) for gateway in gateways] == [1] * 4


async def test_only_changed_entities_are_validated_and_equal_ones_once(bench):
    (gateway,) = await bench.gateways("3.9")
    document = shop("/a", "/b", "/c")
    await bench.push(document)
    for route in document["services"][0]["routes"]:
        route["plugins"] = [{"name": "cors", "config": {"max_age": 60}}]
    gateway.requests.clear()
    await bench.push(document)
    assert [r.path for r in gateway.requests if r.path.endswith("/validate")] == [
        "/schemas/plugins/validate"
    ]


async def test_a_custom_plugins_schema_is_each_gateways_own(bench):
    text = {"type": "string"}
    new, old = await bench.gateways(
        Gateway(plugins=custom(pin=text, team=text)), Gateway(plugins=custom(pin=text))
    )
    outcome = await bench.push(shop(plugins=[{"name": "team-auth", "config": {"team": "a"}}]))
    assert outcome.findings[0].gateways == (bench.name(old),)

    typed = '_format_version: "3.0"\nplugins:\n- name: team-auth\n  config: {pin: 012}\n'
    assert (await bench.push(typed)).ok
    assert [row["config"]["pin"] for row in new.tables["plugins"].values()] == ["012"]


async def test_a_secret_that_only_a_custom_schema_marks_stays_masked_with_no_gateway(bench):
    await bench.gateways(Gateway(plugins=custom(sauce={"type": "string", "encrypted": True})))
    await bench.push(shop(plugins=[{"name": "team-auth", "config": {"sauce": "planted-marker"}}]))
    assert (
        "planted-marker" not in (await (await bench.open()).inspector.exporter.for_kong("1")).text
    )


async def test_nodes_of_one_database_are_written_once_and_separate_ones_each(bench):
    shared = Database()
    nodes = await bench.gateways(*(Gateway("3.9-postgres", database=shared) for _ in range(2)))
    (apart,) = await bench.gateways("3.9-postgres")
    outcome = await bench.push(shop())
    assert sorted(bench.results(outcome)) == ["applied", "applied", "unchanged"]
    assert sorted(posts(*nodes)) == [0, *posts(apart)]

    await (await bench.open()).pause([bench.name(nodes[0])])
    assert bench.results(await bench.push(shop("/new"))) == ["skipped", "skipped", "applied"]


async def test_drift_shows_in_a_database_and_other_peoples_entities_are_none(bench):
    (gateway,) = await bench.gateways("3.9-postgres")
    engine = await bench.live(shop())
    await bench.lands(engine, 2)
    first = bench.view(await bench.shows(engine, "in-sync"), gateway)
    assert first.hash_computed
    await admin(gateway, "PUT", "/services/theirs", '{"host": "a"}')
    assert bench.view(await bench.status(), gateway).config_hash == first.config_hash
    await admin(gateway, "PATCH", "/services/shop", '{"retries": 1}')
    await bench.shows(engine, "drifted")
    await bench.push()
    await bench.shows(engine, "in-sync")
    assert names_of(gateway, "services") == ["shop", "theirs"]


async def test_adopting_needs_leave_and_can_be_reverted(bench):
    (gateway,) = await bench.gateways("3.9-postgres")
    await admin(gateway, "PUT", "/services/shop", '{"host": "theirs.example"}')
    assert (await bench.push(shop())).findings[0].rule == "not-owned"
    assert (await bench.push(shop(), adopt=True)).ok
    assert (await bench.revert()).ok
    assert [row["host"] for row in gateway.tables["services"].values()] == ["theirs.example"]
    assert routes_on(gateway) == []
    assert bench.states(await bench.status()) == ["in-sync"]


async def test_a_first_push_is_not_reverted_by_emptying_only_the_database(bench):
    await bench.gateways("3.9", "3.9-postgres")
    await bench.push(shop())
    with pytest.raises(KongtuiError, match="no earlier"):
        await bench.revert()


async def test_a_failure_in_a_database_undoes_it_and_the_gateways_before_it(bench):
    dbless, database = await bench.gateways("3.9", "3.9-postgres")
    await bench.push(shop())
    database.fail(400, method="PUT", path="/routes", times=1, after=1)
    outcome = await bench.push(shop("/a", "/b", "/c"))
    assert bench.results(outcome) == ["rolled-back", "rejected"]
    assert (routes_on(dbless), routes_on(database)) == (["orders"], ["orders"])


async def test_a_control_plane_is_written_to_and_its_data_planes_count_in_the_check(bench):
    (plane,) = await bench.gateways(Gateway("3.9-postgres", role="control_plane"))
    plane.data_planes = [Gateway(version, role="data_plane") for version in ("3.9", "3.4")]
    outcome = await bench.push(REALM)
    assert (outcome.ok, outcome.findings[0].gateways) == (False, (plane.data_planes[1].hostname,))

    assert [delivery.state for delivery in (await bench.push(shop())).deliveries] == ["applied"]
    listed = [view for view in (await bench.status()).gateways if view.role == "data_plane"]
    assert sorted(view.version for view in listed) == ["3.4.2", "3.9.3"]
    assert all(v.seen and v.config_hash and v.sync_status == "normal" and v.well for v in listed)
    with pytest.raises(BadInput, match="data plane"):
        await (await bench.ready()).plan_push([listed[0].name])


async def test_a_database_that_cannot_be_read_is_not_shown_as_in_sync(bench):
    (gateway,) = await bench.gateways("3.9-postgres")
    engine = await bench.live(shop())
    await bench.lands(engine, 2)
    await bench.shows(engine, "in-sync")  # Just after a landing it is unknown for a moment.
    gateway.fail(500, path="/routes")
    await until(lambda: "500" in bench.view(engine.snapshot(), gateway).problem)
    assert bench.states(engine.snapshot()) == ["unknown"]
    gateway.clear_faults()
    await bench.shows(engine, "in-sync")


async def test_what_cannot_affect_traffic_is_left_out_for_an_old_version_with_a_note(bench):
    old, new = await bench.gateways("2.8", "3.9")
    outcome = await bench.push(shop(plugins=[{"name": "cors", "instance_name": "shop-cors"}]))
    (note,) = [finding for finding in outcome.findings if finding.rule == "rewritten"]
    assert (outcome.ok, note.field, note.gateways) == (True, "instance_name", (bench.name(old),))
    assert [row["instance_name"] for row in new.tables["plugins"].values()] == ["shop-cors"]


def team(name, **more):
    service = {"name": name, "host": "a.example"}
    return {
        "_format_version": "3.0",
        "_info": {"select_tags": [name]},
        "services": [service],
    } | more


async def test_a_revert_undoes_a_push_under_other_owner_tags(bench):
    (gateway,) = await bench.gateways("3.9-postgres")
    await bench.push(team("a"))
    await bench.push(team("b"))
    assert bench.results(await bench.revert()) == ["applied"]
    assert names_of(gateway, "services") == ["a"]
    assert bench.states(await bench.status()) == ["in-sync"]


async def test_a_revert_gives_back_the_tags_that_an_adoption_took(bench):
    (gateway,) = await bench.gateways("3.9-postgres")
    await bench.push(team("a"))
    await bench.push(team("a", _info={}), adopt=True)
    assert (await bench.revert()).ok
    assert ["a" in row["tags"] for row in gateway.tables["services"].values()] == [True]


def login(password, path="/orders"):
    user = {"username": "ann", "basicauth_credentials": [{"username": "ann", "password": password}]}
    return shop(path, consumers=[user])


def stored_passwords(gateway):
    return [row["password"] for row in gateway.tables["basicauth_credentials"].values()]


async def test_a_password_that_cannot_be_restored_does_not_hold_up_the_revert(bench):
    (gateway,) = await bench.gateways("3.9-postgres")
    await bench.push(login("first"), state="elsewhere")
    await bench.push(login("second", "/wrong"))
    today = stored_passwords(gateway)
    outcome = await bench.revert()
    assert (outcome.ok, routes_on(gateway), stored_passwords(gateway)) == (True, ["orders"], today)
    assert "hash-only" in [finding.rule for finding in outcome.findings]
    assert bench.states(await bench.status()) == ["in-sync"]


async def test_a_dump_with_the_stored_hash_changes_no_password(bench):
    (gateway,) = await bench.gateways("3.9-postgres")
    await bench.push(login("open-sesame"), state="elsewhere")
    (stored,) = stored_passwords(gateway)
    assert (await bench.push(login(stored, "/new"))).ok
    assert stored_passwords(gateway) == [stored]


async def test_a_repair_does_not_miss_a_database_that_has_the_config(bench):
    _, restarted, _ = await bench.gateways("3.9", "3.9", "3.9-postgres")
    await bench.push(shop(), state="elsewhere")
    restarted.restart()
    assert bench.results(await bench.push()) == ["unchanged", "applied", "unchanged"]


async def test_one_change_to_several_profiles_is_one_diff_that_names_them_all(
    bench, restless_threads
):
    gateways = await bench.gateways("2.8", "3.4", "3.7", "3.9")
    engine = await bench.ready(shop(*(f"/r{n}" for n in range(300))))
    for _ in range(5):
        (found,) = (await engine.plan_push([])).sets
        assert set(found.gateways) == {bench.name(gateway) for gateway in gateways}
