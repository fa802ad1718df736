"""What kongtui relies on in Kong's behaviour.

The suite runs against the simulator. If KONGTUI_TEST_KONG_URLS lists real gateways, it runs
against those instead, and wipes them. They need the default router and one worker.
"""

import json
import ssl
from contextlib import AsyncExitStack

import httpx
import pytest
import trustme

from engine.compat.shipped import NAMES
from tests.support.gateways import real_gateways_lock, real_urls, simulated
from tests.support.waiting import until

_TLS = ssl.create_default_context()
# Children come first. Credentials and targets go with their parents.
_LISTS = ("plugins", "routes", "services", "consumers", "upstreams", "certificates")
_LISTS += ("ca_certificates", "keys", "key-sets", "vaults")


class Kong(httpx.AsyncClient):
    async def introduce(self):
        self.root = (await self.get("/")).json()
        self.release = tuple(map(int, self.root["version"].split(".")[:2]))
        self.dbless = self.root["configuration"]["database"] == "off"
        self.format = "3.0" if self.release >= (3, 0) else "2.1"

    def listener(self, api):
        port = self.root["configuration"][f"{api}_listen"][0].split()[0].rpartition(":")[2]
        return f"http://{self.base_url.host}:{port}"

    def regex(self, pattern):
        return f"~{pattern}" if self.release >= (3, 0) else pattern

    def encode(self, **config):
        return json.dumps({"_format_version": self.format, **config}).encode()

    async def push(self, body=None, query="", **config):
        content = body or self.encode(**config)
        headers = {"Content-Type": "text/yaml"}
        return await self.post(f"/config?{query}", content=content, headers=headers)

    async def hash(self):
        return (await self.get("/status")).json()["configuration_hash"]

    async def rows(self, path):
        found = []
        while path:
            page = (await self.get(path)).raise_for_status().json()
            found, path = [*found, *page["data"]], page["next"]
        return found

    async def create(self, path, **fields):
        reply = await self.post(path, json=fields)
        assert reply.status_code == 201, reply.text
        return reply.json()

    async def hold(self, **config):
        """Give it a nested config, in whichever way its mode allows."""
        if self.dbless:
            reply = await self.push(**config)
            assert reply.status_code == 201, reply.text
        else:
            await self._create_all("", config)

    async def _create_all(self, parent, config):
        for name, entities in config.items():
            for entity in entities:
                inner = {key: entity[key] for key in _NESTED if key in entity}
                fields = {key: entity[key] for key in entity.keys() - inner.keys()}
                row = await self.create(f"{parent}/{_NESTED.get(name, name)}", **fields)
                await self._create_all(f"/{name}/{row['id']}", inner)

    async def answers(self, status, path, *, method="GET", message=None, **options):
        """Wait for the proxy to answer so. It follows a write after a moment."""

        async def answered():
            reply = await self.request(method, self.listener("proxy") + path, **options)
            return reply.status_code == status and message in (None, reply.json().get("message"))

        return await until(answered, timeout=15)

    async def wipe(self):
        if self.dbless:
            (await self.push()).raise_for_status()
            return
        for name in _LISTS:
            if (await self.get(f"/{name}")).is_success:
                for row in await self.rows(f"/{name}"):
                    (await self.delete(f"/{name}/{row['id']}")).raise_for_status()


_NESTED = {name: name for name in ("routes", "plugins", "acls", "targets")}
_NESTED |= {"keyauth_credentials": "key-auth", "basicauth_credentials": "basic-auth"}


@pytest.fixture(params=real_urls() or NAMES)
def target(request):
    return request.param


@pytest.fixture
async def kong(target):
    async with AsyncExitStack() as stack:
        if target in NAMES:
            (server,) = await stack.enter_async_context(simulated(target))
            target = server.url
        else:
            stack.enter_context(real_gateways_lock())
        client = Kong(base_url=target, verify=_TLS, trust_env=False, timeout=60)
        await stack.enter_async_context(client)
        await client.introduce()
        await client.wipe()
        yield client


@pytest.fixture(scope="session")
def pems():
    authority = trustme.CA()
    leaf = authority.issue_cert("shop.test")
    blobs = {"ca": authority.cert_pem, "cert": leaf.cert_chain_pems[0], "key": leaf.private_key_pem}
    return {name: blob.bytes().decode() for name, blob in blobs.items()}
