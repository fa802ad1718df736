import time

import pytest

from engine.config.diff import same
from engine.config.hashes import basic_auth_hash
from engine.kong.database.apply import SyncFailed
from tests.integration.kong.database.configs import an_id


def alice(consumer=None, **tables):
    return {"consumers": [{"username": "alice", **(consumer or {}), **tables}]}


def basic(password, consumer=None, **fields):
    return alice(
        consumer, basicauth_credentials=[{"username": "a", "password": password, **fields}]
    )


def oauth2(secret, **fields):
    credential = {"name": "app", "client_id": "a", "client_secret": secret, "hash_secret": True}
    return alice(oauth2_credentials=[credential | fields])


async def logs_in(kong, password):
    row = await kong.only("basicauth_credentials")
    return row["password"] == basic_auth_hash(password, row["consumer"]["id"])


def severities(plan):
    return [(finding.severity, finding.rule) for finding in plan.findings]


async def test_a_changed_password_is_synced(kong):
    await kong.sync(basic("one"))
    assert not await kong.holds(basic("two"))
    plan = await kong.sync(basic("two"), passwords=[basic("wrong"), basic("one")])
    assert (len(plan.writes), plan.findings) == (1, ())
    assert await logs_in(kong, "two")


async def test_a_password_follows_its_consumer_to_a_new_id(kong):
    await kong.sync(basic("one"))
    plan = await kong.sync(basic("one", {"id": an_id("consumers")}))
    assert plan.findings == ()
    assert (await kong.only("consumers"))["id"] == an_id("consumers")
    assert await logs_in(kong, "one")


async def test_a_hash_is_never_hashed_again(kong):
    await kong.sync(basic("one"))
    dump = await kong.config()
    await kong.sync(basic("one", tags=["blue"]))
    plan = await kong.sync(dump)
    assert (len(plan.writes), plan.findings) == (1, ())
    assert await logs_in(kong, "one")


async def test_losing_a_hash_is_said_first_and_restoring_it_needs_the_password(kong):
    await kong.sync(basic("one"))
    plan = await kong.sync(basic("two"))
    assert severities(plan) == [("warning", "hash-only")]
    refused = await kong.plan(plan.before, passwords=[basic("two")])
    assert severities(refused) == [("error", "hash-only")]
    assert refused.writes
    await kong.sync(plan.before, passwords=[basic("one")])
    assert await logs_in(kong, "one")


async def test_a_password_that_cannot_be_restored_is_written_after_all_else(kong):
    await kong.sync(basic("one"))
    plan = await kong.plan({**basic("two"), "plugins": [{"name": "key-auth"}]})
    with pytest.raises(SyncFailed) as failed:
        await kong.apply(plan, refuse=0)
    assert failed.value.entity.type == "plugins"
    assert await logs_in(kong, "one")


async def test_an_undo_lists_the_password_that_it_could_not_restore(kong):
    await kong.sync(basic("one"))
    plan = await kong.plan({})
    with pytest.raises(SyncFailed) as failed:
        await kong.apply(plan, refuse=1)
    assert failed.value.left == ["basic-auth a of alice"]
    assert await kong.all("basicauth_credentials") == []


async def test_a_hashed_oauth2_secret_is_written_only_when_it_changes(kong):
    plan = await kong.sync(oauth2("one"))
    assert same(plan.after, await kong.config())
    stored = (await kong.only("oauth2_credentials"))["client_secret"]
    assert stored.startswith("$pbkdf2")
    await kong.sync(oauth2("one", name="renamed"))
    assert (await kong.only("oauth2_credentials"))["client_secret"] == stored
    plan = await kong.sync(oauth2("two"))
    assert severities(plan) == [("warning", "hash-only")]
    assert not await kong.holds(oauth2("one"))
    await kong.sync(plan.before, passwords=[oauth2("one")])
    assert await kong.holds(oauth2("one", name="renamed"))
    assert await kong.holds(plan.before, passwords=[oauth2("one")])
    await kong.sync(oauth2("one", hash_secret=False))
    assert (await kong.only("oauth2_credentials"))["client_secret"] == "one"


async def test_an_update_keeps_the_secrets_that_kong_made_up(kong):
    def config(consumer=None, **fields):
        tables = {
            "keyauth_credentials": [fields],
            "jwt_secrets": [{"key": "issuer", **fields}],
            "hmacauth_credentials": [{"username": "a", **fields}],
            "oauth2_credentials": [{"name": "app", "hash_secret": True, **fields}],
        }
        plugins = [
            {"name": "session", **fields},
            {"name": "oauth2", "config": {"enable_client_credentials": True}, **fields},
        ]
        return {**alice(consumer, **tables), "plugins": plugins}

    async def made_up():
        plugins = {p["name"]: p["config"] for p in await kong.all("plugins")}
        application = await kong.only("oauth2_credentials")
        return [
            (await kong.only("keyauth_credentials"))["key"],
            (await kong.only("jwt_secrets"))["secret"],
            (await kong.only("hmacauth_credentials"))["secret"],
            *(application["client_id"], application["client_secret"]),
            *(plugins["session"]["secret"], plugins["oauth2"]["provision_key"]),
        ]

    await kong.sync(config())
    first = await made_up()
    assert all(first)
    for changed in (config(tags=["blue"]), config({"id": an_id("consumers")})):
        plan = await kong.sync(changed)
        assert plan.writes
        assert plan.findings == ()
        assert await made_up() == first
        assert same(plan.after, await kong.config())


@pytest.mark.parametrize("since_epoch", [False, True])
async def test_a_keys_ttl_is_set_once_and_changed_when_asked(kong, since_epoch):
    def config(seconds, **fields):
        ttl = seconds + since_epoch * started
        return alice(keyauth_credentials=[{"key": "k", "ttl": ttl, **fields}])

    started = int(time.time())
    for seconds, fields in ((3600, {}), (3600, {"tags": ["blue"]}), (7200, {})):
        await kong.sync(config(seconds, **fields))
        assert abs((await kong.only("keyauth_credentials"))["ttl"] - seconds) < 90
    await kong.sync(alice(keyauth_credentials=[{"key": "k"}]))
    assert (await kong.only("keyauth_credentials"))["ttl"] is None


async def test_an_edit_does_not_give_an_old_key_a_new_lifetime(kong):
    def config(ttl, **fields):
        return alice(keyauth_credentials=[{"key": "k", "ttl": ttl, **fields}])

    await kong.sync(config(3600))
    key = await kong.only("keyauth_credentials")
    aged = {**key, "created_at": key["created_at"] - 600, "ttl": 3600}
    assert (await kong.admin.request("PUT", f"/key-auths/{key['id']}", json=aged)).status == 200
    for source, left in ((config(3600, tags=["blue"]), 3000), (config(7200), 7200)):
        await kong.sync(source)
        assert abs((await kong.only("keyauth_credentials"))["ttl"] - left) < 90


async def test_a_key_that_has_expired_is_not_written(kong):
    await kong.sync(alice(keyauth_credentials=[{"key": "k", "ttl": int(time.time()) - 600}]))
    assert await kong.all("keyauth_credentials") == []


async def test_swapped_api_keys_never_pass_through_one_that_could_be_guessed(kong):
    def config(*keys):
        ids = (an_id("keyauth_credentials", number) for number in (0, 1))
        return alice(
            keyauth_credentials=[{"id": i, "key": k} for i, k in zip(ids, keys, strict=True)]
        )

    await kong.sync(config("one", "two"))
    await kong.sync(config("two", "one"))
    assert {body["key"] for _, _, body in kong.admin.writes if body} == {"one", "two"}
