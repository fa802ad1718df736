"""What one profile has against a config."""

from datetime import UTC, datetime

import pytest
import trustme
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.compat.certificates import expiry_findings
from engine.compat.shipped import NAMES, RELEASES, shipped
from engine.config.model import Config, Entity
from tests.unit.compat.checking import (
    NOW,
    config,
    findings,
    plugin,
    profile,
    report,
    said,
    with_plugin,
)

DAY = 86400


def service(**fields):
    return config(services=[{"name": "s", "host": "a.test", **fields}])


def upstream(**fields):
    return config(upstreams=[{"name": "u", **fields}])


def key(**fields):
    return config(consumers=[{"username": "c", "keyauth_credentials": [fields]}])


def jwt(**fields):
    return config(consumers=[{"username": "c", "jwt_secrets": [{"key": "issuer", **fields}]}])


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize(
    ("checked", "rule", "field"),
    [
        (service(retries="many"), "wrong-type", "retries"),
        (service(retries=True), "wrong-type", "retries"),
        (service(port=70000), "invalid-value", "port"),
        (service(port=None), "missing-field", "port"),
        (service(protocol="htp"), "unknown-value", "protocol"),
        (service(host="a.test:80"), "invalid-value", "host"),
        (service(host="a..test"), "invalid-value", "host"),
        (service(path="/a b"), "invalid-value", "path"),
        (service(path="/a//b"), "invalid-value", "path"),
        (service(tags=["a/b"]), "invalid-value", "tags"),
        (service(protocol="tcp", path="/a"), "field-combination", "path"),
        (service(tls_verify=True), "field-combination", "tls_verify"),
        (config(services=[{"name": "s"}]), "missing-field", "host"),
        (config(consumers=[{"tags": ["a"]}]), "field-combination", None),
        (upstream(name="10.0.0.1"), "invalid-value", "name"),
        (upstream(hash_on="header"), "field-combination", "hash_on_header"),
        (upstream(targets=[{"target": "a:1", "weight": None}]), "missing-field", "weight"),
        (
            upstream(healthchecks={"active": {"healthy": {"http_statuses": [200, 42]}}}),
            "invalid-value",
            "healthchecks.active.healthy.http_statuses.1",
        ),
        (plugin("acl", allow=["a"], deny=["b"]), "field-combination", "config.allow"),
        (plugin("acl", allow=["a"], whitelist=["b"]), "field-combination", "config.whitelist"),
        (plugin("tcp-log", host="a.test"), "missing-field", "config.port"),
        (plugin("cors", methods=["get"]), "unknown-value", "config.methods.0"),
        (plugin("ip-restriction", deny=["10.0.0.0/255.0.0.0"]), "invalid-value", "config.deny"),
        (plugin("rate-limiting", hour=1, path="/a b"), "invalid-value", "config.path"),
        (upstream(hash_on="cookie", hash_on_cookie="a b"), "invalid-value", "hash_on_cookie"),
        (plugin("cors", origins=["*.a.test"]), "invalid-value", "config.origins"),
        (
            plugin("request-transformer", add={"headers": ["X A:b"]}),
            "invalid-value",
            "config.add.headers",
        ),
        (
            plugin("response-transformer", rename={"headers": ["X-A: X-B"]}),
            "invalid-value",
            "config.rename.headers",
        ),
        (config(plugins=[{"config": {"minute": 5}}]), "missing-field", "name"),
        (
            jwt(algorithm="RS256", rsa_public_key="/etc/key.pem"),
            "invalid-certificate",
            "rsa_public_key",
        ),
        (plugin("bot-detection", deny=["("]), "invalid-value", "config.deny.0"),
        (plugin("ip-restriction", allow=["10.0.0/8"]), "invalid-value", "config.allow"),
        (plugin("http-log", http_endpoint="logs.test"), "invalid-value", "config.http_endpoint"),
        (plugin("rate-limiting", minute=9, hour=5), "field-combination", "config.hour"),
        (plugin("rate-limiting", hour=1, policy="redis"), "field-combination", "config.redis.host"),
        (plugin("rate-limiting", hour=1, policy="cluster"), "needs-database", "config.policy"),
        (
            plugin("request-termination", message="a", body="b"),
            "field-combination",
            "config.message",
        ),
        (
            plugin("response-transformer", add={"headers": ["a"]}),
            "invalid-value",
            "config.add.headers.0",
        ),
        (
            plugin("session", secret="s", cookie_lifetime="x"),
            "wrong-type",
            "config.cookie_lifetime",
        ),
        (
            config(consumers=[{"username": "c", "plugins": [{"name": "key-auth"}]}]),
            "invalid-value",
            "consumer",
        ),
    ],
)
def test_one_mistake_is_one_error_on_its_field(release, checked, rule, field):
    assert said(checked, release) == [("error", rule, field)]


@pytest.mark.parametrize("name", NAMES)
def test_a_sound_config_has_no_error_or_warning(name):
    checked = config(
        upstreams=[{"name": "u_1.", "hash_on": "ip", "targets": [{"target": "[::1]:80"}]}],
        services=[
            {"name": "é~1", "url": "https://u_1./a%20b", "tls_verify": False, "tags": ["é:1"]}
        ],
        routes=[{"hosts": ["*.a.test:8443", "b.*"], "headers": {"x-a": ["~*^v\\d"]}}],
        plugins=[
            {"name": "acme", "config": {"account_email": "a@b.test", "tos_accepted": True}},
            {"name": "cors", "config": {"origins": ["*", "https://.*\\.a\\.test"]}},
            {"name": "response-transformer", "config": {"rename": {"headers": ["X-A:x_b"]}}},
            {"name": "ip-restriction", "config": {"deny": ["10.0.0.1/8", "::1"]}},
            {"name": "rate-limiting", "config": {"minute": 5.5, "hour": 6, "path": None}},
            {"name": "request-transformer", "config": {"add": {"body": ["a:b"]}, "remove": []}},
        ],
    )

    assert said(checked, name) == []


def test_a_typo_is_named_with_its_line_and_the_likely_word():
    checked = config("""
        _format_version: "3.0"
        plugins:
          - name: key-auht
          - name: cors
            config:
              max_age: 5
              credentails: true
        upstreams:
          - name: u
            algorithm: round_robin
    """)

    assert [(f.place, f.entity, f.hint.partition("?")[0]) for f in findings(checked, "3.9")] == [
        ("kong.yaml:3", "plugin key-auht (global)", "Did you mean key-auth"),
        ("kong.yaml:7", "plugin cors (global)", "Did you mean credentials"),
        ("kong.yaml:10", "upstream u", "Did you mean round-robin"),
    ]


@pytest.mark.parametrize(
    ("checked", "hint"),
    [
        (service(route=[{"paths": ["/a"]}]), "Did you mean routes?"),
        (service(protocol="HTTP"), "Did you mean http?"),
        (service(tags="a"), "Put it in [ ]"),
        (config(plugins=[{"name": "cors", "config": [{"max_age": 5}]}]), "with no `- `"),
        (config(plugins=[{"name": "cors", "max_age": 5}]), "Indent it under config."),
        (config(plugins=[{"name": "cors", "config.max_age": 5}]), "on a line of its own"),
        (plugin("cors", enabled=False), "Move it out of config"),
        (plugin("response-transformer", json_types=["string"]), "under config.add, config.append"),
        (plugin("rate-limiting", hour=1, limit_by="path"), "Set config.path, or change"),
        (config(consumers=[{"username": "c", "key-auth": [{"key": "k"}]}]), "keyauth_credentials?"),
        (plugin("rate-limiting-plus"), "If not, install it"),
        (plugin("openid-connect"), "Kong Enterprise"),
        (config(consumer_groups=[{"name": "gold"}]), "Kong Enterprise"),
    ],
)
def test_a_common_slip_is_told_how_to_mend_it(checked, hint):
    [finding] = findings(checked, "3.9")

    assert hint in finding.hint


def test_what_a_version_lacks_names_the_release_that_has_it():
    [new] = findings(config(vaults=[{"name": "env", "prefix": "app"}]), "2.8")
    [old] = findings(plugin("session", secret="s", cookie_renew=60), "3.9")

    assert (new.rule, old.rule) == ("unknown-type", "unknown-field")
    assert "Kong 3.4 has it" in new.hint
    assert "dropped it after 2.8" in old.hint


def test_a_choice_that_a_later_release_has_is_not_taken_for_a_typo():
    [finding] = findings(jwt(algorithm="PS256", secret="s"), "2.8")

    assert finding.hint.startswith("Use ")
    assert finding.hint.endswith("Kong 3.7 has it.")


def test_a_custom_plugin_is_judged_by_its_own_schema():
    fields = {
        "code": {"type": "string", "match": "^%u%u%-%d+$"},
        "a": {"type": "boolean"},
        "b": {"type": "boolean"},
        "limits": {
            "type": "map",
            "keys": {"type": "string"},
            "values": {"type": "number", "gt": 0},
        },
    }
    custom = with_plugin("3.9", "team", fields, entity_checks=[{"mutually_required": ["a", "b"]}])

    assert said(plugin("team", code="AB-12", a=True, b=False, limits={"x": 1}), custom) == []
    assert sorted(said(plugin("team", code="ab-12", a=True, limits={"x": 0}), custom)) == [
        ("error", "field-combination", "config.a"),
        ("error", "invalid-value", "config.code"),
        ("error", "invalid-value", "config.limits.x"),
    ]


def test_a_shorthand_that_only_the_gateway_can_expand_is_left_to_it():
    shorthands = [{"address": {"type": "string"}}]
    fields = {"host": {"type": "string", "required": True}}
    custom = with_plugin("3.9", "team", fields, shorthand_fields=shorthands)

    assert said(plugin("team", address="a:1"), custom) == []
    assert said(plugin("team"), custom) == [("error", "missing-field", "config.host")]


def test_secrets_are_not_quoted():
    checked = config(
        consumers=[{"username": "c", "keyauth_credentials": [{"key": ["hunter2"]}]}],
        plugins=[{"name": "http-log", "config": {"http_endpoint": "me:hunter2@logs"}}],
    )

    found = findings(checked, "3.9")

    assert len(found) == 2
    assert "hunter2" not in repr(found)


def test_a_vault_reference_must_be_in_a_field_that_resolves_it():
    endpoint = plugin("http-log", http_endpoint="{vault://env/url}")
    realm = plugin("key-auth", realm="{vault://env/realm}")
    host = plugin("statsd", host="{vault://env/host}")
    secret = plugin("session", secret="{vault://env/secret}")

    assert said(endpoint, "3.9") == said(secret, "3.9") == []
    assert said(endpoint, "2.8")[0] == ("error", "vault-reference", "config.http_endpoint")
    assert ("error", "invalid-value", "config.host") in said(host, "3.9")
    assert said(realm, "3.9") == [("warning", "vault-reference", "config.realm")]
    assert said(secret, "2.8") == [("warning", "vault-reference", "config.secret")]


def test_rules_that_kong_keeps_in_code():
    cookie = upstream(hash_on="cookie", hash_on_cookie="connect.sid")
    redis = {"hour": 1, "policy": "redis", "redis_host": "r.test"}

    assert said(cookie, "3.7") == said(plugin("rate-limiting", sync_rate=-1, **redis), "3.9") == []
    assert said(cookie, "3.4") == [("error", "invalid-value", "hash_on_cookie")]
    assert said(plugin("rate-limiting", sync_rate=0, **redis), "3.9") == [
        ("error", "invalid-value", "config.sync_rate")
    ]


def test_consistent_hashing_with_nothing_to_hash_on_is_warned_of():
    checked = upstream(algorithm="consistent-hashing")

    assert said(checked, "3.9") == [("warning", "no-effect", "algorithm")]


def test_what_needs_a_database_depends_on_where_the_proxy_runs():
    oauth2 = plugin("oauth2", enable_password_grant=True, provision_key="p")
    control_plane = profile("3.9-postgres", role="control_plane")

    assert said(oauth2, "3.9-postgres") == []
    assert said(oauth2, "3.9") == [("warning", "needs-database", "config")]
    assert said(oauth2, control_plane) == said(oauth2, "3.9")
    assert said(plugin("rate-limiting", hour=1, policy="cluster"), "3.9-postgres") == []


def test_an_entity_owned_elsewhere_needs_a_database():
    checked = config(
        _info={"default_lookup_tags": {"services": ["shared"]}},
        routes=[{"paths": ["/a"], "service": "theirs"}],
    )

    assert said(checked, "3.9-postgres") == []
    assert said(checked, "3.9") == [("error", "outside-reference", "service")]


def test_a_plugin_that_can_never_run_is_refused_only_by_a_database():
    checked = config(
        routes=[{"paths": ["/a"], "plugins": [{"name": "cors", "protocols": ["grpc"]}]}]
    )

    assert said(checked, "3.9") == [("warning", "plugin-protocols", "protocols")]
    assert said(checked, "3.9-postgres") == [("error", "plugin-protocols", "protocols")]


def test_values_that_each_gateway_makes_up_are_warned_of():
    assert said(plugin("session"), "3.9") == [("warning", "generated-value", "config.secret")]
    assert said(key(), "2.8") == [("warning", "generated-value", "key")]
    assert said(jwt(), "3.9") == [("warning", "generated-value", "secret")]


def test_a_jwt_with_a_public_key_needs_no_secret():
    public = rsa.generate_private_key(65537, 2048).public_key()
    text = public.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()
    one_line = text.replace("\n", " ")

    assert said(jwt(algorithm="RS256", rsa_public_key=text), "3.9") == []
    assert said(jwt(algorithm="RS256", rsa_public_key=one_line), "3.9") == [
        ("error", "invalid-certificate", "rsa_public_key")
    ]


@pytest.mark.parametrize(
    ("ttl", "name", "severity"),
    [
        (NOW + 60, "3.9", None),
        (NOW + 60, "2.8-postgres", None),
        (NOW + 60, "3.4", "warning"),
        (NOW - 60, "3.9", "warning"),
        (NOW + 10**8 + 60, "3.9", None),
        (NOW + 10**8 + 60, "3.9-postgres", "error"),
        (3600, "3.9", "error"),
        (3600, "3.9-postgres", "warning"),
    ],
)
def test_a_keys_ttl(ttl, name, severity):
    assert said(key(key="k", ttl=ttl), name) == ([(severity, "key-ttl", "ttl")] if severity else [])


def pem(blob):
    return blob.bytes().decode()


def test_certificates_must_load_and_match_their_keys():
    ca = trustme.CA()
    one, other = ca.issue_cert("a.test"), ca.issue_cert("b.test")
    cert = pem(one.cert_chain_pems[0])

    def pair(key):
        return config(certificates=[{"cert": cert, "key": key}])

    assert said(pair(pem(one.private_key_pem)), "3.9") == said(pair("{vault://env/k}"), "3.9") == []
    assert said(pair(pem(other.private_key_pem)), "3.9") == [
        ("error", "invalid-certificate", "key")
    ]
    assert said(config(ca_certificates=[{"cert": pem(ca.cert_pem)}]), "3.9") == []
    for wrong in (cert, pem(ca.cert_pem) * 2, pem(ca.cert_pem)[:200]):
        checked = config(ca_certificates=[{"cert": wrong}])
        assert said(checked, "3.9") == [("error", "invalid-certificate", "cert")]


def test_expiry_is_a_warning_from_two_weeks_before_and_an_error_only_for_a_ca():
    cert = trustme.CA().issue_cert("a.test", not_after=datetime.fromtimestamp(NOW, UTC))
    text = pem(cert.cert_chain_pems[0])
    served = config(certificates=[{"cert": text, "key": pem(cert.private_key_pem)}])

    def brief(checked, now):
        return [(f.severity, f.message) for f in expiry_findings(checked, now)]

    assert brief(served, NOW - 15 * DAY) == []
    for now, verb, left in (
        (NOW - DAY, "expires", "1 day left"),
        (NOW + DAY, "expired", "1 day ago"),
    ):
        ((severity, message),) = brief(served, now)
        assert severity == "warning"
        assert message.startswith("certificate a.test (issued by ")
        assert message.endswith(f"{left}) {verb} on 2027-01-15 08:00 UTC")
    assert brief(config(ca_certificates=[{"cert": text}]), NOW + 1)[0][0] == "error"
    assert said(served, "3.9") == [("warning", "certificate-expiry", "cert")]


def field_names(field):
    named = field.fields | field.shorthands
    return {*named, *(name for child in named.values() for name in field_names(child))}


@st.composite
def junk(draw):
    newest = shipped("3.9").schemas
    entity_type = draw(st.sampled_from([*newest.entities, *["routes", "plugins"] * 6]))
    name = draw(st.sampled_from(sorted(newest.plugins))) if entity_type == "plugins" else None
    names = st.sampled_from(sorted(field_names(newest.of(entity_type, name)) | {"ttl"}))
    texts = st.sampled_from(["", "a", "/a+", "~/(", "~", "grpc", "{vault://a}", "*", "%"])
    scalars = st.none() | st.booleans() | st.sampled_from([0, -1, 1.5, 10**20]) | texts
    values = st.recursive(scalars, lambda v: st.lists(v) | st.dictionaries(names, v), max_leaves=4)
    fields = draw(st.dictionaries(names, values, max_size=4))
    if name:
        fields |= {"name": name, "config": draw(st.dictionaries(names, values, max_size=4))}
    return Entity(entity_type, "k", fields | {"no_such_field": 1})


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(junk())
def test_any_values_end_in_findings_and_not_in_an_exception(entity):
    result = report(Config([entity]), "2.8", "3.9-postgres")

    assert result.refuses(shipped("2.8"))
    assert result.refuses(shipped("3.9-postgres"))
