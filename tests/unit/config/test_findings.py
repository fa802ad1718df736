"""What is wrong with a source that can be read."""

import pytest

from tests.unit.config.loading import load, places

ID = "11111111-1111-4111-8111-111111111111"


def test_a_dangling_reference_gets_a_suggestion():
    loaded = load("services: [{name: orders}]\nroutes:\n- name: r\n  service: ordres")
    (finding,) = loaded.findings
    assert (finding.severity, finding.place, finding.entity) == ("error", "a.yaml:4", "route r")
    assert "no service `ordres`" in finding.message
    assert finding.hint == "Did you mean orders?"


def test_an_entity_in_two_files_names_both_and_keeps_both():
    loaded = load("services:\n- name: s", "\n\nservices:\n- host: h\n  name: s")
    (finding,) = loaded.findings
    assert finding.place == "b.yaml:4"
    assert finding.message == "service s is defined twice, first at a.yaml:2."
    assert len(loaded.config) == 2


def test_a_shared_key_names_both_consumers_and_not_the_key():
    loaded = load("""
        consumers:
          - {username: ann, keyauth_credentials: [{key: the-key}]}
          - {username: bob, keyauth_credentials: [{key: the-key}]}
    """)
    (finding,) = loaded.findings
    assert finding.message == "key-auth of bob has the same `key` as key-auth of ann, at a.yaml:2."
    assert "the-key" not in repr(finding)


@pytest.mark.parametrize(
    ("text", "severity", "rule", "words"),
    [
        ("plugins: [{name: cors},\n {name: cors}]", "error", "duplicate", "cors (global)"),
        (f"routes: [{{name: a, id: {ID}}},\n {{name: b, id: {ID}}}]", "error", "duplicate", "`id`"),
        (f"routes: [{{id: {ID}}},\n {{id: {ID}}}]", "error", "duplicate", "a.yaml:1"),
        (
            "consumers: [{username: a, custom_id: 1},\n {custom_id: '1'}]",
            "error",
            "duplicate",
            "consumer a",
        ),
        (
            "upstreams: [{name: u, targets: [{target: h},\n {target: 'h:8000'}]}]",
            "error",
            "duplicate",
            "h:8000",
        ),
        (
            "services: [{name: a}, {name: b, routes: [\n{service: a}]}]",
            "error",
            "ambiguous",
            "inside",
        ),
        ("routes:\n- service: [a]", "error", "reference", "must be a name"),
        ("plugins:\n- {name: cors, _config: gone}", "error", "reference", "`gone`"),
        (f"services:\n- ca_certificates: [{ID}]", "warning", "reference", ID),
        ("\n\n_format_versoin: '3.0'", "error", "unknown-key", "mean _format_version?"),
        ("_info:\n  select_tag: [a]", "error", "unknown-key", "mean select_tags?"),
        ("\n\ndefaults: {retries: 1}", "error", "unknown-key", "`x-`"),
        ("\n\nservices: {web: {image: kong}}", "error", "structure", "list of entities"),
        ("services:\n- routes: /a", "error", "structure", "`routes`"),
        ("_info:\n  select_tags: a", "error", "structure", "list of names"),
        ("\n\n_transform: never", "error", "structure", "true or false"),
        ("\n\n_format_version: '4.0'", "error", "format-version", '"3.0"'),
        ("routes:\n- paths: ['/a/\\d+']", "error", "format-version", "regex or a literal"),
        ("\n\n_workspace: team", "error", "workspace", "Enterprise"),
        ("\n\n_konnect: {control_plane_name: a}", "note", "konnect", "ignored"),
        ("services:\n- url: orders:8080", "error", "url", "not a URL"),
        ("services:\n- url: http://u:p@h", "warning", "url", "login"),
        ("services:\n- {url: 'http://h', port: 81}", "warning", "url", "`port` is ignored"),
        ("services:\n- {url: 'http://h', path: /a}", "error", "ambiguous", "decK"),
        (
            "plugins:\n- {name: rate-limiting, config: {redis_host: a, redis: {host: b}}}",
            "error",
            "ambiguous",
            "`redis.host`",
        ),
        (f"basicauth_credentials:\n- password: {'a' * 40}", "warning", "password-hash", "again"),
        (
            "_transform: false\nbasicauth_credentials: [{password: a}]",
            "warning",
            "password-hash",
            "not a hash",
        ),
    ],
)
def test_each_mistake_is_one_finding_on_its_line(text, severity, rule, words):
    (finding,) = load(text).findings
    assert (finding.severity, finding.rule, finding.place) == (severity, rule, "a.yaml:2")
    assert words in finding.message + finding.hint


def test_all_findings_come_at_once_worst_first():
    loaded = load("_konnect: {}\nroutes:\n- service: a\n- service: b", "_oops: 1")
    assert places(loaded) == [
        ("a.yaml:3", "reference"),
        ("a.yaml:4", "reference"),
        ("b.yaml:1", "unknown-key"),
        ("a.yaml:1", "konnect"),
    ]


def test_a_leftover_placeholder_is_a_warning_where_it_would_break_something():
    loaded = load("""
        services:
          - url: http://${HOST}:8080
            routes:
              - hosts: ["{{DOMAIN}}"]
        consumers:
          - username: a
            keyauth_credentials:
              - key: ${API_KEY}
        plugins:
          - name: request-transformer
            config:
              add:
                headers: ["Authorization:Bearer {{ TOKEN }}"]
    """)
    assert places(loaded) == [(f"a.yaml:{line}", "placeholder") for line in (2, 4, 8, 13)]
    assert {finding.severity for finding in loaded.findings} == {"warning"}
    assert {rule for _, rule in places(load("services:\n- url: ${URL}"))} == {"url", "placeholder"}


def test_kongs_own_templates_pass_untouched():
    loaded = load("""
        plugins:
          - name: request-transformer
            config: {add: {headers: ["Authorization:$(headers['x-token'])"]}}
          - name: rate-limiting
            config: {redis: {password: "{vault://env/redis}"}}
          - name: pre-function
            config: {access: ["local t = {{value}}"]}
    """)
    assert loaded.findings == ()
    assert b"$(headers['x-token'])" in loaded.config.to_bytes()
    assert b"{vault://env/redis}" in loaded.config.to_bytes()
