"""A marker planted in every kind of secret shows nowhere."""

import json

import pytest

from engine.config.diff import diff
from engine.config.export import export, to_yaml
from engine.config.finding import Finding
from engine.config.mask import MASK
from engine.config.model import Config, Entity
from engine.config.secrets import Masker
from tests.unit.config.loading import SHAPES, SHOW, config, load, only, refusal

PLANTED = """
    certificates:
      - {cert: public, key: "-----BEGIN PRIVATE KEY-----\\n@-pem-of-some-length\\n-----END"}
    keys:
      - {name: k, kid: a, jwk: '{"d": "@-jwk"}'}
      - {name: p, kid: b, pem: {private_key: "@-private", public_key: public}}
    consumers:
      - username: ann
        keyauth_credentials: [{id: 11111111-1111-4111-8111-111111111111, key: "@-key"}]
        basicauth_credentials: [{username: ann, password: "@-basic"}]
        hmacauth_credentials: [{username: ann, secret: "@-hmac"}]
        jwt_secrets: [{key: ann, secret: "@-jwt"}]
        oauth2_credentials: [{name: app, client_id: app, client_secret: "@-oauth2"}]
    upstreams:
      - {name: u, healthchecks: {active: {headers: {Authorization: ["@-health"]}}}}
    services:
      - name: s
        url: ${{ env "DECK_WEBHOOK" }}
        tags: ['team:${{ env "DECK_TAG" }}']
        routes: [{name: r, headers: {x-api-key: ["@-match"]}}]
    plugins:
      - {name: rate-limiting, config: {minute: 5, redis_password: "@-redis"}}
      - {name: session, config: {secret: "@-session"}}
      - name: request-transformer
        config: {add: {headers: ["Authorization: Bearer @-token", "X-A:b"]}}
      - {name: response-transformer, config: {append: {json: ["password:@-body"]}}}
      - {name: zipkin, config: {http_endpoint: "http://user:@-url@zipkin.example/?token=@-query"}}
      - {name: opentelemetry, config: {headers: {X-Team: "@-header"}}}
      - {name: acme, config: {storage_config: {consul: {token: "@-consul"}}}}
      - {name: custom, config: {clientSecret: ["@-camel"], auth: {a: "@-auth"}}}
"""


def planted(marker):
    text = PLANTED.replace("@-", f"{marker}-")
    env = {"DECK_WEBHOOK": f"https://{marker}.example:81/{marker}", "DECK_TAG": f"{marker}-tag"}
    return config(text, env=env)


OLD, NEW = planted("MARKER1"), planted("MARKER2")


def shown(changes):
    return json.dumps([[c.name, c.key, repr(c), [vars(f) for f in c.fields]] for c in changes])


@pytest.mark.parametrize("sides", [(OLD, NEW), (Config(), NEW), (OLD, Config())])
def test_no_side_of_a_diff_shows_a_secret(sides):
    assert "MARKER" in shown(diff(*sides, SHOW))
    assert "MARKER" not in shown(diff(*sides, Masker(SHAPES, sides)))


def test_every_changed_secret_shows_as_changed():
    changes = diff(OLD, NEW, Masker(SHAPES, [OLD, NEW]))
    assert len(changes) == len(OLD) - 1  # All but the consumer.
    for change in changes:
        assert change.action == "update"
        assert change.fields
        assert all(field.before != field.after for field in change.fields)


def test_in_a_list_only_the_changed_secret_is_marked():
    text = "plugins: [{name: request-transformer, config: {add: {headers: [%s]}}}]"
    old = config(text % "'Authorization:a', 'X-Api-Key:a'")
    new = config(text % "'X-New:1', 'Authorization:b', 'X-Api-Key:a'")
    ((field,),) = (change.fields for change in diff(old, new, Masker(SHAPES, [old, new])))
    assert field.after == ["X-New:1", "Authorization:<masked-secret, changed>", f"X-Api-Key:{MASK}"]


def test_a_masked_export_says_so_and_is_refused():
    text = export(OLD, Masker(SHAPES, [OLD]))
    assert "MARKER" not in text
    assert "masked" in text.splitlines()[0]
    assert {finding.rule for finding in refusal(text).findings} == {"masked"}
    assert config(export(OLD, SHOW)).digest == OLD.digest


def test_what_is_not_secret_stays_readable():
    masker = Masker(SHAPES, [OLD])
    text = "".join(to_yaml(masker.fields(entity)) for entity in OLD)
    assert "MARKER" not in text
    for kept in ("cert: public", "public_key: public", "client_id: app", "X-A:b", "minute: 5"):
        assert kept in text
    assert f"http://user:{MASK}@zipkin.example/?token={MASK}" in text
    assert masker.text("consumer 'ann'") == "consumer 'ann'"


def test_an_entity_that_kong_quotes_in_an_error_is_masked():
    masker = Masker(SHAPES, [Config.from_bytes(OLD.to_bytes())])
    for entity in OLD:
        quoted = json.dumps(entity.fields).replace("/", "\\/")
        assert "MARKER" not in masker.text(quoted), entity.type
        assert "MARKER" not in masker.text(json.dumps({"message": quoted})), entity.type


@pytest.mark.parametrize("secret", ['pa"ss/wo\\rd', "pässwörd-😀", "two\nlines of it", "a b&c=d e"])
def test_a_secret_is_found_however_it_is_quoted(secret):
    masker = Masker(SHAPES, [Config([Entity("keyauth_credentials", "k", {"key": secret})])])
    for quoted in (
        f"'{secret}'",
        json.dumps(secret),
        json.dumps(secret, ensure_ascii=False),
        repr(secret),
    ):
        assert masker.text(f"key {quoted} is taken") == f"key {quoted[0]}{MASK}{quoted[0]} is taken"


def test_findings_are_masked_throughout():
    loaded = load('routes: [{name: &n ${{ env "DECK_X" }}, service: *n}]', env={"DECK_X": "MARKER"})
    masker = Masker(SHAPES, [loaded.config])
    assert masker.finding(loaded.findings[0]).entity == f"route {MASK}"
    assert "MARKER" not in repr(masker.finding(loaded.findings[0]))
    planted = Finding("error", "r", "a MARKER", "b MARKER", field="headers.MARKER")
    assert "MARKER" not in repr(masker.finding(planted))


def test_a_short_value_is_masked_in_its_field_and_shreds_nothing():
    text = """
        services:
          - {name: s5, retries: ${{ env "DECK_KEY" }}, port: 8050, host: ${{ env "DECK_PASS" }}}
    """
    loaded = config(text, env={"DECK_KEY": "5", "DECK_PASS": "prod"})
    masker = Masker(SHAPES, [loaded])
    fields = {"name": "s5", "retries": MASK, "port": 8050, "host": MASK}
    assert masker.fields(only(loaded, "services")) == fields
    assert masker.text("5 of 15 products on 3.5") == "5 of 15 products on 3.5"
    assert masker.text("value '5' at prod") == f"value '{MASK}' at {MASK}"


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ('"${{ env "DECK_X" }}"', "MARKER\\nMARKER"),
        ('${{ env "DECK_X" }}', "MARKER #cut"),
        ('${{ env "DECK_X" }}', '["MARKER1", MARKER2]'),
        ('[${{ env "DECK_X" }}]', "MARKER1,MARKER2"),
        ('|\n      ${{ env "DECK_X" | indent 6 }}', "MARKER\nMARKER\n"),
    ],
)
def test_a_variable_stays_masked_after_yaml_has_changed_it(written, value):
    loaded = config(
        f"plugins:\n- name: custom\n  config:\n    x: {written}\n", env={"DECK_X": value}
    )
    assert "MARKER" in export(loaded, SHOW)
    assert "MARKER" not in export(loaded, Masker(SHAPES, [loaded]))


def test_vault_references_and_header_names_are_not_secret():
    loaded = config("""
        plugins:
          - name: request-transformer
            config:
              add: {headers: ["Authorization:{vault://env/a}", "X-Token:$(headers.a)"]}
              rename: {headers: ["Authorization:X-Old"]}
          - {name: session, config: {secret: "{vault://env/session}"}}
    """)
    masker = Masker(SHAPES, [loaded])
    assert [masker.fields(entity) for entity in loaded] == [entity.fields for entity in loaded]


def test_a_urls_password_is_masked_in_any_text():
    masker = Masker(SHAPES, [])
    assert masker.text("at https://me:p@ss/w@h:1/x failed") == f"at https://me:{MASK}@h:1/x failed"
    assert masker.text("http://h:8001/@scope") == "http://h:8001/@scope"


def test_a_variable_shows_where_it_is_plainly_no_secret_and_is_named_everywhere():
    text = """
        services:
          - name: orders-${{ env "DECK_STAGE" }}
            url: ${{ env "DECK_URL" }}
            retries: ${{ env "DECK_RETRIES" | toInt }}
            routes: [{name: r, hosts: ['${{ env "DECK_STAGE" }}.example']}]
        upstreams: [{name: u, host_header: '${{ env "DECK_BOTH" }}'}]
        plugins:
          - {name: request-termination, config: {message: '${{ env "DECK_NOTE" }}'}}
          - {name: session, config: {secret: '${{ env "DECK_BOTH" }}'}}
    """
    env = {"DECK_STAGE": "prod", "DECK_URL": "http://ann:MARKER-1@orders.svc:81/v1"}
    env |= {"DECK_RETRIES": "7", "DECK_NOTE": "MARKER-2", "DECK_BOTH": "MARKER-3"}
    loaded = Config.from_bytes(load(text, env=env).config.to_bytes())
    changes = diff(Config(), loaded, Masker(SHAPES, [loaded]))
    fields = {f.path: (f.after, *f.variables) for change in changes for f in change.fields}
    assert "orders-prod" in [change.name for change in changes]
    assert fields["host"] == ("orders.svc", "DECK_URL")
    assert fields["retries"] == (7, "DECK_RETRIES")
    assert fields["hosts"] == (["prod.example"], "DECK_STAGE")
    assert fields["config.message"] == (MASK, "DECK_NOTE")
    assert fields["host_header"] == (MASK, "DECK_BOTH")
    assert "MARKER" not in shown(changes)


def test_a_variable_stored_with_no_name_stays_masked():
    loaded = config("services: [{name: s, host: MARKER.example}]")
    stored = Config.from_bytes(b'["MARKER"]\n' + loaded.to_bytes().partition(b"\n")[2])
    assert "MARKER" not in export(stored, Masker(SHAPES, [stored]))
