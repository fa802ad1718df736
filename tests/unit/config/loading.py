"""Short ways to load text, shared by the tests of this package."""

from pathlib import Path
from textwrap import dedent

import pytest

from engine.compat.shipped import NAMES, shipped
from engine.config.load import SourceFile, Unreadable, build, parse
from engine.config.secrets import Masker
from engine.config.shapes import Shapes

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"
SHAPES = Shapes([shipped(name).schemas for name in reversed(NAMES)])
SHOW = Masker(SHAPES, [], show=True)


def load(*texts, env=None):
    """The files are named a.yaml, b.yaml and so on. Text starts on the line after its quotes."""
    data = [t if isinstance(t, bytes) else dedent(t).removeprefix("\n").encode() for t in texts]
    files = [SourceFile(f"{chr(97 + n)}.yaml", content) for n, content in enumerate(data)]
    return build(parse(files, env or {}), SHAPES)


def config(*texts, env=None):
    loaded = load(*texts, env=env)
    assert loaded.findings == ()
    return loaded.config


def only(config, entity_type):
    (entity,) = config.of(entity_type).values()
    return entity


def refusal(*texts, env=None):
    with pytest.raises(Unreadable) as caught:
        load(*texts, env=env)
    return caught.value


def places(result):
    return [(finding.place, finding.rule) for finding in result.findings]
