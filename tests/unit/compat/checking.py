"""Short ways to load and check a config, shared by the tests of this package."""

import json
from dataclasses import replace
from textwrap import dedent

from engine.compat.check import check
from engine.compat.render import render
from engine.compat.shipped import NAMES, shipped
from engine.config import load
from engine.config.schema import Schemas
from engine.config.shapes import Shapes

NOW = 1_800_000_000
SHAPES = Shapes([shipped(name).schemas for name in reversed(NAMES)])


def loaded(data, shapes=SHAPES):
    return load.build(load.parse([load.SourceFile("kong.yaml", data)], {}), shapes)


def config(text=None, shapes=SHAPES, **tables):
    """From YAML that starts on the line after its quotes, or from lists of entities."""
    text = (
        dedent(text).removeprefix("\n") if text else json.dumps({"_format_version": "3.0"} | tables)
    )
    result = loaded(text.encode(), shapes)
    assert [f for f in result.findings if f.severity == "error"] == []
    return result.config


def plugin(name, shapes=SHAPES, /, **settings):
    return config(shapes=shapes, plugins=[{"name": name, "config": settings}])


def routes(*fields):
    return config(routes=[{"name": f"r{n}", **own} for n, own in enumerate(fields)])


def profile(name, **build):
    base = shipped(name) if isinstance(name, str) else name
    return replace(base, build=replace(base.build, **build)) if build else base


def with_plugin(name, plugin_name, fields, priority=10, **rules):
    """A shipped profile with a custom plugin, whose config has these fields."""
    base = profile(name)
    record = {"type": "record", "required": True, "fields": [{k: v} for k, v in fields.items()]}
    plugins = {**base.schemas.plugins, plugin_name: {"fields": [{"config": record | rules}]}}
    installed = (*base.build.plugins, (plugin_name, priority))
    return replace(
        profile(base, plugins=installed), schemas=Schemas(base.schemas.entities, plugins)
    )


def report(checked, *profiles):
    fleet = [(profile(p), [p if isinstance(p, str) else f"g{n}"]) for n, p in enumerate(profiles)]
    return check(checked, fleet, now=NOW)


def findings(checked, *profiles):
    return [f for f in report(checked, *profiles).findings if f.rule != "unused-difference"]


def said(checked, *profiles):
    """The errors and warnings, in brief."""
    found = findings(checked, *profiles)
    return [(f.severity, f.rule, f.field) for f in found if f.severity != "note"]


def sent(checked, name):
    return json.loads(render(checked, profile(name)).payload)
