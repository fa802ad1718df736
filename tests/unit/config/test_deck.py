"""decK's dialect, its own test files, and the examples."""

import re

import pytest

from engine.config.export import export
from engine.config.finding import errors
from engine.config.model import DEFAULT_OWNER
from tests.support.shared import SHARED, needs_shared
from tests.unit.config.loading import EXAMPLES, SHOW, config, load, only, places


@needs_shared
def test_every_file_of_decks_own_tests_loads_alone_and_round_trips():
    paths = sorted((SHARED / "deck").rglob("*.yaml"))
    assert len(paths) > 60
    for path in paths:
        env = dict.fromkeys(re.findall(r"DECK_\w+", path.read_text()), "17")
        loaded = load(path.read_bytes(), env=env)
        assert not errors(loaded.findings), path
        assert len(loaded.config) > 0, path
        assert load(export(loaded.config, SHOW).encode()).config.digest == loaded.config.digest, (
            path
        )


def test_the_example_in_kongs_dialect():
    loaded = config((EXAMPLES / "kong.yaml").read_bytes())
    assert len(loaded) == 18
    assert loaded.owner == DEFAULT_OWNER
    assert loaded.of("services")["catalog"].fields["connect_timeout"] == 2000


def test_the_example_in_decks_dialect():
    loaded = config(*(path.read_bytes() for path in (EXAMPLES / "deck").iterdir()))
    assert loaded.owner == ("team-payments",)
    assert [entity.fields["tags"] for entity in loaded] == [["team-payments"]] * 13
    limits = {loaded.name_of(p): p.fields["config"] for p in loaded.of("plugins").values()}
    assert limits["rate-limiting on route rates"] == {"minute": 120, "policy": "local"}
    assert limits["rate-limiting on service payments, consumer checkout"]["minute"] == 1200


def test_defaults_and_plugin_configs_lie_under_an_entitys_own_values():
    settings = """
        _info:
          defaults:
            upstream: {slots: 100, healthchecks: {threshold: 5, active: {timeout: 2}}}
            route: {strip_path: true}
        _plugin_configs:
          shared: {minute: 1, redis: {host: a, port: 1}}
    """
    entities = """
        upstreams: [{name: u, healthchecks: {active: {timeout: 3}}}]
        routes: [{protocols: [grpc]}]
        plugins: [{name: rate-limiting, _config: shared, config: {redis: {port: 2}}}]
    """
    loaded = config(entities, settings)
    healthchecks = {"threshold": 5, "active": {"timeout": 3}}
    assert only(loaded, "upstreams").fields == {
        "name": "u",
        "slots": 100,
        "healthchecks": healthchecks,
    }
    assert only(loaded, "routes").fields["strip_path"] is False
    assert only(loaded, "plugins").fields["config"] == {
        "minute": 1,
        "redis": {"host": "a", "port": 2},
    }


def test_select_tags_may_be_repeated_but_not_changed():
    tagged = "_info: {select_tags: [b, a]}\nconsumers: [{username: u, tags: [c, a]}]"
    loaded = config(tagged, "_info: {select_tags: [a, b]}")
    assert (loaded.owner, only(loaded, "consumers").fields["tags"]) == (("a", "b"), ["a", "b", "c"])
    assert places(load(tagged, "_info: {select_tags: [a]}")) == [("b.yaml:1", "duplicate")]


def test_lookup_tags_allow_references_to_that_type_only():
    loaded = load("""
        _info: {default_lookup_tags: {consumers: [shared]}}
        plugins:
          - {name: cors, consumer: theirs}
          - {name: cors, route: gone}
    """)
    assert places(loaded) == [("a.yaml:4", "reference")]
    assert "theirs" in {
        plugin.fields.get("consumer") for plugin in loaded.config.of("plugins").values()
    }


def test_nested_entities_may_name_a_scope_of_another_kind():
    loaded = config("""
        _workspace: default
        consumers: [{username: c}]
        services: [{name: s, plugins: [{name: cors, consumer: c, service: s}]}]
        certificates: [{cert: pem, snis: [{name: a.example}, b.example]}]
    """)
    assert only(loaded, "plugins").fields == {"name": "cors", "consumer": "c", "service": "s"}
    assert list(loaded.of("snis")) == ["a.example", "b.example"]


@pytest.mark.parametrize("flag", ["_transform: false", "_info: {skip_hash_for_basic_auth: true}"])
def test_a_file_can_say_that_its_passwords_are_hashes(flag):
    loaded = config(f"{flag}\nbasicauth_credentials: [{{password: {'a' * 40}}}]")
    assert only(loaded, "basicauth_credentials").hashed


@pytest.mark.parametrize(
    ("written", "variable", "value"),
    [
        ('${{ env "DECK_X" }}', "text", "text"),
        ('a-${{env "DECK_X"}}-b', "1", "a-1-b"),
        ('"${{ env `DECK_X` }}"', "a: b", "a: b"),
        ('${{ env "DECK_X" | toBool }}', "T", True),
        ('${{ toInt (env "DECK_X") }}', "012", 12),
        ('${{ env "DECK_X" | toFloat }}', "1.50", 1.5),
        ('${{ env "DECK_X" }}', "[a, b]", ["a", "b"]),
        ('|-\n      ${{ env "DECK_X" | indent 6 }}', "a\nb", "a\nb"),
        ('a  ${{- env "DECK_X" -}}\n  b', "-", "a-b"),
        ('1\n    # ${{ env "DECK_UNSET" }}', "", 1),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_variables(written, variable, value, encoding):
    text = f"plugins:\n- name: custom\n  config:\n    x: {written}\n".replace("\n", "\r\n")
    loaded = config(text.encode(encoding), env={"DECK_X": variable})
    assert only(loaded, "plugins").fields["config"] == {"x": value}


def test_a_custom_table_is_the_same_nested_flat_or_as_custom_entities():
    ann = "0a1b2c3d-0000-4000-8000-000000000001"
    head = f"consumers: [{{id: {ann}, username: ann"
    row = f"{{pin: abc, consumer: {ann}}}"
    spellings = (
        f"{head}, team_pins: [{{pin: abc}}]}}]",
        f"{head}}}]\nteam_pins: [{row}]",
        f"{head}}}]\ncustom_entities: [{{type: team_pins, fields: {row}}}]",
    )
    configs = [config(text) for text in spellings]
    assert len({loaded.digest for loaded in configs}) == 1
    assert len(configs[0].of("team_pins")) == 1


def test_kongs_own_export_leaves_the_clusters_id_alone():
    loaded = load("""
        _format_version: "3.0"
        _transform: false
        parameters: [{key: cluster_id, created_at: ~, value: 00000000-0000-4000-8000-000000000099}]
        services: [{name: shop, host: shop.test}]
    """)
    assert list(loaded.config.tables) == ["services"]
    assert [(f.severity, f.rule) for f in loaded.findings] == [("note", "parameters")]


@pytest.mark.parametrize(("minute", "severity", "count"), [(5, "warning", 1), (6, "error", 2)])
def test_a_plugin_written_inside_and_at_the_top_counts_once_if_equal(minute, severity, count):
    loaded = load(f"""
        services:
        - {{name: shop, host: shop.test, plugins: [{{name: rate-limiting, config: {{minute: 5}}}}]}}
        plugins: [{{name: rate-limiting, service: shop, config: {{minute: {minute}}}}}]
    """)
    assert [(f.severity, f.rule) for f in loaded.findings] == [(severity, "duplicate")]
    assert len(loaded.config.of("plugins")) == count


@pytest.mark.parametrize("header", ["", "_transform: false"])
def test_a_hash_whose_consumer_has_no_id_is_reported(header):
    login = f"basicauth_credentials: [{{username: ann, password: {'a' * 40}}}]"
    (finding,) = load(f"{header}\nconsumers: [{{username: ann, {login}}}]").findings
    assert (finding.rule, "deck gateway dump --with-id" in finding.hint) == ("password-hash", True)
    with_id = f"consumers: [{{username: ann, id: 00000000-0000-4000-8000-000000000001, {login}}}]"
    assert load(f"_transform: false\n{with_id}").findings == ()
