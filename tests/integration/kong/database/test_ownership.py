import pytest

from engine.config.diff import diff, same
from engine.config.secrets import Masker
from engine.errors import Refused
from engine.kong.database.apply import SyncFailed
from tests.integration.kong.database.configs import an_id, authority, certificate
from tests.integration.kong.database.rig import OWNED

SHOP = {"name": "shop", "host": "127.0.0.1"}
ROUTED = {"services": [{**SHOP, "routes": [{"name": "cart", "paths": ["/cart"]}]}]}


def rules(plan):
    return [(finding.severity, finding.rule, finding.entity) for finding in plan.findings]


async def test_an_empty_config_deletes_only_what_is_ours(kong):
    await kong.add("/services", name="manual", host="127.0.0.1")
    await kong.add("/plugins", name="key-auth", tags=["team-b"])
    theirs = await kong.rows()
    await kong.sync(ROUTED)
    assert (await kong.only("routes"))["tags"] == OWNED
    await kong.sync({})
    assert await kong.rows() == theirs


async def test_teams_with_their_own_tags_leave_each_other_alone(kong):
    def team(tags, name):
        return {"_info": {"select_tags": tags}, "services": [{**SHOP, "name": name}]}

    many = [f"tag-{number}" for number in range(7)]
    teams = [team(many, "a"), team([*many[:6], "other"], "b"), team(["c"], "c")]
    for config in teams:
        await kong.sync(config)
    assert [await kong.holds(config) for config in teams] == [True] * 3
    assert list((await kong.config(tuple(many))).of("services")) == ["a"]


async def test_a_clash_stops_the_sync_and_never_shows_the_key(kong):
    consumer = await kong.add("/consumers", username="bob")
    await kong.add(f"/consumers/{consumer['id']}/key-auth", key="very-secret")
    await kong.add("/services", **SHOP)
    alice = {"username": "alice", "keyauth_credentials": [{"key": "very-secret"}]}
    plan = await kong.plan({"services": [SHOP], "consumers": [alice]})
    assert sorted(rules(plan)) == [
        ("error", "not-owned", "key-auth of alice"),
        ("error", "not-owned", "service shop"),
    ]
    assert "key-auth of bob" in str(plan.findings)
    assert "very-secret" not in str([plan, plan.findings, plan.writes])
    with pytest.raises(Refused):
        await kong.apply(plan)
    assert kong.admin.writes == []


async def test_a_stated_id_that_is_someone_elses_is_a_clash(kong):
    theirs = await kong.add("/services", name="manual", host="127.0.0.1")
    plan = await kong.plan({"services": [{**SHOP, "id": theirs["id"]}]})
    assert rules(plan) == [("error", "not-owned", "service shop")]
    assert "service manual" in plan.findings[0].message


async def test_a_derived_id_that_is_someone_elses_is_passed_over(kong):
    derived = kong.load({"services": [SHOP]}).of("services")["shop"].id
    theirs = await kong.add("/services", id=derived, name="renamed", host="127.0.0.1")
    await kong.sync({"services": [SHOP]})
    assert len(await kong.all("services")) == 2
    assert theirs in await kong.all("services")


async def test_an_adopted_entity_keeps_its_id_and_outlives_a_revert(kong):
    theirs = await kong.add("/services", **SHOP, retries=1, tags=["old"])
    plan = await kong.sync(ROUTED, adopt=True)
    assert rules(plan) == [("note", "not-owned", "service shop")]
    changes = diff(plan.before, plan.after, Masker(kong.shapes, []))
    assert [(c.action, c.name) for c in changes] == [("update", "shop"), ("create", "cart")]
    await kong.sync(plan.before)
    service = await kong.only("services")
    assert (service["id"], service["retries"]) == (theirs["id"], 1)
    assert await kong.all("routes") == []


async def test_a_failed_adoption_gives_the_entity_back(kong):
    await kong.add("/services", **SHOP, retries=1)
    start = await kong.rows()
    plan = await kong.plan(ROUTED, adopt=True)
    with pytest.raises(SyncFailed):
        await kong.apply(plan, refuse=len(plan.writes) - 1)
    assert await kong.rows() == start


async def test_adopting_never_deletes_a_different_entity(kong):
    await kong.add("/consumers", username="alice")
    await kong.add("/consumers", username="bob", custom_id="7")
    plan = await kong.plan({"consumers": [{"username": "alice", "custom_id": "7"}]}, adopt=True)
    (error,) = [finding for finding in plan.findings if finding.severity == "error"]
    assert "consumer bob with the same custom_id" in error.message


async def test_their_plugin_on_our_route_survives_changes_and_blocks_a_delete(kong):
    await kong.sync(ROUTED)
    theirs = await kong.add("/routes/cart/plugins", name="key-auth")
    await kong.sync({"services": [{**SHOP, "routes": [{"name": "cart", "paths": ["/new"]}]}]})
    assert await kong.only("plugins") == theirs
    for adopt in (False, True):
        plan = await kong.plan({"services": [SHOP]}, adopt=adopt)
        assert rules(plan) == [("error", "cascade", "route cart")]
        assert "plugin key-auth on route cart" in plan.findings[0].message
        assert "would go with it" in plan.findings[0].message


async def test_every_kind_of_dependant_blocks_a_delete(kong):
    ca, leaf = an_id("ca_certificates"), an_id("certificates")
    await kong.sync(
        {
            "services": [SHOP],
            "consumers": [{"username": "alice"}],
            "upstreams": [{"name": "pool"}],
            "certificates": [{"id": leaf, **certificate(0)}],
            "ca_certificates": [{"id": ca, "cert": authority(0)}],
        }
    )
    await kong.add("/services/shop/routes", paths=["/theirs"])
    await kong.add("/consumers/alice/acls", group="staff")
    await kong.add("/upstreams/pool/targets", target="127.0.0.1:9", weight=0)
    await kong.add("/snis", name="a.example", certificate={"id": leaf})
    await kong.add("/services", name="tls", url="https://127.0.0.1", ca_certificates=[ca])
    found = (await kong.plan({})).findings
    assert {f.rule for f in found} == {"cascade"}
    assert {f.entity.split()[0]: "would go with it" in f.message for f in found} == {
        "service": False,
        "consumer": True,
        "upstream": True,
        "certificate": True,
        "ca_certificate": False,
    }


async def test_changing_a_certificate_keeps_everyones_snis(kong):
    def config(number):
        leaf = {"id": an_id("certificates"), **certificate(number)}
        return {"certificates": [{**leaf, "snis": [{"name": "ours.example"}]}]}

    await kong.sync(config(0))
    await kong.add("/snis", name="theirs.example", certificate={"id": an_id("certificates")})
    snis = await kong.all("snis")
    await kong.sync(config(1))
    assert (await kong.only("certificates"))["cert"] == certificate(1)["cert"]
    assert await kong.all("snis") == snis


LOOKUP = {
    "_info": {"default_lookup_tags": {"services": ["shared"]}},
    "routes": [{"name": "cart", "paths": ["/cart"], "service": {"name": "shop"}}],
    "plugins": [{"name": "key-auth", "service": "shop"}],
}


async def test_a_reference_may_name_someone_elses_entity(kong):
    theirs = await kong.add("/services", **SHOP, tags=["shared"])
    plan = await kong.sync(LOOKUP)
    assert (await kong.only("routes"))["service"] == {"id": theirs["id"]}
    assert await kong.only("services") == theirs
    assert await kong.holds(LOOKUP)
    assert same(await kong.config(), plan.wanted)


async def test_a_reference_to_nothing_or_to_what_would_be_deleted_is_an_error(kong):
    missing = [("error", "reference", "route cart"), ("error", "reference", "plugin key-auth")]
    for present in ({}, {"services": [SHOP]}):
        await kong.sync(present)
        found = [
            (s, rule, " ".join(e.split()[:2])) for s, rule, e in rules(await kong.plan(LOOKUP))
        ]
        assert found == missing
        assert not await kong.holds(LOOKUP)


async def test_drift_shows_in_what_we_own_and_not_in_what_others_do(kong):
    await kong.sync(ROUTED)
    digest = (await kong.config()).digest
    await kong.add("/routes/cart/plugins", name="key-auth")
    assert await kong.holds(ROUTED)
    assert (await kong.config()).digest == digest
    await kong.change("/services/shop", port=81)
    assert not await kong.holds(ROUTED)
    assert (await kong.config()).digest != digest
