"""Steady client traffic for simulated gateways, and a config that counts it."""

import asyncio
from contextlib import asynccontextmanager

METRICS = ("status_code", "latency", "bandwidth", "upstream_health")
PROMETHEUS = {"name": "prometheus", "config": {f"{name}_metrics": True for name in METRICS}}


def counted(*, orders=80, path="/orders", guard=None, plugin=PROMETHEUS, **more):
    """Two services, each with a route. `orders` is a port; the simulator's 9 is a dead one."""
    route = {"name": "orders", "paths": [path], "plugins": [guard] if guard else []}
    cart = {"name": "cart", "paths": ["/cart"]}
    services = [
        {"name": "shop", "host": "127.0.0.1", "port": orders, "routes": [route]} | more,
        {"name": "basket", "host": "127.0.0.1", "port": 80, "routes": [cart]},
    ]
    return {"_format_version": "3.0", "services": services, "plugins": [plugin] if plugin else []}


async def send(gateways, paths=("/orders", "/cart")):
    """About 200 requests a second to each path of each gateway, until cancelled."""
    while True:
        for gateway in gateways:
            for path in paths * 4:
                await gateway.handle("proxy", "GET", path)
        await asyncio.sleep(0.02)


@asynccontextmanager
async def under_load(gateways, paths=("/orders", "/cart")):
    task = asyncio.create_task(send(gateways, paths))
    try:
        yield
    finally:
        task.cancel()
