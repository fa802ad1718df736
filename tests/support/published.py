"""Kong's published schemas, examples and test files, where someone has fetched them."""

import os
import re
from pathlib import Path

import pytest
import yaml

ROOT = Path(os.environ.get("KONGTUI_TEST_PUBLISHED", "/nonexistent"))
DOCS = ROOT / "developer.konghq.com" / "app"
TOOLKIT = ROOT / "docs-plugin-toolkit"
JSON_SCHEMAS = DOCS / "_schemas" / "gateway" / "plugins"
_VARIABLE = re.compile(r"\$\{([\w-]+)\}")

needs_published = pytest.mark.skipif(
    not ROOT.is_dir(), reason="KONGTUI_TEST_PUBLISHED names no folder with Kong's published files"
)


def toolkit_examples(release):
    """Name -> plugin, for those with a schema in that release."""
    return {
        path.parent.name: _read(path)
        for path in sorted(TOOLKIT.glob(f"examples/*/_{release}.x.yaml"))
        if (TOOLKIT / "schemas" / path.parent.name / f"{release}.x.json").exists()
    }


def docs_examples():
    """`PLUGIN/EXAMPLE` -> plugin. The docs keep one version of each, for the newest release."""
    found = {}
    for path in sorted(DOCS.glob("_kong_plugins/*/examples/*.y*ml")):
        example, name = _read(path), path.parents[1].name
        config = _filled(example.get("config") or {}, example.get("variables") or {})
        found[f"{name}/{path.stem}"] = {"name": name, "config": config}
    return found


def _filled(value, variables):
    if isinstance(value, dict):
        return {name: _filled(item, variables) for name, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, variables) for item in value]
    if not isinstance(value, str):
        return value
    if (whole := _VARIABLE.fullmatch(value)) and whole[1] in variables:
        return _value_of(whole[1], variables)
    return _VARIABLE.sub(lambda m: str(_value_of(m[1], variables)), value)


def _value_of(name, variables):
    """The docs leave most values to the reader, as `$NAME`."""
    given = variables.get(name, {}).get("value", f"${{{name}}}")
    return sample(name) if re.fullmatch(r"\$?[A-Z][A-Z_0-9]+", str(given)) else given


def sample(name):
    """A value of the kind that a variable's name asks for."""
    name = name.lower()
    if re.search("port|retries|priority|limit|_db$", name):
        return 8080
    return "https://a.example" if re.search("url|endpoint|location", name) else "a-example"


def _read(path):
    return yaml.load(path.read_text(), yaml.CSafeLoader)
