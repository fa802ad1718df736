import pytest

from engine.backoff import Backoff
from engine.kong import tables
from engine.kong.database import sender
from tests.integration.kong.database.rig import Rig, Watched, on_simulator, profile_of
from tests.support.gateways import real_gateways_lock, real_urls

SIMULATED = ["2.8-postgres", "3.9-postgres"]


@pytest.fixture(params=real_urls() or SIMULATED)
async def kong(request):
    """An empty database gateway: each real one that is listed, or else simulated ones."""
    if request.param in SIMULATED:
        async with on_simulator(request.param) as rig:
            yield rig
        return
    admin = Watched(request.param)
    try:
        rig = Rig(admin, await profile_of(admin))
        if rig.profile.build.dbless:
            pytest.skip("this gateway has no database")
        with real_gateways_lock():
            await rig.wipe()
            yield rig
            await rig.wipe()
    finally:
        await admin.close()


@pytest.fixture
def _no_sockets(kong):
    """Calls a simulated gateway directly, for tests that make thousands of requests."""
    kong.admin.shortcut = kong.gateway


@pytest.fixture
async def faulty(monkeypatch):
    """A simulated gateway, for tests that make it fail. Retries do not wait long."""
    monkeypatch.setattr(sender, "BACKOFF", Backoff(0.001, 0.001))
    monkeypatch.setattr(tables, "BACKOFF", Backoff(0.001, 0.001))
    monkeypatch.setattr(sender, "LONGEST_OUTAGE", 0.2)
    async with on_simulator("3.9-postgres") as rig:
        yield rig
