import re
from dataclasses import replace

import pytest

from engine.compat.profile import facts_only
from engine.compat.shipped import NAMES, dump_profile, nearest, parse_profile, shipped
from engine.errors import BadInput
from tests.unit.compat.checking import config, findings, plugin, profile, said, sent, with_plugin


@pytest.mark.parametrize("name", NAMES)
def test_shipped_profiles_hold_no_sentences(name):
    spaced = set(re.findall(r'"([^"]* [^"]*)"', dump_profile(shipped(name))))

    assert spaced <= {"API rate limit exceeded", "application/json; charset=utf-8"}  # Defaults.


def test_facts_are_equal_whatever_a_node_has_validated_or_made_up():
    def node(order, secret, used):
        fields = [
            {"err": {"type": "string", "one_of": ["a", "b"][::order], "description": "Help."}},
            {"secret": {"type": "string", "encrypted": True, "default": secret}},
            {"list": {"type": "array", "elements": {"type": "string", **used}}},
        ]
        checks = [{"at_least_one_of": ["err", "list"][::order]}]
        return facts_only({"fields": fields[::order], "entity_checks": checks})

    fresh = node(1, "one", {})

    assert fresh == node(-1, "two", {"len_min": 1, "required": True})
    assert fresh["fields"][0] == {"err": {"type": "string", "one_of": ["a", "b"]}}


def test_a_saved_profile_reads_back_the_same():
    saved = with_plugin("3.4", "team-auth", {"mode": {"type": "string"}})

    assert (
        parse_profile(dump_profile(saved).encode(), "p.json").key == saved.key != shipped("3.4").key
    )


@pytest.mark.parametrize("data", [b"services: []", b"{}", b"\xff"])
def test_another_file_is_no_profile(data):
    with pytest.raises(BadInput, match=r"p\.json is not a kongtui profile"):
        parse_profile(data, "p.json")


def test_stand_in_schemas_do_not_refuse_an_installed_plugin():
    build = replace(with_plugin("3.9", "team-auth", {}).build, version="3.12.0")

    found = findings(plugin("team-auth", anything=1), nearest(build))

    assert [(f.severity, f.rule) for f in found] == [("note", "not-checked")] * 2
    assert said(plugin("other"), nearest(build)) == [("error", "missing-plugin", None)]


def test_a_data_plane_has_no_body_limit_but_must_know_every_field():
    plane = profile("3.4", role="data_plane", max_body=10)

    [finding] = findings(plugin("key-auth", realm="shop"), plane)

    assert finding.message == "key-auth config.realm is unknown to 3.4.2 data plane"


def test_the_body_limit_is_the_payloads_size():
    checked = config(services=[{"name": "a", "host": "a"}])
    size = len(str(sent(checked, "3.9")).replace(" ", ""))

    assert said(checked, profile("3.9", max_body=size)) == []
    assert said(checked, profile("3.9", max_body=size - 1)) == [("error", "too-large", None)]
    assert said(checked, profile("3.9-postgres", max_body=1)) == []
