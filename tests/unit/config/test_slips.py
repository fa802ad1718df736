"""Mistakes that Kong itself takes in silence, or reports as something else."""

import pytest

from engine.config.model import derive_id
from tests.unit.compat.checking import said
from tests.unit.config.loading import load, places


@pytest.mark.parametrize(
    ("anonymous", "header", "found"),
    [
        ("guest", "", []),
        (derive_id("consumers", "guest").upper(), "", []),
        ("gest", "", [("a.yaml:3", "reference")]),
        ("theirs", "_info: {default_lookup_tags: {consumers: [shared]}}", []),
    ],
)
def test_the_anonymous_consumer_should_be_in_the_config(anonymous, header, found):
    loaded = load(f"""
        consumers: [{{username: guest}}]
        plugins:
        - {{name: key-auth, config: {{anonymous: {anonymous}}}}}
        {header}
    """)

    assert places(loaded) == found
    assert all(finding.severity == "warning" for finding in loaded.findings)


def test_a_regex_in_the_new_spelling_under_an_old_format_version():
    loaded = load(r"""
        _format_version: "2.1"
        routes:
        - paths:
          - /a/\d+
          - ~/b/\d+
    """)

    assert places(loaded) == [("a.yaml:5", "format-version")]


def test_a_broken_url_is_not_also_a_missing_host():
    loaded = load("services: [{name: a, url: 'a.test:80'}]")

    assert places(loaded) == [("a.yaml:1", "url")]
    assert said(loaded.config, "3.9") == []
