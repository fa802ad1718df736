"""Faults that people have reported, on each real gateway that KONGTUI_TEST_KONG_URLS lists.

The test of a shorthand needs Kong 3.9 with KONG_PLUGINS=bundled,cache, and with
KONG_LUA_PACKAGE_PATH='tests/external/lua/?.lua;;' as an absolute path.
"""

import httpx
import pytest

from tests.external.test_real_kong import Kong
from tests.support.command import kongtui
from tests.support.configs import save, shop
from tests.support.gateways import real_gateways_lock, real_urls

__all__ = ["kongtui"]
pytestmark = pytest.mark.skipif(not real_urls(), reason="KONGTUI_TEST_KONG_URLS lists no gateways")
ANSWER = {"name": "request-termination", "config": {"status_code": 200}}


@pytest.fixture(params=real_urls())
def kong(request, kongtui):
    with real_gateways_lock():
        gateway = Kong.at(request.param)
        gateway.wipe()
        kongtui.at(gateway.url)
        yield gateway
        gateway.wipe()


def test_a_route_for_one_server_name_passes_only_an_https_probe_of_it(kong, kongtui, file):
    document = shop("/by-name", "/any", plugins=[ANSWER])
    by_name, any_name = document["services"][0]["routes"]
    by_name |= {"protocols": ["https"], "snis": ["shop.test"]}
    any_name |= {"protocols": ["https"]}

    def push(probe, code):
        options = "--yes", "--probe", probe
        return kongtui.json("push", "-f", save(file, document), *options, code=code).text

    kongtui.json("push", "-f", save(file, shop()), "--yes")
    assert "got 426 (the route takes only HTTPS" in push("/any=200", 1)
    assert "got 404" in push("https://other.test/by-name=200", 1)
    assert '"applied"' in push("POST https://shop.test/by-name=200", 0)


def test_a_shorthand_that_kong_echoes_is_no_drift_and_can_be_reverted(kong, kongtui, file):
    if "cache" not in httpx.get(f"{kong.url}/plugins/enabled").json()["enabled_plugins"]:
        pytest.skip("needs the plugin in tests/external/lua")

    def push(**redis):
        document = shop(plugins=[{"name": "cache", "config": {"redis": redis}}])
        return kongtui.json("push", "-f", save(file, document), "--yes").all_of("result")

    def stored():
        return kong.rows("plugins")[0]["config"]["redis"]

    assert (push(timeout=500), push(timeout=500)) == (["applied"], ["unchanged"])
    assert stored() == {"timeout": 500, "connect_timeout": 500, "read_timeout": 500}
    assert push(read_timeout=1) == ["applied"]
    assert kongtui.json("status").all_of("sync") == ["in-sync"]
    assert kongtui.json("revert", "--yes").all_of("result") == ["applied"]
    assert stored() == {"timeout": 500, "connect_timeout": 500, "read_timeout": 500}
    assert kongtui.json("status").all_of("sync") == ["in-sync"]


@pytest.mark.parametrize("rule", ["duplicate", "no-effect"])
def test_what_kong_takes_is_only_a_warning(kong, kongtui, file, rule):
    if not kong.dbless or kong.version < "3":
        pytest.skip("needs DB-less Kong 3.x")
    session = {"name": "session", "config": {"secret": "s", "cookie_samesite": "off"}}
    document = shop(plugins=[ANSWER if rule == "duplicate" else session])
    if rule == "duplicate":
        document["plugins"] = [ANSWER | {"service": "shop"}]
    kong.load(document)
    theirs, *_ = kong.rows("plugins")  # Kong keeps both copies of a duplicate.

    kong.wipe()
    found = kongtui.json("push", "-f", save(file, document), "--yes").json["findings"]
    assert ("warning", rule) in [(finding["severity"], finding["rule"]) for finding in found]
    assert [row["config"] for row in kong.rows("plugins")] == [theirs["config"]]
