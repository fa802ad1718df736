"""Settling, spelling, the payload, and reading back."""

import hashlib
import json
import ssl
import time
from dataclasses import replace

import pytest
import trustme

from engine.compat.render import read_back, render, settle
from engine.compat.shipped import NAMES, shipped
from engine.config.diff import same
from engine.config.model import Config, Entity
from engine.config.schema import Schemas
from tests.unit.compat.checking import NOW, SHAPES, config, findings, plugin, said, sent

URL = "http://logs.test"


def settings_for(checked, name):
    return sent(checked, name)["plugins"][0].get("config")


def tables_of(payload):
    return {name: rows for name, rows in payload.items() if not name.startswith("_")}


@pytest.mark.parametrize(
    ("name", "old", "new", "last_old"),
    [
        ("rate-limiting", {"redis_host": "r"}, {"redis": {"host": "r"}}, "3.4"),
        ("session", {"cookie_lifetime": 60}, {"rolling_timeout": 60}, "2.8"),
        ("opentelemetry", {"endpoint": URL}, {"traces_endpoint": URL}, "3.7"),
        ("http-log", {"headers": {"a": ["b"]}}, {"headers": {"a": "b"}}, "2.8"),
        (
            "acme",
            {"storage_config": {"redis": {"auth": "p", "namespace": "n"}}},
            {"storage_config": {"redis": {"password": "p", "extra_options": {"namespace": "n"}}}},
            "3.4",
        ),
    ],
)
def test_either_spelling_reaches_each_version_in_its_own(name, old, new, last_old):
    for written in (old, new):
        checked = plugin(name, **written)
        assert settings_for(checked, last_old) == old
        assert settings_for(checked, "3.9") == new
        assert same(settle(checked, shipped(last_old)), plugin(name, **new))
    assert "rewritten" in {f.rule for f in render(plugin(name, **new), shipped(last_old)).findings}


def test_an_old_name_whose_meaning_changed_is_sent_as_kong_reads_it():
    checked = plugin("session", secret="s", cookie_samesite="off")

    assert said(checked, "2.8") == []
    assert said(checked, "3.9") == [("warning", "no-effect", "config.cookie_samesite")]
    assert settings_for(checked, "3.9") == {"secret": "s", "cookie_same_site": "Lax"}
    assert settings_for(plugin("session", cookie_idletime=None), "3.9") == {"idling_timeout": 0}


def test_a_field_that_a_version_lacks_is_left_out_only_if_nothing_is_lost():
    harmless = {"hour": 1, "error_code": 429, "error_message": None}
    queue = {"http_endpoint": URL, "queue": {"max_entries": 10000}}

    assert settings_for(plugin("rate-limiting", **harmless), "2.8") == {"hour": 1}
    assert [f.rule for f in findings(plugin("rate-limiting", **harmless), "2.8")] == [
        "rewritten"
    ] * 2
    assert settings_for(plugin("http-log", **queue), "2.8") == {"http_endpoint": URL}
    for checked, field in (
        (plugin("rate-limiting", hour=1, error_code=503), "config.error_code"),
        (plugin("http-log", http_endpoint=URL, queue={"max_entries": 5}), "config.queue"),
        (plugin("cors", orgins=None), "config.orgins"),
    ):
        assert said(checked, "2.8") == [("error", "unknown-field", field)]


def test_defaults_go_and_nulls_that_override_them_stay():
    checked = plugin("cors", credentials=False, max_age=None, methods=None, preflight_continue=0)

    assert settings_for(checked, "3.9") == {"methods": None, "preflight_continue": 0}


def test_a_default_of_one_profile_is_still_sent_to_another():
    checked = plugin("rate-limiting", hour=1, policy="local")
    rows = [render(checked, shipped(name)) for name in ("2.8-postgres", "3.9-postgres")]

    assert [r.row(next(iter(r.settled)))["config"].get("policy") for r in rows] == ["local", None]


def test_a_record_whose_default_is_not_its_fields_defaults():
    def batch(queue):
        return settings_for(plugin("opentelemetry", traces_endpoint=URL, queue=queue), "3.9")

    assert "queue" not in batch({"max_batch_size": 200})
    assert batch({})["queue"] == batch({"max_batch_size": 1})["queue"] == {"max_batch_size": 1}


def test_what_kong_derives_in_code_settles_alike():
    def upstream(**fields):
        return settle(config(upstreams=[{"name": "u", **fields}]), shipped("3.9"))

    def grpc(**fields):
        route = {"name": "r", "protocols": ["grpc"], "paths": ["/a"], **fields}
        return settle(config(routes=[route]), shipped("3.9"))

    assert same(upstream(hash_on="ip"), upstream(hash_on="ip", algorithm="consistent-hashing"))
    assert same(upstream(hash_on="ip", algorithm="latency"), upstream(algorithm="latency"))
    assert same(upstream(algorithm="consistent-hashing"), upstream())
    assert same(upstream(algorithm=None, hash_on=None), upstream())
    assert not same(upstream(hash_on="ip"), upstream())
    assert same(grpc(strip_path=False, hosts=[]), grpc())


def shop(**more):
    return config(
        services=[
            {
                "name": "é",
                "url": "http://a.test",
                "routes": [{"paths": ["/a+b", "~/c"], "plugins": [{"name": "basic-auth"}]}],
            }
        ],
        consumers=[
            {"username": "c", "basicauth_credentials": [{"username": "u", "password": "p"}]}
        ],
        plugins=[{"name": "rate-limiting", "config": {"hour": 9, "redis_port": 1, "path": None}}],
        **more,
    )


@pytest.mark.parametrize("name", NAMES)
def test_settling_twice_changes_nothing_and_unchanged_entities_are_shared(name):
    checked = shop()
    before = checked.to_bytes()

    settled = settle(checked, shipped(name))

    assert settle(settled, shipped(name)) is settled
    assert settled.of("consumers")["c"] is checked.of("consumers")["c"]
    assert Config(checked).to_bytes() == before


def test_the_payload_is_flat_compact_and_in_the_order_of_the_settled_config():
    rendered = render(shop(), shipped("3.9"))

    payload = json.loads(rendered.payload)

    assert rendered.payload == render(shop(), shipped("3.9")).payload
    assert b" " not in rendered.payload
    assert "é".encode() in rendered.payload
    assert rendered.hash == hashlib.md5(rendered.payload).hexdigest()
    assert [row["id"] for rows in tables_of(payload).values() for row in rows] == [
        entity.id for entity in rendered.settled
    ]
    assert payload["routes"][0]["service"] == payload["services"][0]["id"]
    assert payload["services"][0].keys() == {"id", "name", "host"}
    assert (payload["_format_version"], sent(shop(), "2.8")["_format_version"]) == ("3.0", "2.1")
    assert "_transform" not in payload


def test_an_empty_config_is_sent_as_a_stub_that_reads_back_as_nothing():
    tables = tables_of(sent(Config(), "3.9"))

    assert len(tables["upstreams"]) == 1
    assert len(read_back(tables, shipped("3.9"), SHAPES, now=NOW)) == 0


def test_one_hashed_credential_makes_us_do_all_of_kongs_hashing():
    ca = trustme.CA().cert_pem.bytes().decode()
    client = {
        "consumer": "c",
        "name": "n",
        "client_id": "i",
        "client_secret": "s",
        "hash_secret": True,
    }
    plain = shop(ca_certificates=[{"cert": ca}], oauth2_credentials=[client])
    stored = {"consumer": "c", "username": "v", "password": "f" * 40}

    payload = sent(Config([*plain, Entity("basicauth_credentials", "k", stored, True)]), "3.9")

    own = hashlib.sha1(b"p" + payload["consumers"][0]["id"].encode()).hexdigest()
    assert payload["_transform"] is False
    assert {row["password"] for row in payload["basicauth_credentials"]} == {own, "f" * 40}
    assert payload["oauth2_credentials"][0]["client_secret"].startswith("$pbkdf2-sha512$")
    digest = hashlib.sha256(ssl.PEM_cert_to_DER_cert(ca)).hexdigest()
    assert payload["ca_certificates"][0]["cert_digest"] == digest


def test_a_custom_secret_cannot_be_sent_beside_hashed_ones():
    base = shipped("3.9")
    table = {"fields": [{"token": {"type": "string", "encrypted": True}}]}
    custom = replace(base, schemas=Schemas({**base.schemas.entities, "tokens": table}, {}))
    token = Entity("tokens", "t", {"token": "plain"})
    stored = {"consumer": "c", "username": "v", "password": "f" * 40}
    hashed = [
        Entity("consumers", "c", {"username": "c"}),
        Entity("basicauth_credentials", "k", stored, True),
    ]

    assert said(Config([token]), custom) == []
    assert said(Config([token, *hashed]), custom) == [("error", "mixed-hashing", "token")]


def test_what_was_read_off_2_8_can_be_sent_to_3_9():
    tables = tables_of(sent(shop(), "2.8"))
    del tables["basicauth_credentials"]

    observed = read_back(tables, shipped("2.8"), SHAPES, now=NOW)

    expected = sent(shop(), "3.9")
    del expected["basicauth_credentials"]
    assert sent(observed, "3.9") == expected


def test_a_ttl_is_a_time_here_and_seconds_left_at_a_gateway():
    end = int(time.time()) + 500
    checked = config(
        consumers=[{"username": "c", "keyauth_credentials": [{"key": "k", "ttl": end}]}]
    )
    tables = tables_of(sent(checked, "3.9"))
    database = render(checked, shipped("3.9-postgres"))

    assert tables["keyauth_credentials"][0]["ttl"] == end
    assert 300 < database.row(list(database.settled)[1])["ttl"] <= 500
    tables["keyauth_credentials"][0]["ttl"] = 70
    assert same(read_back(tables, shipped("3.9"), SHAPES, now=end - 70), checked)


def test_long_numbers_are_sent_whole_and_compared_as_kong_reports_them():
    checked = plugin("rate-limiting", year=1234567890123456)
    tables = tables_of(sent(checked, "3.4"))
    assert tables["plugins"][0]["config"] == {"year": 1234567890123456}

    tables["plugins"][0]["config"]["year"] = 1.2345678901235e15

    assert same(read_back(tables, shipped("3.4"), SHAPES, now=NOW), settle(checked, shipped("3.4")))
