"""docs/rules.md has a section for each rule that the source can emit, and for no other."""

import ast
import re
from pathlib import Path

from engine.config.finding import SEVERITIES

ROOT = Path(__file__).resolve().parents[3]
RULE = re.compile(r"[a-z]+(-[a-z]+)*")
# Functions that take a rule first, and the severity that they give it, where that is fixed.
RULE_FIRST = {"error": "error", "warning": "warning", "Problem": "error", "_note": "error"}
RULE_FIRST |= {"report": None}


def emitted():
    """Pairs of a rule and a severity, which is None where the code picks it as it runs."""
    for path in (p for package in ("engine", "kongtui") for p in (ROOT / package).rglob("*.py")):
        if "simulator" not in path.parts:
            yield from emitted_in(ast.parse(path.read_text()))


def emitted_in(tree):
    constants = {
        node.targets[0].id: node.value
        for node in tree.body
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]).endswith("RULE")
    }
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        args = [constants.get(getattr(arg, "id", None), arg) for arg in call.args]
        words = [arg.value if isinstance(arg, ast.Constant) else None for arg in args]
        name = ast.unparse(call.func).rpartition(".")[2]
        words = words[1:] if name == "at" else words  # It takes a line first.
        if not words:
            continue
        if words[0] in SEVERITIES or name in ("finding", "Finding", "Problem"):
            severity, rule = [*words, None][:2]
            if name == "Problem" and severity not in (*SEVERITIES, None):
                severity, rule = "error", severity
        else:
            severity, rule = RULE_FIRST.get(name), words[0] if name in RULE_FIRST else None
        if isinstance(rule, str) and RULE.fullmatch(rule) and rule not in SEVERITIES:
            yield rule, severity


def sections():
    page = (ROOT / "docs/rules.md").read_text()
    return dict(re.findall(r"^### `([a-z-]+)`\n(.*?)(?=^#|\Z)", page, re.MULTILINE | re.DOTALL))


def test_the_page_and_the_source_have_the_same_rules():
    assert set(sections()) == {rule for rule, _ in emitted()}


def test_each_section_gives_its_severities_and_what_to_do():
    written = sections()
    for rule, severity in emitted():
        assert re.search(
            rf"\*\*{severity or '(error|warning|note)'}\.?\*\*", written[rule], re.I
        ), rule
        assert "\nFix: " in written[rule], rule
