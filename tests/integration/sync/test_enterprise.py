"""Pushes to the simulator's Enterprise mode."""

import json
from dataclasses import replace
from uuid import uuid4

import pytest

from engine.config.finding import errors
from engine.options import AdminOptions
from engine.simulator.gateway import Database, Gateway
from engine.simulator.wire import Reply
from tests.integration.kong.database.configs import authority

AUTHORITY, OTHER_AUTHORITY = authority(0), authority(1)
BOTH_MODES = pytest.mark.parametrize("profile", ["3.14", "3.14-postgres"])
SERVICE = {"name": "orders", "host": "orders.example"}
CACHE = {"name": "cache", "type": "redis-ce", "config": {"host": "redis.example"}}
LIMIT = {"name": "rate-limiting", "config": {"minute": 5, "policy": "redis"}}
ANN = {
    "username": "ann",
    "groups": [{"name": "gold"}],
    "basicauth_credentials": [{"username": "ann", "password": "sesame"}],
    "mtls_auth_credentials": [{"subject_name": "ann.example"}],
}
VAULT = {"name": "hcv", "prefix": "corp", "config": {"host": "vault.example", "token": "t"}}
FULL = {
    "consumers": [ANN],
    "consumer_groups": [{"name": "gold", "plugins": [{"name": "request-termination"}]}],
    "partials": [CACHE],
    "plugins": [LIMIT | {"partials": [{"name": "cache"}]}],
    "vaults": [VAULT],
}


def source(**tables):
    return {"_format_version": "3.0", "services": [SERVICE], **tables}


def counts(gateway):
    return {name: len(rows) for name, rows in gateway.tables.items() if rows}


async def push(bench, document, **options):
    outcome = await bench.push(document, allow_deletes=True, **options)
    assert outcome.ok, outcome
    await nothing_to_do(bench, document, **options)


async def nothing_to_do(bench, document, **options):
    for gateway in (server.gateway for server in bench.servers if not server.gateway.database):
        gateway.run.config = replace(gateway.run.config, hash=uuid4().hex)  # It must be read back.
    plan = await planned(bench, document, **options)
    assert changes_of(plan) == []
    assert (errors(plan.findings), plan.writes) == ([], ())


def changes_of(plan):
    return [(change.name, change.fields) for group in plan.sets for change in group.changes]


async def planned(bench, document, **options):
    return await (await bench.ready(document, **options)).plan_push([])


@BOTH_MODES
async def test_enterprises_entities_are_written_once_and_deleted_to_the_last(bench, profile):
    (gateway,) = await bench.gateways(profile)
    await push(bench, source(**FULL))
    assert counts(gateway) == {
        **dict.fromkeys(("services", "vaults", "partials", "consumers", "consumer_groups"), 1),
        **dict.fromkeys(("basicauth_credentials", "mtls_auth_credentials"), 1),
        "consumer_group_consumers": 1,
        "plugins": 2,
    }
    (login,) = gateway.tables["basicauth_credentials"].values()
    assert len(login["password"]) == 64
    assert bench.states(await bench.status()) == ["in-sync"]
    await push(bench, source())
    assert counts(gateway) == {"services": 1}


@BOTH_MODES
async def test_a_revert_brings_back_members_and_partials(bench, profile):
    (gateway,) = await bench.gateways(profile)
    await push(bench, source(**FULL))
    before = counts(gateway)
    await push(bench, source(consumers=[{"username": "ann"}]))
    assert (await bench.revert()).ok
    assert counts(gateway) == before


async def test_a_change_of_group_or_partial_writes_only_that(bench):
    (gateway,) = await bench.gateways("3.14-postgres")
    await push(bench, source(**FULL))
    gateway.requests.clear()
    changes = {
        "consumers": [ANN | {"groups": []}],
        "partials": [CACHE | {"config": {"host": "other.example"}}],
    }
    await push(bench, source(**FULL | changes))
    written = [(request.method, request.path.split("/")[1]) for request in gateway.writes]
    assert written == [("PUT", "partials"), ("DELETE", "consumer_groups")]
    assert "consumer_group_consumers" not in counts(gateway)


@pytest.mark.parametrize("path", ["/consumer_groups", "/partials"])
async def test_a_write_whose_answer_is_lost_is_looked_up(bench, path):
    (gateway,) = await bench.gateways("3.14-postgres")
    for method in ("PUT", "POST"):
        gateway.fail("apply-then-reset", method=method, path=path, times=1)
    await push(bench, source(**FULL))


async def test_a_failed_push_takes_its_members_out_again(bench):
    (gateway,) = await bench.gateways("3.14-postgres")
    start = source(consumers=[{"username": "ann"}], consumer_groups=[{"name": "gold"}])
    await push(bench, start)
    before = counts(gateway)
    gateway.fail(409, method="PUT", path="/plugins")
    assert not (await bench.push(source(**FULL))).ok
    assert counts(gateway) == before


def team(name, lookup=(), **tables):
    info = {"select_tags": [name], "default_lookup_tags": {kind: ["any"] for kind in lookup}}
    return {"_format_version": "3.0", "_info": info, **tables}


async def test_a_team_uses_the_group_and_the_partial_of_another(bench):
    (gateway,) = await bench.gateways("3.14-postgres")
    platform = team("platform", consumer_groups=[{"name": "gold"}], partials=[CACHE])
    shop = team("shop", ("consumer_groups", "partials"), consumers=[ANN], plugins=FULL["plugins"])
    await push(bench, platform, state="platform")
    await push(bench, shop, state="shop")
    await nothing_to_do(bench, platform, state="platform")
    assert counts(gateway)["consumer_group_consumers"] == 1
    plan = await planned(bench, team("platform", services=[SERVICE]), state="platform")
    needed = {f.entity for f in plan.findings if f.rule == "cascade"}
    assert needed == {"consumer_group gold", "partial cache"}


async def test_a_partial_that_nobody_has_is_named(bench):
    await bench.gateways("3.14-postgres")
    plan = await planned(bench, team("shop", ["partials"], plugins=FULL["plugins"]))
    assert [f.message for f in errors(plan.findings)] == [
        "No partial `cache` is in this config or owned by others."
    ]


async def test_only_its_owner_puts_a_consumer_in_a_group(bench):
    await bench.gateways("3.14-postgres")
    await push(bench, team("shop", consumers=[{"username": "ann"}]), state="shop")
    group = {"name": "gold", "consumers": [{"username": "ann"}]}
    plan = await planned(bench, team("platform", ["consumers"], consumer_groups=[group]))
    assert [(f.rule, f.entity) for f in errors(plan.findings)] == [
        ("not-owned", "member ann of gold")
    ]


@pytest.mark.parametrize("profile", ["3.4-enterprise", "3.4-enterprise-postgres", "3.12-postgres"])
async def test_a_vaults_defaults_are_no_drift(bench, profile):
    await bench.gateways(profile)
    await push(bench, source(vaults=[VAULT]))


async def test_a_vault_is_checked_by_the_schema_of_its_kind(bench):
    await bench.gateways("3.12")
    plan = await planned(bench, source(vaults=[VAULT | {"config": {"mont": "kv"}}]))
    (error,) = errors(plan.findings)
    assert (error.field, error.hint) == ("config.mont", "Did you mean mount?")


async def test_a_vaults_secret_is_masked_in_a_plan(bench):
    await bench.gateways("3.12")
    vault = VAULT | {"config": {"auth_method": "approle", "approle_secret_id": "do-not-show"}}
    plan = await planned(bench, source(vaults=[vault]))
    shown = str(changes_of(plan))
    assert "approle" in shown
    assert "do-not-show" not in shown


async def test_a_gateway_with_no_license_takes_a_config_that_needs_none(bench):
    (gateway,) = await bench.gateways("3.4-enterprise-postgres")
    gateway.licensed = False
    await push(bench, source())
    assert bench.states(await bench.status()) == ["in-sync"]


@pytest.mark.parametrize(
    ("profile", "more"), [("3.4-enterprise", {"vaults": [VAULT]}), ("3.12", {})]
)
async def test_an_expired_license_is_named_as_the_cause(bench, profile, more):
    (gateway,) = await bench.gateways(f"{profile}-postgres")
    gateway.licensed = False
    engine = await bench.ready(source(**more))
    plan = await engine.plan_push([])
    said = str(plan.steps) + str(await engine.apply(plan) if plan.writes else "")
    assert "license is missing or has expired" in said
    assert "credentials were refused" not in said
    assert counts(gateway) == {}


async def test_a_role_that_may_not_list_groups_is_enough_for_a_config_without_any(bench):
    (gateway,) = await bench.gateways("3.14-postgres")
    gateway.fail(403, path="/consumer_groups")
    await push(bench, source())


@pytest.fixture
async def workspaces(bench):
    """Pushes a list of CA certificates to one of three workspaces, and gives the CAs left."""
    first, gateways = Database(), {}
    for name in (None, "a", "b"):
        database = first.workspace() if name else first
        (gateways[name],) = await bench.gateways(Gateway("3.14-postgres", database=database))
        gateways[name].prefix = f"/{name}" if name else ""  # Now the server's URL lacks it.

    def options(name):
        admin = AdminOptions(workspace=name)
        return {"state": f"state-{name}", "only": [gateways[name]], "admin": admin}

    async def push_to(name, *authorities):
        await push(bench, source(ca_certificates=list(authorities)), **options(name))
        return sorted(row["cert"] for row in first.tables["ca_certificates"].values())

    push_to.options = options
    return push_to


@pytest.mark.parametrize(("one", "other"), [("a", "b"), ("a", None), (None, "a")])
async def test_a_push_to_one_workspace_keeps_the_ca_of_another(workspaces, one, other):
    await workspaces(one, {"cert": AUTHORITY})
    assert await workspaces(other, {"cert": OTHER_AUTHORITY}) == sorted(
        [AUTHORITY, OTHER_AUTHORITY]
    )
    assert await workspaces(other) == [AUTHORITY]
    assert await workspaces(one) == []


@pytest.mark.parametrize(("one", "other"), [("a", "b"), ("a", None), (None, "a")])
async def test_a_ca_of_two_workspaces_goes_with_the_last(bench, workspaces, one, other):
    await workspaces(one, {"cert": AUTHORITY})
    assert await workspaces(other, {"cert": AUTHORITY}) == [AUTHORITY]
    await nothing_to_do(
        bench, source(ca_certificates=[{"cert": AUTHORITY}]), **workspaces.options(one)
    )
    assert await workspaces(one) == [AUTHORITY]
    assert await workspaces(other) == []


async def test_a_workspace_does_not_replace_a_ca_that_another_has(bench, workspaces):
    same_id = {"id": "5d1f0c1e-0000-4000-8000-000000000001"}
    await workspaces("a", same_id | {"cert": AUTHORITY})
    for other in (
        same_id | {"cert": OTHER_AUTHORITY},
        {"id": same_id["id"][:-1] + "2", "cert": AUTHORITY},
    ):
        document = source(ca_certificates=[other])
        plan = await planned(bench, document, adopt=True, **workspaces.options("b"))
        assert any("workspace a" in finding.message for finding in errors(plan.findings))


async def test_an_older_data_plane_lacks_only_what_came_later(bench):
    schema = {"fields": [{"config": {"type": "record", "fields": [{"on": {"type": "boolean"}}]}}]}
    plugins = dict.fromkeys(("openid-connect", "datakit"), schema)
    (control,) = await bench.gateways(
        Gateway("3.14-postgres", role="control_plane", plugins=plugins)
    )
    control.data_planes.append(Gateway("3.4-enterprise", role="data_plane"))
    document = source(
        consumer_groups=[{"name": "gold"}], plugins=[{"name": name} for name in plugins]
    )
    found = errors((await planned(bench, document)).findings)
    assert [(finding.rule, finding.entity) for finding in found] == [
        ("missing-plugin", "plugin datakit (global)")
    ]


async def test_a_schema_with_an_empty_table_written_as_a_list_is_read(bench):
    rule = {"if_field": "config.a", "if_match": [], "then_field": "config.b"}
    fields = [{"a": {"type": "string"}}, {"b": {"type": "string"}}]
    config = {"type": "record", "fields": fields}
    (gateway,) = await bench.gateways(
        Gateway("3.12", plugins={"odd": {"fields": [{"config": config}]}})
    )
    served = {
        "fields": [{"config": config}],
        "entity_checks": [{"conditional": rule | {"then_match": {"required": True}}}],
    }
    gateway.fail(Reply(200, {}, json.dumps(served).encode()), path="/schemas/plugins/odd")
    await push(bench, source(plugins=[{"name": "odd", "config": {"a": "x", "b": "y"}}]))
