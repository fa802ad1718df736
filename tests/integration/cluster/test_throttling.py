"""An API server that answers 429, as API Priority and Fairness makes it do."""

import asyncio
import time
from contextlib import asynccontextmanager

import pytest
import yaml
from aiohttp import web

from engine.cluster import objects
from engine.cluster.api import Api, ApiError
from engine.cluster.kubeconfig import Kubeconfig
from engine.cluster.resources import Resource
from engine.cluster.tunnel import forward

SECRET = Resource("secrets", "kong", "a")


@asynccontextmanager
async def busy(folder, retry_after, timeout):
    """Only its first answer is 429. Yields an Api, and the time of each request."""
    asked = []

    async def answer(request):
        asked.append(time.monotonic())
        if len(asked) == 1:
            return web.Response(status=429, headers={"Retry-After": str(retry_after)})
        if request.path.endswith("portforward"):
            socket = web.WebSocketResponse(protocols=["v4.channel.k8s.io"])
            await socket.prepare(request)
            return socket
        return web.json_response({"metadata": {"name": "a"}})

    runner = web.ServerRunner(web.Server(answer), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    server = f"http://127.0.0.1:{runner.addresses[0][1]}"
    document = {
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
        "clusters": [{"name": "c", "cluster": {"server": server}}],
        "users": [{"name": "c", "user": {"token": "t"}}],
    }
    (folder / "config").write_text(yaml.safe_dump(document))
    api = Api(Kubeconfig.find(str(folder / "config")).choose("c"), read_only=False, timeout=timeout)
    try:
        yield api, asked
    finally:
        await api.close()
        await runner.cleanup()


async def test_a_write_and_a_port_forward_are_tried_again_when_the_server_says(tmp_path):
    async def write():
        async with busy(tmp_path, 2, timeout=10) as (api, asked):
            await api.send("update", SECRET, body={})
        return asked

    async def tunnel():
        (tmp_path / "other").mkdir()
        async with busy(tmp_path / "other", 2, timeout=10) as (api, asked):
            (await forward(api, "kong", "pod", 8001)).transport.abort()
        return asked

    for first, second in await asyncio.gather(write(), tunnel()):
        assert second - first >= 2


async def test_a_long_wait_fails_at_once_and_holds_back_other_requests(tmp_path):
    async with busy(tmp_path, 60, timeout=5) as (api, asked):
        for _ in range(3):
            with pytest.raises(ApiError, match="busy"):
                await api.get(SECRET, objects.Object)
        assert len(asked) == 1
