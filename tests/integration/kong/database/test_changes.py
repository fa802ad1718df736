"""A plan shows every write, also one that changes only an id or an owner."""

import random

import pytest

from engine.compat.render import settle
from engine.config.diff import diff
from engine.config.finding import errors
from engine.config.model import DEFAULT_OWNER, Config
from engine.config.owners import owner_of
from engine.config.secrets import Masker
from engine.errors import Refused
from tests.integration.kong.database.configs import (
    SEEDS,
    an_id,
    certificate,
    random_config,
    route,
    shop,
)
from tests.integration.kong.database.rig import OWNED


def shown(kong, plan):
    return {
        (change.action, change.name): [(f.path, f.before, f.after) for f in change.fields]
        for change in plan.changes(Masker(kong.shapes, []))
    }


async def test_taking_over_an_equal_entity_shows_its_new_tag_and_writes_it(kong):
    service = await kong.add("/services", name="shop", host="127.0.0.1")
    await kong.add("/routes", name="cart", paths=["/cart"], service={"id": service["id"]})
    tagging = {("update", name): [("tags", None, OWNED)] for name in ("shop", "cart")}

    refused = await kong.plan(shop(route()))
    assert {finding.rule for finding in errors(refused.findings)} == {"not-owned"}
    assert shown(kong, refused) == tagging
    assert shown(kong, await kong.sync(shop(route()), adopt=True)) == tagging
    assert (await kong.only("routes"))["tags"] == OWNED


async def test_a_change_of_id_alone_is_shown_with_what_hangs_on_it(kong):
    def config(number):
        pool = {"name": "pool", "targets": [{"target": "127.0.0.1:9"}]}
        return {
            "upstreams": [pool | {"id": an_id("upstreams", number)}],
            "plugins": [{"name": "cors", "id": an_id("plugins", number)}],
        }

    await kong.sync(config(1))
    changes = shown(kong, await kong.sync(config(2)))
    pools = an_id("upstreams", 1), an_id("upstreams", 2)
    assert changes == {
        ("update", "pool"): [("id", *pools)],
        ("update", "127.0.0.1:9 of pool"): [("upstream.id", *pools)],
        ("update", "cors (global)"): [("id", an_id("plugins", 1), an_id("plugins", 2))],
    }


@pytest.mark.usefixtures("_no_sockets")
@pytest.mark.parametrize("seed", SEEDS)
async def test_every_row_that_ends_up_different_is_in_the_plan(kong, seed):
    chance = random.Random(f"shown {seed} {kong.release}")
    for _ in range(6):
        start = await kong.rows()
        plan = await kong.sync(random_config(chance, kong.release))
        end = await kong.rows()
        changes = plan.changes(Masker(kong.shapes, []))
        named = {(c.type, e.id) for c in changes for e in (c.before, c.after) if e}
        ids = [(t, i) for t in start for i in start[t].keys() | end[t].keys()]
        assert {(t, i) for t, i in ids if _meaning(start, t, i) != _meaning(end, t, i)} <= named


def _meaning(rows, entity_type, row_id):
    """A certificate lists its SNIs, which are entities of their own."""
    row = rows[entity_type].get(row_id)
    left_out = ("created_at", "snis") if entity_type == "certificates" else ("created_at",)
    return row and {name: value for name, value in row.items() if name not in left_out}


async def test_an_sni_shows_the_id_that_its_certificate_has(kong):
    own = an_id("certificates")

    def config(number):
        return {"certificates": [{"id": own, **certificate(number), "snis": ["a.test"]}]}

    first = settle(kong.load(config(1)), kong.profile)
    _, sni = diff(Config(), first, Masker(kong.shapes, []))
    assert {f.path: f.after for f in sni.fields}["certificate"] == own
    await kong.sync(config(1))
    assert list(shown(kong, await kong.sync(config(2)))) == [("update", own)]


async def test_a_plan_knows_what_others_own_and_cannot_be_made_from_that(kong):
    await kong.add("/plugins", name="request-termination", tags=["team-b"])
    plan = await kong.sync(shop())
    owners = {e.type: owner_of(e, DEFAULT_OWNER) for e in plan.whole_after}
    assert owners == {"services": "kongtui", "plugins": "tagged team-b"}
    assert [entity.type for entity in plan.whole_before] == ["plugins"]
    with pytest.raises(Refused, match="others own"):
        await kong.plan(plan.whole_after)


async def test_a_dumped_hash_with_no_consumer_id_keeps_the_consumer_that_it_was_made_for(kong):
    ann = await kong.add("/consumers", username="ann")
    login = await kong.add("/consumers/ann/basic-auth", username="ann", password="open-sesame")
    dumped = [{"username": "ann", "password": login["password"]}]
    dump = {"consumers": [{"username": "ann", "basicauth_credentials": dumped}]}

    await kong.sync(dump | {"_transform": False}, adopt=True)
    assert (await kong.only("consumers"))["id"] == ann["id"]
    assert (await kong.only("basicauth_credentials"))["password"] == login["password"]
