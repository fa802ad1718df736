"""The demo's shop: its Kong config, its clients and its backends."""

import asyncio
import math
import random
import time
from collections.abc import Callable

from engine.simulator.gateway import Gateway
from engine.simulator.wire import Row

REQUESTS_EACH = 150
REQUESTS_IN_ALL = 1000
"""Requests a second, for one gateway and for the whole fleet."""
API_KEY = "demo-mobile-key"
CLIENTS = {
    ("/orders", API_KEY): 40,
    ("/orders", "an-expired-key"): 1,
    ("/orders/42/status", ""): 12,
    ("/catalog", ""): 30,
    ("/checkout", ""): 15,
    ("/favicon.ico", ""): 2,
}
"""A path and a key, and their share of the requests."""
MILLISECONDS = {"orders": 35, "catalog": 8, "checkout": 140}
SICK_TARGET = "orders-b.shop.svc:8080"
CONFIG = f"""\
_format_version: "3.0"
services:
  - name: orders
    url: http://orders-pool/v1
    routes:
      - name: orders
        paths: [/orders]
        plugins:
          - name: key-auth
            config:
              key_names: [apikey]
      - name: order-status
        paths: ['~/orders/\\d+/status$']
        methods: [GET]
    plugins:
      - name: rate-limiting
        config:
          minute: 600
          policy: local
  - name: catalog
    url: http://catalog.shop.svc:8080
    routes:
      - name: catalog
        paths: [/catalog]
    plugins:
      - name: proxy-cache
        config:
          strategy: memory
  - name: checkout
    url: http://checkout.shop.svc:8080
    routes:
      - name: checkout
        paths: [/checkout]
        path_handling: v1
plugins:
  - name: prometheus
    config:
      status_code_metrics: true
      latency_metrics: true
      bandwidth_metrics: true
      upstream_health_metrics: true
upstreams:
  - name: orders-pool
    targets:
      - target: orders-a.shop.svc:8080
      - target: orders-b.shop.svc:8080
consumers:
  - username: mobile-app
    keyauth_credentials:
      - key: {API_KEY}
  - username: partner-acme
    keyauth_credentials:
      - key: demo-partner-key
"""


async def send_traffic(gateways: list[Gateway]) -> None:
    """Clients come in waves. Each request meets the gateway's real config."""
    chance, due = random.Random(0), [0.0] * len(gateways)
    usual = min(REQUESTS_EACH, REQUESTS_IN_ALL / len(gateways))
    tick = max(0.1, len(gateways) / 1000)
    while True:
        for index, gateway in enumerate(gateways):
            due[index] += usual * tick * (1 + 0.3 * math.sin(time.time() / 3 + index))
            requests, due[index] = divmod(due[index], 1)
            for path, key in chance.choices(list(CLIENTS), list(CLIENTS.values()), k=int(requests)):
                await gateway.handle("proxy", "GET", path, {"apikey": key})
        await asyncio.sleep(tick)


def backends(gateway: Gateway, down: set[str]) -> Callable[[Row], tuple[int, int]]:
    """Each fails now and then. A target that is `down` always does, until it is drained."""
    chance = random.Random(gateway.hostname)

    def answer(service: Row) -> tuple[int, int]:
        targets = [t["target"] for t in gateway.tables["targets"].values() if t["weight"]]
        if service["host"] == "orders-pool" and targets and chance.choice(targets) in down:
            return 502, 2
        usual = MILLISECONDS.get(service["name"], 20)
        return 500 if chance.random() < 0.003 else 200, round(usual * chance.lognormvariate(0, 0.5))

    return answer
