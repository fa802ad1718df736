"""A command line meant for another tool points to its counterpart."""

import pytest


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        ("sync", "kongtui push -f"),
        ("gateway validate kong.yaml", "kongtui check -f"),
        ("dump", "kongtui export"),
        ("rollback", "kongtui revert"),
        ("check kong/", "`kongtui check -f kong/`"),
    ],
)
def test_the_hint_names_what_to_type(kongtui, words, hint):
    assert hint in kongtui.json(*words.split(), code=2).json["hint"]


def test_a_check_with_no_gateway_suggests_against(kongtui, tmp_path):
    (file := tmp_path / "kong.yaml").write_text('_format_version: "3.0"')
    result = kongtui("check", "-f", file)
    assert result.code
    assert "--against 3.9" in result.err
