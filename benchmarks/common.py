"""What the rows share: configs of a given size, a fleet in another process, and the command."""

import asyncio
import json
import re
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import yaml

from engine.options import Options, RolloutOptions
from engine.sync.engine import Engine
from engine.sync.session import Session

KONGTUI = (sys.executable, "-m", "kongtui")


@dataclass(frozen=True)
class Figure:
    work: str
    ours: str
    floor: str = ""
    target: str = ""
    met: bool | None = None


@dataclass(frozen=True)
class Setup:
    folder: Path
    dbless: tuple[str, ...]
    postgres: str | None
    idle_minutes: float

    def write(self, document: dict[str, Any], name: str = "kong.yaml") -> str:
        scratch = self.folder / ".scratch"
        scratch.write_text(yaml.dump(document, Dumper=yaml.CSafeDumper, sort_keys=False))
        return str(scratch.replace(self.folder / name))

    def command(self, urls: Sequence[str], *args: str) -> list[str]:
        state = ["--state-dir", str(self.folder / "state")]
        return [*KONGTUI, *args, "--kong-admin-url", ",".join(urls), *state]

    @asynccontextmanager
    async def engine(self, urls: Sequence[str], *sources: str) -> AsyncIterator[Engine]:
        """One that sends to every gateway at once."""
        at_once = RolloutOptions(canary=False, wave=len(urls))
        session = Session(
            Options(self.folder / "state", tuple(urls), sources=sources, rollout=at_once)
        )
        try:
            await session.connect()
            engine = await session.open(session.choose())
            await engine.poll()
            yield engine
        finally:
            await session.close()


def document(entities: int, changed: int = 0) -> dict[str, Any]:
    """Of each ten entities: a service, three routes, two plugins, two consumers and two keys."""
    services, consumers = [], []
    for n in range(entities // 10):
        routes = [
            {"name": f"api-{n}-{verb}", "paths": [f"/api-{n}/{verb}"], "methods": [verb.upper()]}
            for verb in ("get", "put", "post")
        ]
        limit = {"name": "rate-limiting", "config": {"minute": 60 + n % 50, "policy": "local"}}
        services.append(
            {
                "name": f"api-{n}",
                "url": f"http://127.0.0.1:{10000 + n}/v1",
                "retries": 2 + (n < changed),
                "tags": [f"team-{n % 20}"],
                "routes": routes,
                "plugins": [{"name": "key-auth"}, limit],
            }
        )
        consumers += [
            {"username": f"user-{n}-{side}", "keyauth_credentials": [{"key": f"key-{n:08}-{side}"}]}
            for side in "ab"
        ]
    return {"_format_version": "3.0", "services": services, "consumers": consumers}


class SimulatedFleet:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process
        self.urls: list[str] = self.ask("urls")

    def ask(self, *order: object) -> Any:
        """See `benchmarks.fleet` for the orders."""
        assert self._process.stdin
        assert self._process.stdout
        print(json.dumps(order), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())


@contextmanager
def simulated(count: int, profile: str = "3.9", load_time: float = 0) -> Iterator[SimulatedFleet]:
    argv = [sys.executable, "-m", "benchmarks.fleet", str(count), profile, str(load_time)]
    with subprocess.Popen(
        argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield SimulatedFleet(process)
        finally:
            process.kill()


@contextmanager
def running(argv: Sequence[str]) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(argv, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def timed(argv: Sequence[str], env: dict[str, str] | None = None) -> float:
    started = time.perf_counter()
    subprocess.run(argv, check=True, capture_output=True, env=env)
    return time.perf_counter() - started


async def post_all(urls: Sequence[str], payload: bytes) -> float:
    """Seconds for bare parallel POSTs."""

    async def post(client: httpx.AsyncClient, url: str) -> None:
        headers = {"Content-Type": "text/yaml"}
        async with client.stream(
            "POST", f"{url}/config", content=payload, headers=headers
        ) as reply:
            reply.raise_for_status()

    async with httpx.AsyncClient(timeout=300, trust_env=False) as client:
        started = time.perf_counter()
        await asyncio.gather(*(post(client, url) for url in urls))
        return time.perf_counter() - started


@asynccontextmanager
async def bare_socket(url: str) -> AsyncIterator[Callable[[str, str, bytes], Awaitable[bytes]]]:
    """The least that Python can do to ask one gateway. It takes plain HTTP and sized replies."""
    address = httpx.URL(url)
    streams: list[Any] = []

    async def ask(method: str, path: str, body: bytes) -> bytes:
        streams[:] = streams or await asyncio.open_connection(address.host, address.port)
        reader, writer = streams
        about = f"Content-Type: application/json\r\nContent-Length: {len(body)}"
        writer.write(f"{method} {path} HTTP/1.1\r\nHost: kong\r\n{about}\r\n\r\n".encode() + body)
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        assert head.startswith(b"http/1.1 2"), head
        size = re.search(rb"content-length: (\d+)", head)
        reply: bytes = await reader.readexactly(int(size[1]) if size else 0)
        if b"connection: close" in head:
            streams.pop().close()
            streams.clear()
        return reply

    try:
        yield ask
    finally:
        if streams:
            streams.pop().close()
