"""decK's own sync sequences."""

import socket

import pytest

from engine.config.diff import diff
from engine.config.secrets import Masker
from tests.support.shared import SHARED, needs_shared

pytestmark = [needs_shared, pytest.mark.usefixtures("_no_sockets")]

FOLDERS = sorted((SHARED / "deck" / "sync").glob("*"))
NUMBERS = ("RETRIES", "REGEX_PRIORITY", "RATE_LIMIT", "REDIS_DB")
ENV = {"DECK_SERVICE_HOST": "127.0.0.1"} | {f"DECK_{name}": "5" for name in NUMBERS}


@pytest.fixture(autouse=True)
def _cut_off(kong):
    if not kong.gateway and [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("these files name outside hosts, so real Kong takes them only with no network")


def configs_in(kong, folder):
    configs = [kong.load(path.read_bytes(), ENV) for path in sorted(folder.glob("*.yaml"))]
    # The one CA among them has expired. decK's own test leaves it out too.
    configs = [c.with_entities(e for e in c if e.type != "ca_certificates") for c in configs]
    return [c for c in configs if c.tables.keys() <= kong.profile.schemas.entities.keys()]


async def step(kong, config, adopt=False):
    plan = await kong.sync(config, adopt=adopt)
    assert await kong.holds(config)
    changes = diff(await kong.config(config.owner), plan.wanted, Masker(kong.shapes, []), ids=False)
    # One file asks for hashing with nothing to hash on, which Kong does not store.
    assert [c for c in changes if [field.path for field in c.fields] != ["algorithm"]] == []
    rows = await kong.rows()
    assert all(e.id in rows[e.type] for e in config if "id" in e.fields)


async def test_each_file_follows_any_other_of_its_folder_and_spares_what_is_untagged(kong):
    await kong.add("/services", name="manual", host="127.0.0.1")
    theirs = await kong.rows()
    for folder in FOLDERS:
        configs = configs_in(kong, folder)
        for config in [*configs, *reversed(configs[:-1])]:
            await step(kong, config)
        for config in configs[-1:]:
            await kong.sync(config.with_entities([]))
        assert await kong.rows() == theirs, folder.name


async def test_each_folder_follows_the_one_before(kong):
    for folder in FOLDERS:
        for config in configs_in(kong, folder)[-1:]:
            await step(kong, config, adopt=True)  # Folders with other owners use the same names.
