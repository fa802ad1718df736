"""Simulated gateways in a process of their own. It takes orders as JSON lines on stdin."""

import asyncio
import json
import sys
import time

from engine.simulator.gateway import Gateway
from engine.simulator.server import Server
from kongtui import process


async def refill_delay(server: Server, down: float) -> float:
    """Restart a gateway, and time its Admin API answering to the arrival of a config."""
    if down:
        await server.stop()
        await asyncio.sleep(down)
    server.gateway.restart()
    server.gateway.requests.clear()
    if down:
        await server.start()
    started = time.perf_counter()
    while not server.gateway.writes:
        assert time.perf_counter() - started < 60, "no refill came"
        await asyncio.sleep(0.005)
    return time.perf_counter() - started


async def serve(count: int, profile: str, load_time: float) -> None:
    servers = [Server(Gateway(profile, max_body=0)) for _ in range(count)]
    for server in servers:
        server.gateway.load_time = load_time
        await server.start()
    while line := await asyncio.to_thread(sys.stdin.readline):
        answer: object = None
        match json.loads(line):
            case ["urls"]:
                answer = [server.url for server in servers]
            case ["requests"]:
                answer = sum(server.gateway.run.total_requests for server in servers)
            case ["hashes"]:
                answer = sorted({str(server.gateway.hash) for server in servers})
            case ["hang"]:
                for server in servers:
                    server.gateway.fail("hang")
            case ["restart", index, down]:
                answer = await refill_delay(servers[index], down)
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    process.prepare()
    asyncio.run(serve(int(sys.argv[1]), sys.argv[2], float(sys.argv[3])))
