"""`check --against` for the releases of Kong Enterprise."""

import json

import pytest

from tests.support.configs import save

LIMITS = {"required": ["limit"], "properties": {"limit": {"type": "array"}}}
CONFIG = {
    "_format_version": "3.0",
    "routes": [{"name": "cart", "paths": ["/cart"]}],
    "plugins": [{"name": "rate-limiting-advanced", "config": {"limits": [5]}}],
}


def test_without_schemas_it_tells_what_changes_and_what_is_not_checked(kongtui, tmp_path):
    file = save(tmp_path / "kong.yaml", CONFIG)
    result = kongtui("check", "-f", file, "--against", "3.4-enterprise,3.14")
    assert result.code == 0
    text = " ".join(result.text.split())
    assert "the route takes only HTTPS" in text
    assert "The config of Enterprise plugins is not checked" in text


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("RateLimitingAdvanced.json", "utf-8-sig"), ("rate-limiting-advanced/3.14.x.json", "utf-16")],
)
def test_a_folder_of_schemas_checks_enterprises_plugins(kongtui, tmp_path, name, encoding):
    schema = tmp_path / "schemas" / name
    schema.parent.mkdir(parents=True)
    schema.write_text(json.dumps({"properties": {"config": LIMITS}}), encoding)
    file = save(tmp_path / "kong.yaml", CONFIG)
    result = kongtui.json("check", "-f", file, "--against", f"3.14={tmp_path}/schemas", code=1)
    found = {f["field"] for f in result.json["findings"] if f["severity"] == "error"}
    assert "config.limits" in found


@pytest.mark.parametrize(("against", "says"), [("3.14={}", "no plugin schemas"), ("{}", "3.14=")])
def test_a_folder_that_cannot_be_used_is_named(kongtui, tmp_path, against, says):
    file = save(tmp_path / "kong.yaml", CONFIG)
    result = kongtui("check", "-f", file, "--against", against.format(tmp_path))
    assert (result.code, says in result.text) == (2, True)
