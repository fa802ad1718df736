"""Enterprise's and custom plugins' tables, which only their schemas describe."""

import time
from dataclasses import replace

from engine.compat.render import render
from engine.compat.shipped import shipped
from engine.config.schema import Schemas
from engine.kong.database.plan import plan_sync
from engine.kong.database.read import Live
from tests.integration.kong.database.configs import an_id
from tests.integration.kong.database.rig import OWNED, Rig

ID = {"id": {"type": "string", "uuid": True, "auto": True}}
TAGS = {"tags": {"type": "set", "elements": {"type": "string"}}}
NAME = {"name": {"type": "string", "unique": True}}


def foreign(name, entity_type):
    return {name: {"type": "foreign", "reference": entity_type, "on_delete": "cascade"}}


def plan(config, live=None):
    plain = shipped("3.9-postgres")
    plugins = plain.schemas.entities["plugins"]
    entities = {
        **plain.schemas.entities,
        "plugins": {"fields": [*plugins["fields"], foreign("consumer_group", "consumer_groups")]},
        "consumer_groups": {"fields": [ID, NAME, TAGS]},
        "quotas": {"fields": [ID, NAME, TAGS, foreign("route", "routes")]},
        "notes": {"fields": [ID, NAME]},
    }
    kong = Rig(None, replace(plain, schemas=Schemas(entities, plain.schemas.plugins)))
    rendered, tables = render(kong.load(config), kong.profile), Live(live or {})
    return plan_sync(rendered, tables, kong.profile, kong.shapes, adopt=False, now=time.time())


CONFIG = {
    "consumer_groups": [{"name": "gold"}],
    "routes": [{"name": "cart", "paths": ["/cart"]}],
    "plugins": [{"name": "request-termination", "consumer_group": "gold"}],
    "quotas": [{"name": "daily", "route": "cart"}],
}


def test_they_are_written_after_what_they_refer_to_and_only_once():
    first = plan(CONFIG)
    rows = {write.type: write.new for write in first.writes}
    assert list(rows) == ["consumer_groups", "plugins", "routes", "quotas"]
    assert rows["plugins"]["consumer_group"] == {"id": rows["consumer_groups"]["id"]}
    assert rows["quotas"]["route"] == {"id": rows["routes"]["id"]}
    live = {entity_type: [row] for entity_type, row in rows.items()}
    assert plan(CONFIG, live).writes == ()
    assert plan(plan(CONFIG, live).before, live).writes == ()
    deletes = [write.type for write in plan({}, live).writes]
    assert deletes == ["quotas", "routes", "plugins", "consumer_groups"]


def test_someone_elses_row_in_one_blocks_a_delete():
    cart = {"id": an_id("routes"), "name": "cart", "paths": ["/cart"], "tags": OWNED}
    quota = {"id": an_id("acls"), "name": "daily", "route": {"id": cart["id"]}, "tags": None}
    (finding,) = plan({}, {"routes": [cart], "quotas": [quota]}).findings
    assert (finding.rule, finding.entity) == ("cascade", "route cart")
    assert "daily" in finding.message


def test_one_that_takes_no_tags_cannot_be_owned():
    (finding,) = plan({"notes": [{"name": "a"}]}).findings
    assert (finding.severity, finding.rule) == ("error", "not-owned")
