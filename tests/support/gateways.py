"""Gateways for tests: simulated ones on loopback, and real ones if the environment lists any."""

import asyncio
import os
import tempfile
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from hashlib import md5
from pathlib import Path

from anyio.from_thread import start_blocking_portal
from filelock import FileLock

from engine.simulator.gateway import Gateway
from engine.simulator.server import Server


@asynccontextmanager
async def simulated(*profiles):
    """A list of started Servers, one for each profile name or ready-made Gateway."""
    async with AsyncExitStack() as stack:
        gateways = [Gateway(p) if isinstance(p, str) else p for p in profiles]
        yield [await stack.enter_async_context(Server(gateway)) for gateway in gateways]


class BackgroundFleet:
    """`simulated` on a loop in another thread, for tests that block or start processes."""

    def __init__(self, *profiles):
        self._profiles = profiles

    def __enter__(self):
        with ExitStack() as stack:
            portal = stack.enter_context(start_blocking_portal())
            self._loop = portal.call(asyncio.get_running_loop)
            fleet = portal.wrap_async_context_manager(simulated(*self._profiles))
            self.servers = stack.enter_context(fleet)
            self._stack = stack.pop_all()
        self.gateways = [server.gateway for server in self.servers]
        self.urls = ",".join(server.url for server in self.servers)
        return self

    def __exit__(self, *_):
        self._stack.close()

    def run(self, coroutine):
        """Run a coroutine, such as `server.stop()`, on the fleet's loop and return its result."""
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()


def real_gateways_lock():
    """Hold it while a test uses real gateways, so that parallel workers take turns."""
    return FileLock(
        Path(tempfile.gettempdir()) / f"kongtui-test-{md5(_listed().encode()).hexdigest()}"
    )


def _listed():
    return os.environ.get("KONGTUI_TEST_KONG_URLS", "")


def real_urls():
    """The Admin API URLs of real gateways that tests may wipe."""
    return [url.strip().rstrip("/") for url in _listed().split(",") if url.strip()]
