"""What cannot be read as config is refused with its file, line and cause."""

import pytest

from engine.config import tree
from engine.config.load import MAX_BYTES
from tests.unit.config.loading import config, places, refusal

SECRET = "hunter2-s3cret"


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("services:\n- name: a\n  host: h\n  name: b", 4, "`name` is given twice, first on line 2"),
        ("services:\n\t- name: a", 2, "tab"),
        ("services:\n- name: a\n\thost: b", 3, "tab"),
        ("a: 1\nb: [1, 2\nc: 3", 3, "starts on line 2"),
        ('routes:\n- paths: ["~/\\d+"]', 2, "escape"),
        ("# deploy\napiVersion: v1\nkind: ConfigMap", 2, "Kubernetes manifest"),
        ("openapi: 3.0.0\npaths: {}", 1, "OpenAPI"),
        ("- name: a", 1, "not a Kong config"),
        ("services:\n- host: {{HOST}}", 2, "`{{...}}`"),
        ("```yaml\nservices: []\n```", 1, "Markdown"),
        ("a:\xa01\n\nservices: []", 1, "no-break"),
        ("a: 1\n<<<<<<< HEAD\nb: 2\n=======\nb: 3\n>>>>>>> main", 2, "merge conflict"),
        ('{\n// note\n"a": 1, "b": 2}', 2, "comment"),
        ("a: 1\nb: caf\xe9\nc: 1".encode("cp1252"), 2, "not text"),
        (b"a: 1\nb: \x00", 2, "not text"),
        ("a: &a [*a]", 1, "alias"),
        ("a: {<<: text}", 1, "`<<` takes a mapping"),
        ('a: 1\nb: ${{ env "DECK_GONE" }}', 2, "DECK_GONE is not set"),
        ('a: ${{ env "HOME" }}', 1, "start with DECK_"),
        ('a: ${{ env "DECK_WORD" | toInt }}', 1, "not a whole number"),
        ('a: ${{ env "DECK_WORD" | upper }}', 1, "cannot be read"),
        ('a: ${{ env "DECK_WORD"', 1, "cannot be read"),
        ("consumers:\n- keyauth_credentials:\n  - key: <masked-secret>", 3, "masked"),
    ],
)
def test_the_cause_and_its_line_are_named(text, line, cause):
    error = refusal(text, env={"DECK_WORD": "word", "HOME": "/"})
    assert places(error)[0][0] == f"a.yaml:{line}"
    assert len(error.findings) == 1
    assert error.message.startswith(f"a.yaml:{line}: ")
    assert cause in error.message
    assert error.hint
    assert error.exit_code == 2


@pytest.mark.parametrize(
    ("text", "line", "hint"),
    [
        ("routes:\n- hosts:\n  - *.a.test", 3, "Quote a value that starts with `*`"),
        ("consumers:\n- username: @me", 2, "Quote a value that starts with `*`"),
        ("services:\n- name: a\n  url:http://a.test\n\n  retries: 1", 3, "space after the colon"),
    ],
)
def test_a_common_slip_in_yaml_is_told_how_to_mend_it(text, line, hint):
    error = refusal(text)
    assert places(error) == [(f"a.yaml:{line}", "syntax")]
    assert hint in error.hint


def test_all_problems_come_at_once():
    error = refusal(
        'a: 1\na: ${{ env "DECK_X" }}\nb: {c: 1, c: 2}',
        "services:\n\t- name: a\n\t- name: b",
        "services: []\n---\nswagger: '2.0'",
    )
    assert places(error) == [
        ("a.yaml:2", "variable"),
        ("a.yaml:2", "duplicate-key"),
        ("a.yaml:3", "duplicate-key"),
        ("b.yaml:2", "tab"),
        ("b.yaml:3", "tab"),
        ("c.yaml:3", "not-kong-config"),
    ]
    assert len(error.message.splitlines()) == 6


@pytest.mark.parametrize(
    "value",
    ["*{}", "!{}", "&{}", "@{}", '"{}', "{}: x", "{{{0}, {0}}}", "${{{{ {} }}}}", '"\\q{}"'],
)
def test_a_mistyped_secret_is_refused_and_not_quoted(value):
    error = refusal(f"basicauth_credentials:\n- password: {value.format(SECRET)}\n")
    assert "hunter2" not in error.message + error.hint


def test_a_variable_that_breaks_the_file_is_not_quoted():
    error = refusal('a: ${{ env "DECK_X" }}', env={"DECK_X": f"{SECRET}: a: b"})
    assert SECRET not in error.message


def test_lines_are_those_of_the_file_after_a_variable_of_many_lines():
    text = 'a: |\n  ${{ env "DECK_PEM" | indent 2 }}\nb: 1\nb: 2'
    error = refusal(text, env={"DECK_PEM": "1\n2\n3\n4"})
    assert error.message == "a.yaml:4: `b` is given twice, first on line 3."


def _doubling(levels, item="*a{}, *a{}"):
    return "x-0: &a0 {k: v}\n" + "".join(
        f"x-{n + 1}: &a{n + 1} [{item.format(n, n)}]\n" for n in range(levels)
    )


_MANY_ENTITIES = f"""
x-p: &p [{"{}," * 200}]
x-r: &r [{"{plugins: *p}," * 200}]
services: [{"{routes: *r}," * 30}]
"""


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (_doubling(40), "Aliases expand"),
        (_doubling(100, "*a{}"), "nested"),
        ("a: " + "[" * 100_000, "nested"),
        ("a: 1\n" * 5000, "Reading stopped"),
        (_MANY_ENTITIES, "entities"),
    ],
    ids=["alias bomb", "depth by alias", "depth", "problems", "entities"],
)
def test_limits(text, cause):
    last = refusal(text).findings[-1]
    assert last.rule == "limit"
    assert cause in last.message


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["consumers: [" + "{}," * 101], "entities"),
        (["services: [" + "{routes: [{}, {}, {}]}," * 26], "entities"),
        (["consumers: [" + "{}," * 60 + "]", "routes: [" + "{}," * 60], "entities"),
        (["consumers: [{tags: [" + "a," * 101], "items"),
    ],
    ids=["flat", "nested", "two files", "values"],
)
def test_reading_stops_as_soon_as_there_are_too_many(monkeypatch, texts, cause):
    """No list here is closed, so reading on would give a syntax error instead."""
    monkeypatch.setattr(tree, "MAX_ENTITIES", 100)
    (finding,) = refusal(*texts).findings
    assert (finding.rule, cause in finding.message) == ("limit", True)


def test_the_size_limit_counts_all_files_and_variables():
    assert MAX_BYTES >= 100 * 10**6
    half = bytes(MAX_BYTES // 2 + 1)
    assert places(refusal(half, half)) == [("a.yaml", "limit")]
    text = "a: " + '${{ env "DECK_X" }}' * 200
    assert places(refusal(text, env={"DECK_X": "x" * 2**20})) == [("a.yaml:1", "limit")]


def test_heavy_but_honest_use_of_aliases_is_within_the_limits():
    shared = "x-base: &base {host: h, retries: 1, tags: [" + "tag," * 50 + "]}\nservices:\n"
    assert (
        len(config(shared + "".join(f"- {{<<: *base, name: s{n}}}\n" for n in range(2000)))) == 2000
    )
