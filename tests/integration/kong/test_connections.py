import asyncio

import psutil
import pytest

from engine.fleet import Target
from engine.kong import clients
from engine.kong.admin import Admin
from engine.kong.failures import GatewayError
from engine.options import AdminOptions
from tests.support.configs import port_of
from tests.support.gateways import simulated


async def test_connections_are_reused_and_those_of_a_burst_are_let_go(monkeypatch):
    async with simulated("3.9") as (server,):
        admin = Admin(Target("kong", server.url), AdminOptions(), read_only=True, timeout=10)

        def connections():
            ours = psutil.Process().net_connections()
            return {c.laddr.port for c in ours if c.raddr and c.raddr.port == port_of(server.url)}

        await asyncio.gather(*(admin.get("/status") for _ in range(5)))
        burst = connections()
        await asyncio.gather(*(admin.get("/status") for _ in range(5)))
        assert len(burst) == 5
        assert connections() == burst

        monkeypatch.setattr(clients, "KEEP_ALIVE", 0)
        for _ in range(10):
            await admin.get("/status")
        assert len(connections()) == 1

        await admin.close()
        with pytest.raises(GatewayError, match="left the fleet"):
            await admin.get("/status")
        assert not connections()
