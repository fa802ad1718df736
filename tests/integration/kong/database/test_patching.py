"""A config that is patched from an earlier one equals the one that is converted whole."""

import random
import time
import uuid

import pytest

from engine.config.model import DEFAULT_OWNER
from engine.kong.database import patching, read
from engine.kong.database.read import Converted, as_config, read_live
from tests.integration.kong.database.configs import SEEDS, random_config

pytestmark = pytest.mark.usefixtures("_no_sockets")


def changed(tables, chance):
    """With one row edited, renamed, copied under another id, or given to someone else."""
    entity_type = chance.choice([t for t, rows in tables.items() if rows])
    rows = list(tables[entity_type])
    row = rows.pop(chance.randrange(len(rows)))
    twin = {**row, "id": str(uuid.UUID(int=chance.getrandbits(128), version=4))}
    nameless = {"name": None} if entity_type in ("services", "routes") else {}
    rows += chance.choice(
        [
            [{**row, "tags": [*(row["tags"] or ()), "new"]}],
            [{**row, "tags": None}],
            [{**row, **nameless}],
            [{**row, **nameless}, {**twin, **nameless}],
            [row, twin],
            [],
        ]
    )
    return {**tables, entity_type: rows}


@pytest.mark.parametrize("seed", SEEDS)
async def test_for_any_change(kong, seed, monkeypatch):
    chance, outcomes = random.Random(f"patch {seed} {kong.release}"), set()

    def watched(*args):
        config = patching.patched(*args)
        outcomes.add(config is None)
        return config

    def compare(old, new):
        for owner in (DEFAULT_OWNER, ()):
            facts, now = (kong.profile, kong.shapes, owner), time.time()
            earlier = Converted(old, as_config(old, *facts, now - 100))
            whole = as_config(new, *facts, now)
            assert as_config(new, *facts, now, earlier).to_bytes() == whole.to_bytes()

    monkeypatch.setattr(patching, "FEW", 1000)
    monkeypatch.setattr(read, "patched", watched)
    last = {}
    for _ in range(3):
        await kong.sync(random_config(chance, kong.release))
        tables = (await read_live(kong.admin)).tables
        compare(last, tables)
        last = tables
        for _ in range(5 if any(tables.values()) else 0):
            one = changed(tables, chance)
            other = changed(one, chance) if any(one.values()) else one
            for pair in ((tables, one), (one, other), (other, one)):
                compare(*pair)
    assert outcomes == {True, False}
