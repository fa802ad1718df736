"""A file as people save it gives the same config as a clean one."""

import json

import pytest
import yaml

from tests.unit.config.loading import EXAMPLES, config, only

CLEAN = (EXAMPLES / "kong.yaml").read_text().replace("support-desk", "süpport-😀")
AS_DATA = yaml.safe_load(CLEAN)

SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "powershell": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "no final newline": CLEAN.rstrip(),
    "comments": CLEAN.replace("\n", "  # note\n"),
    "document markers": f"---\n{CLEAN}...\n---\n# nothing more\n",
    "several documents": CLEAN.replace("\nconsumers:", "\n---\nconsumers:"),
    "empty lists": CLEAN + "vaults:\ncertificates: []\nsnis: {}\n",
    "unquoted version": CLEAN.replace('"3.0"', "3.0"),
    "no version": CLEAN.replace('_format_version: "3.0"', ""),
    "quoted number": CLEAN.replace("weight: 90", 'weight: "90"'),
    "float": CLEAN.replace("weight: 90", "weight: 90.0"),
    "quoted boolean": CLEAN.replace("strip_path: false", 'strip_path: "false"'),
    "yes and no": CLEAN.replace(": true", ": yes").replace(": false", ": Off"),
    "unquoted id": CLEAN.replace('"1042"', "1042"),
    "set order": CLEAN.replace("[GET, POST]", "[POST, GET]"),
    "bookkeeping": CLEAN.replace(
        "retries: 2", "retries: 2\n    created_at: 1\n    _comment: hi\n    x-owner: me\n    path:"
    ),
    "json with escapes": json.dumps(AS_DATA),
    "json with tabs": json.dumps(AS_DATA, indent="\t", ensure_ascii=False),
    "minified json": json.dumps(AS_DATA, separators=(",", ":")).replace("/", "\\/"),
}


@pytest.mark.parametrize("how", SAVED)
def test_the_way_a_file_is_saved_changes_nothing(how):
    assert config(SAVED[how]).digest == config(CLEAN).digest


@pytest.mark.parametrize("typed", ["012", "1e3", "1.10", "0x1F", "no", "12:30", "2024-01-01", "="])
def test_text_stays_as_typed(typed):
    loaded = config(
        f"consumers:\n- username: {typed}\n  tags: [{typed}]\n  acls:\n  - group: {typed}"
    )
    assert only(loaded, "consumers").fields == {"username": typed, "tags": [typed]}
    assert only(loaded, "acls").fields == {"consumer": typed, "group": typed}


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        *[("on", True), ("NO", False), ("y", "y"), ("~", None), ("012", 10), ("089", 89)],
        *[("0x1F", 31), ("0b11", 3), ("1e3", 1000), ("1_000", 1000), ("12:30", 750), ("-.5", -0.5)],
        *[("2024-01-01", "2024-01-01"), ("0o17", "0o17"), ("1.2.3", "1.2.3"), ("'12'", "12")],
        *[("!!str 12", "12"), (".inf", ".inf"), ("1e999", "1e999"), ("9" * 5000, "9" * 5000)],
    ],
    ids=lambda value: str(value)[:12],
)
def test_with_no_schema_scalars_follow_kongs_rules(typed, value):
    plugin = only(config(f"plugins:\n- name: custom\n  config:\n    x: {typed}"), "plugins")
    assert repr(plugin.fields["config"]["x"]) == repr(value)


def test_own_keys_and_earlier_merges_win():
    loaded = config("""
        _ignore:
          - &slow {retries: 1, read_timeout: 9}
          - &fast {retries: 2, write_timeout: 3, host: merged}
        services:
          - {host: own, <<: [*slow, *fast], name: s}
    """)
    assert only(loaded, "services").fields == {
        "name": "s",
        "host": "own",
        "retries": 1,
        "read_timeout": 9,
        "write_timeout": 3,
    }


def test_an_aliased_entity_belongs_to_each_of_its_parents():
    loaded = config("""
        services:
          - {name: a, host: h, plugins: &shared [{name: cors}]}
          - {name: b, host: h, plugins: *shared}
    """)
    assert {plugin.fields["service"] for plugin in loaded.of("plugins").values()} == {"a", "b"}


def test_json_text_that_yaml_would_alter_arrives_whole():
    text = "a\x7f\x85\u2028 \\ud83d\\ude00"
    source = json.dumps({"consumers": [{"username": text}]}, ensure_ascii=False)
    assert only(config(source.encode()), "consumers").key == text


@pytest.mark.parametrize("text", [b"", b"\xef\xbb\xbf", "# nothing\n", "---\n", "services:\n"])
def test_an_empty_source_is_an_empty_config(text):
    assert len(config(text)) == 0
