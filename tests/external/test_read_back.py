"""What real Kong gives back equals what it was sent. KONGTUI_TEST_SEEDS tries more configs."""

import json
import random
import time

import pytest

from engine.compat.check import check_profile
from engine.compat.render import read_back
from engine.config.diff import diff
from engine.config.finding import errors
from engine.config.kinds import KINDS
from engine.config.secrets import Masker
from engine.kong.tables import read_tables
from engine.kong.whole import send_whole
from tests.integration.kong.database.configs import SEEDS
from tests.integration.kong.database.rig import Rig, Watched, open_gate, profile_of
from tests.support.gateways import real_gateways_lock, real_urls

pytestmark = pytest.mark.skipif(not real_urls(), reason="KONGTUI_TEST_KONG_URLS lists no gateways")

WHOLE = [1, 7.0, 1000, 2**31 - 1, 2**31, 10**14 - 1, 10**14 + 1, 2**53 - 1, 2**53 + 1, 1e15, 10**17]
FRACTIONS = [0.1, 1 / 3, 1e-7, 2.5, 0.1 + 0.2, 123456789.123456789, 99999999999999.5, 1e21]
HOSTS = [
    *("127.0.0.1", "127.000.000.001", "127.0.0.010", "localhost", "LocalHost", "Pool.Test"),
    *("[::1]", "[0:0:0:0:0:0:0:1]", "[0000::0001]", "pool.test.", "under_score.test"),
]
RANGES = ["10.0.0.1", "10.0.0.0/8", "10.0.0.1/32", "::1", "0:0::1", "2001:DB8::/32", "0.0.0.0/0"]
PATHS = ["/a", "/A/", "/a%2fb", "/a%2Fb", "/caf%C3%A9", "/a.b", "~/a/(\\d+)$"]


def random_document(chance):
    pick = chance.choice

    def some(values):
        return chance.sample(values, chance.randint(1, 3))

    def port():
        return pick(["", ":80", ":8000", ":0080", ":443"])

    def plugins():
        number = pick(WHOLE + FRACTIONS)
        choices = {
            "rate-limiting": {"minute": number, "policy": "local"},
            "cors": {"max_age": number},
            "request-size-limiting": {"allowed_payload_size": pick(WHOLE)},
            "ip-restriction": {"deny": some(RANGES)},
            "response-ratelimiting": {"limits": {"a": {"day": number}}, "policy": "local"},
            "udp-log": {"host": pick(HOSTS[:5]), "port": 9, "timeout": number},
        }
        return [{"name": name, "config": choices[name]} for name in some(list(choices))][1:]

    def route():
        matchers = {
            "paths": some(PATHS),
            "hosts": [pick(["A.test", "a.test", "*.A.test", "127.0.0.1"]) + port()],
            "methods": some(["GET", "POST", "PUT"]),
            "headers": {pick(["X-A", "x-a"]): some(["1", "B", "b"])},
        }
        stream = {"protocols": ["tcp"], "sources": [{"ip": ip} for ip in some(RANGES)]}
        if chance.random() < 0.1:
            return stream
        fields = {name: matchers[name] for name in some(list(matchers))}
        return fields | {"regex_priority": pick([0, -1, *WHOLE[:4]]), "plugins": plugins()}

    def service():
        url = f"{pick(['http', 'https'])}://{pick(HOSTS)}{port()}{pick(['', '/', '/A'])}"
        address = pick([{"url": url}, {"host": pick(HOSTS)}, {"host": "twin.test"}])
        routes = [route() for _ in range(chance.randint(0, 2))]
        return address | {"routes": routes * pick([1, 1, 2]), "plugins": plugins()}

    def upstream(name):
        checks = {"active": {"timeout": pick(FRACTIONS[:5])}, "threshold": pick([0, 100 / 3])}
        targets = [{"target": host + port()} for host in some(HOSTS)]
        return {"name": name, "targets": targets, "healthchecks": checks}

    return {
        "services": [service() for _ in range(chance.randint(1, 3))],
        "upstreams": [upstream(name) for name in some(["Pool.Test", "b.test", "c_d"])],
        "consumers": [{"custom_id": name} for name in some(["1", "007", "1e3", "Ann", "ann"])],
    }


@pytest.fixture(params=real_urls())
async def gateway(request):
    admin = Watched(request.param)
    try:
        rig = Rig(admin, await profile_of(admin))
        with real_gateways_lock():
            if not rig.profile.build.dbless:
                await rig.wipe()
            yield rig
    finally:
        await admin.close()


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_config_that_is_read_back_equals_what_was_sent(gateway, seed):
    chance, profile, sent = random.Random(f"read back {seed}"), gateway.profile, 0
    while sent < 8:
        document = random_document(chance)
        try:
            config = gateway.load(document)
        except AssertionError:
            continue  # Two spellings of one target, which the loader refuses.
        verdict = check_profile(config, profile, time.time())
        if errors(verdict.findings):
            continue
        sent += 1
        print(json.dumps(document))
        if profile.build.dbless:
            await send_whole(gateway.admin, verdict.rendered, open_gate)
            tables = await read_tables(gateway.admin, KINDS)
            found = read_back(tables, profile, gateway.shapes, now=time.time())
            masker = Masker(gateway.shapes, [], show=True)
            changes = diff(verdict.rendered.settled, found, masker)
            assert [(c.action, c.type, c.name, c.fields) for c in changes] == []
        else:
            await gateway.sync(config)
            assert await gateway.holds(config)
