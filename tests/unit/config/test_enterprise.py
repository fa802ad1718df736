"""Enterprise's consumer groups, partials and mTLS credentials, in decK's spelling and Kong's."""

import hashlib

import pytest
import yaml

from engine.compat.shipped import shipped
from engine.config import load
from engine.config.diff import same
from engine.config.export import export
from engine.config.mask import MASK
from engine.config.model import Config, Entity
from engine.config.secrets import Masker
from engine.config.shapes import Shapes

SHAPES = Shapes([shipped("3.9").schemas])
PLUGIN_ID = "5d1f0c1e-0000-4000-8000-000000000001"
PARTIAL_ID = "5d1f0c1e-0000-4000-8000-000000000002"


def loaded(text):
    return load.build(load.parse([load.SourceFile("kong.yaml", text.encode())], {}), SHAPES)


def config(text):
    result = loaded(text)
    assert result.findings == ()
    return result.config


def labels(config, entity_type):
    return sorted(config.label(entity) for entity in config.of(entity_type).values())


GROUPS = """
consumers: [{username: ann}]
consumer_groups: [{name: gold}]
consumer_group_consumers: [{consumer: ann, consumer_group: gold}]
plugins: [{name: cors, consumer_group: gold}]
"""


@pytest.mark.parametrize(
    "text",
    [
        """
        consumers: [{username: ann, groups: [{name: gold}]}]
        consumer_groups: [{name: gold, plugins: [{name: cors}]}]
        """,
        # The group alone defines the consumer.
        "consumer_groups: [{name: gold, consumers: [{username: ann}], plugins: [{name: cors}]}]",
        # A dump says it twice.
        """
        consumer_groups: [{name: gold, consumers: [{username: ann}]}]
        consumers: [{username: ann, groups: [{name: gold, tags: [x]}]}]
        plugins: [{name: cors, consumer_group: {name: gold}}]
        """,
    ],
)
def test_decks_nested_groups_are_kongs_tables(text):
    assert config(text).digest == config(GROUPS).digest


def test_members_and_group_plugins_have_names_that_people_know():
    assert labels(config(GROUPS), "consumer_group_consumers") == ["member ann of gold"]
    assert labels(config(GROUPS), "plugins") == ["plugin cors on consumer_group gold"]


def test_select_tags_go_on_groups_but_not_on_memberships():
    tagged = config("_info: {select_tags: [team]}" + GROUPS)
    assert {entity.type for entity in tagged if "tags" not in entity.fields} == {
        "consumer_group_consumers"
    }


def test_a_member_that_others_own_is_not_defined_by_the_group():
    text = """
    _info: {default_lookup_tags: {consumers: [shared]}}
    consumer_groups: [{name: gold, consumers: [{username: ann}]}]
    """
    assert labels(config(text), "consumers") == []
    assert labels(config(text), "consumer_group_consumers") == ["member ann of gold"]


@pytest.mark.parametrize(
    ("text", "rule", "line", "says"),
    [
        ("consumers:\n- username: a\n  groups:\n  - name: gold", "reference", 4, "`gold`"),
        ("consumers:\n- username: a\n  groups: [gold]", "structure", 3, "needs a name"),
        ("consumers:\n- username: a\n  groups: gold", "structure", 3, "must be a list"),
        ("plugins:\n- name: cors\n  partials: [{name: redis}]", "reference", 3, "partial `redis`"),
        ("plugins:\n- name: cors\n  partials: [redis]", "structure", 3, "`name` or the `id`"),
        ("plugins_partials:\n- {plugin: x, partial: y}", "reference", 2, "no plugin `x`"),
    ],
)
def test_a_broken_link_is_an_error_at_its_line(text, rule, line, says):
    (finding,) = loaded(text).findings
    assert (finding.severity, finding.rule, finding.line) == ("error", rule, line)
    assert says in finding.message


PARTIAL = f"partials: [{{id: {PARTIAL_ID}, name: cache, type: redis-ce, config: {{host: r}}}}]\n"
LINKED = PARTIAL + f"plugins: [{{id: {PLUGIN_ID}, name: rate-limiting, partials: [LINK]}}]\n"


def test_a_partial_is_the_same_by_name_by_id_and_in_kongs_table():
    by_name = config(LINKED.replace("LINK", "{name: cache}"))
    table = f"plugins_partials: [{{plugin: {PLUGIN_ID}, partial: {PARTIAL_ID}}}]"
    assert config(LINKED.replace("LINK", f"{{id: {PARTIAL_ID}}}")).digest == by_name.digest
    assert config(LINKED.replace("LINK", "") + table).digest == by_name.digest


def test_an_export_is_in_kongs_format_and_loads_back():
    mine = config(
        """
        consumers: [{username: ann, groups: [{name: gold}]}]
        mtls_auth_credentials: [{consumer: ann, subject_name: a}]
        consumer_groups: [{name: gold}]
        partials: [{name: cache, type: redis-ce}]
        plugins: [{name: rate-limiting, partials: [{name: cache, path: config.redis}]}]
        """
    )
    text = export(mine, Masker(SHAPES, [mine], show=True))
    document = yaml.safe_load(text)
    assert "partials" not in document["plugins"][0]
    assert document["plugins_partials"][0]["plugin"] == document["plugins"][0]["id"]
    assert document["consumer_group_consumers"] == [{"consumer": "ann", "consumer_group": "gold"}]
    assert config(text).digest == mine.digest


def test_a_stored_config_with_enterprise_types_keeps_its_digest():
    stored = b"\n".join(
        [
            b'["managed-by-kongtui"]',
            b'["plugins","p",{"name":"cors"},false]',
            b'["consumer_groups","g",{"name":"gold"},false]',
        ]
    )
    assert Config.from_bytes(b"[]\n" + stored).digest == hashlib.sha256(stored).hexdigest()


def test_format_1_0_is_read_as_kong_2():
    old = config('_format_version: "1.0"\nroutes: [{name: r, paths: [/a.+]}]')
    assert old.of("routes")["r"].fields["paths"] == ["~/a.+"]


@pytest.mark.parametrize("algorithm", [hashlib.sha1, hashlib.sha256])
def test_a_password_equals_its_hash_of_either_kind(algorithm):
    text = "consumers: [{username: a, basicauth_credentials: [{username: a, password: %s}]}]"
    plain = config(text % "sesame")
    digest = algorithm(f"sesame{plain.of('consumers')['a'].id}".encode()).hexdigest()
    hashed = loaded("_transform: false\n" + text % digest).config
    assert same(plain, hashed)
    assert not same(config(text % "other"), hashed)


@pytest.mark.parametrize(
    ("entity_type", "name", "path"),
    [
        ("vaults", "hcv", "approle_secret_id"),
        ("plugins", "rate-limiting", "redis.cloud_authentication.gcp_service_account_json"),
        ("plugins", "rate-limiting", "redis.cloud_authentication.azure_tenant_id"),
        ("partials", "cache", "cloud_authentication.aws_access_key_id"),
        ("partials", "model", "auth.header_value"),
        ("plugins", "openid-connect", "client_jwk.d"),
    ],
)
def test_enterprises_secrets_are_masked_with_no_schema_at_hand(entity_type, name, path):
    value = "do-not-show-this"
    for step in reversed(path.split(".")):
        value = {step: value}
    entity = Entity(entity_type, name, {"name": name, "config": value})
    masker = Masker(SHAPES, [Config([entity])])
    assert "do-not-show-this" not in str(masker.fields(entity))
    assert masker.text("refused: do-not-show-this") == f"refused: {MASK}"
