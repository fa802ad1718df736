"""kongtui on real gateways, which KONGTUI_TEST_KONG_URLS lists and these tests wipe.

Give at least three DB-less 3.9 gateways, a 2.8 and a 3.4, and some with a database of their own.
Their proxy ports must be reachable, and they must reach this machine's loopback.
"""

import os
import random
import signal
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from tests.support.command import Kongtui, kongtui
from tests.support.configs import as_bytes, line_of, push_as_controller, save, shop
from tests.support.gateways import real_gateways_lock, real_urls
from tests.support.waiting import wait_until

__all__ = ["kongtui"]
pytestmark = [
    pytest.mark.skipif(not real_urls(), reason="KONGTUI_TEST_KONG_URLS lists no gateways"),
    pytest.mark.timeout(1500),
]
KILLS = int(os.environ.get("KONGTUI_TEST_KILLS", 20))
ANN = {
    "username": "ann",
    "keyauth_credentials": [{"key": "anns-key"}],
    "basicauth_credentials": [{"username": "ann", "password": "open-sesame"}],
    "acls": [{"group": "staff"}],
}


@dataclass
class Kong:
    url: str
    version: str
    dbless: bool
    proxy: str

    @classmethod
    def at(cls, url):
        root = httpx.get(url).json()
        settings = root["configuration"]
        port = settings["proxy_listen"][0].split()[0].rpartition(":")[2]
        proxy = f"http://{httpx.URL(url).host}:{port}"
        return cls(url, root["version"][:3], settings["database"] == "off", proxy)

    def rows(self, collection):
        return httpx.get(f"{self.url}/{collection}", params={"size": 1000}).json()["data"]

    def get(self, path, **options):
        return httpx.get(self.proxy + path, **options).status_code

    def loads(self):
        """When its routes were loaded, which any POST /config moves."""
        return [row["updated_at"] for row in self.rows("routes")]

    def load(self, document):
        headers = {"Content-Type": "text/yaml"}
        httpx.post(
            f"{self.url}/config", content=as_bytes(document), headers=headers
        ).raise_for_status()

    def wipe(self):
        """On DB-less 3.x this gives the zero hash, as a restart does."""
        if self.dbless:
            self.load({"_format_version": "2.1"})
            return
        for collection in ("plugins", "routes", "services", "consumers", "upstreams"):
            for row in self.rows(collection):
                httpx.delete(f"{self.url}/{collection}/{row['id']}").raise_for_status()


@pytest.fixture
def kongs():
    with real_gateways_lock():
        gateways = [Kong.at(url) for url in real_urls()]
        for gateway in gateways:
            gateway.wipe()
        yield gateways


@pytest.fixture
def three(kongs, kongtui):
    chosen = [kong for kong in kongs if kong.dbless and kong.version == "3.9"][:3]
    if len(chosen) < 3:
        pytest.skip("needs three DB-less 3.9 gateways")
    kongtui.at(",".join(kong.url for kong in chosen))
    return chosen


@pytest.fixture
def backend():
    class Echo(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("X-Path", self.path)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever).start()
        yield server.server_port
        server.shutdown()


def test_the_last_valid_config_survives_a_broken_file_a_kill_and_lost_state(
    kongtui, three, backend, tmp_path
):
    file = tmp_path / "kong.yaml"
    good = shop(port=backend, plugins=[{"name": "basic-auth"}], consumers=[ANN])

    def logins():
        return [kong.get("/orders", auth=("ann", "open-sesame")) for kong in three] == [200] * 3

    with kongtui.background("run", "-f", save(file, good)) as run:
        run.said("r1 landed (3 applied)")
        loads = [kong.loads() for kong in three]
        assert kongtui.json("push", "-f", file, "--yes").all_of("result") == ["unchanged"] * 3
        save(file, file.read_text() + "  - [oops\n")
        run.said(f"{file}:")
        three[1].wipe()
        run.said("was empty; sent r1 (last valid)")
        assert [kong.loads() == before for kong, before in zip(three, loads, strict=True)] == [
            True,
            False,
            True,
        ]
        run.end(signal.SIGKILL)
    for kong in three:
        kong.wipe()
    with kongtui.background("run", "-f", file):
        wait_until(logins)
    for kong in three[1:]:
        kong.wipe()
    with (
        Kongtui(tmp_path, "fresh")
        .at(kongtui.env["KONGTUI_KONG_ADMIN_URL"])
        .background("run", "-f", file)
    ):
        wait_until(logins)


def test_one_file_routes_alike_on_every_version_and_mode(kongtui, kongs, backend, tmp_path):
    kongtui.at(",".join(kong.url for kong in kongs))
    acl = {"name": "acl", "config": {"allow": ["staff"]}}
    document = shop(
        port=backend,
        consumers=[ANN, {"username": "bob", "keyauth_credentials": [{"key": "bobs-key"}]}],
    )
    document["services"][0]["routes"] = [
        {"name": "regex", "paths": [r"~/orders/\d+$"], "strip_path": False},
        {"name": "literal", "paths": ["/a+b"]},
        {"name": "keys", "paths": ["/staff"], "plugins": [{"name": "key-auth"}, acl]},
        {
            "name": "logins",
            "paths": ["/login"],
            "plugins": [{"name": "basic-auth", "instance_name": "x"}],
        },
    ]
    requests = [
        ("/orders/42", {}, 200),
        ("/orders/x", {}, 404),
        ("/a+b", {}, 200),
        ("/aab", {}, 404),
        ("/staff", {}, 401),
        ("/staff", {"headers": {"apikey": "anns-key"}}, 200),
        ("/staff", {"headers": {"apikey": "bobs-key"}}, 403),
        ("/login", {"auth": ("ann", "open-sesame")}, 200),
        ("/login", {"auth": ("ann", "wrong")}, 401),
    ]

    def all_route_alike():
        return all(
            kong.get(path, **how) == status for kong in kongs for path, how, status in requests
        )

    file = tmp_path / "kong.yaml"
    kongtui.json("push", "-f", save(file, document), "--yes")
    wait_until(all_route_alike)
    assert set(kongtui.json("push", "-f", file, "--yes").all_of("result")) == {"unchanged"}
    kongtui.json("push", "-f", save(file, shop("/other", port=backend)), "--yes")
    wait_until(lambda: all(kong.get("/orders/42") == 404 for kong in kongs))
    kongtui.json("revert", "--yes")
    wait_until(all_route_alike)

    loads = [kong.loads() for kong in kongs]
    document["services"][0]["routes"][2]["plugins"][0]["config"] = {"realm": "shop"}
    blocked = kongtui.json("push", "-f", save(file, document), "--yes", "--resume", code=1)
    finding = blocked.json["findings"][0]
    assert (finding["line"], [kong.loads() for kong in kongs]) == (line_of(file, "realm"), loads)
    assert "2.8" in finding["message"]
    assert "3.4" in finding["message"]


def test_what_only_kong_can_refuse_is_found_before_any_write(kongtui, kongs, tmp_path):
    file = tmp_path / "kong.yaml"
    save(file, shop(plugins=[{"name": "pre-function", "config": {"access": ["not ( lua"]}}]))
    kongtui.at(",".join(kong.url for kong in kongs))
    found = kongtui.json("push", "-f", file, "--yes", code=1).json["findings"]
    refusals = [finding for finding in found if finding["rule"] == "kong-refused"]
    assert sum(len(finding["gateways"]) for finding in refusals) == len(kongs)
    assert {finding["line"] for finding in refusals} == {line_of(file, "access")}
    assert not any(kong.rows("routes") for kong in kongs)


def test_a_config_that_fails_a_probe_reaches_only_the_canary(kongtui, three, backend, tmp_path):
    file = tmp_path / "kong.yaml"
    with kongtui.background(
        "run", "-f", save(file, shop(port=backend)), "--probe", "/orders=200"
    ) as run:
        run.said("r1 landed")
        loads = [kong.loads() for kong in three]
        save(file, shop("/elsewhere", port=backend))
        assert "1 rolled-back, 2 skipped" in run.said("probe /orders=200 got 404")
    assert [kong.loads() == before for kong, before in zip(three, loads, strict=True)].count(
        True
    ) == 2
    wait_until(lambda: [kong.get("/orders") for kong in three] == [200] * 3)


def test_a_controllers_config_is_one_group_and_the_odd_one_stands_out(kongtui, three):
    document = shop(
        "/a",
        "/b",
        plugins=[{"name": "cors"}],
        upstreams=[{"name": "u", "targets": [{"target": "127.0.0.1:9"}]}],
    )
    for kong in three:
        push_as_controller(kong.url, document)
    status = kongtui.json("status")
    assert (len(set(status.all_of("config_hash"))), len(set(status.all_of("content")))) == (3, 1)

    del document["services"][0]["routes"][1]
    push_as_controller(three[2].url, document)
    name = three[2].url.removeprefix("http://")
    assert [
        n
        for n, sync in kongtui.json("status", code=1).by_gateway("sync").items()
        if sync == "drifted"
    ] == [name]
    changes = kongtui.json("diff", name, code=1).json["changes"]
    assert [(c["action"], c["type"], c["name"]) for c in changes] == [("delete", "routes", "b")]


@pytest.mark.parametrize("dbless", [True, False], ids=["dbless", "postgres"])
def test_after_a_kill_at_any_moment_the_fleet_is_whole(kongtui, kongs, tmp_path, dbless):
    fleet = [kong for kong in kongs if kong.dbless == dbless][:3]
    kongtui.at(",".join(kong.url for kong in fleet))
    file, chance, cut_short = tmp_path / "kong.yaml", random.Random(5), 0

    def version(number):
        document = shop(
            *(f"/route-{n}" for n in range(number % 2, (400 if dbless else 20) + number % 2))
        )
        for route in document["services"][0]["routes"]:
            route |= {
                "tags": [f"v{number}"],
                "plugins": [{"name": "key-auth", "tags": [f"v{number}"]}],
            }
        return save(file, document)

    def versions():
        rows = [[*kong.rows("routes"), *kong.rows("plugins")] for kong in fleet]
        assert {len(found) for found in rows} == {800 if dbless else 40}
        assert not any(row.get("hosts") for found in rows for row in found)  # None is still parked.
        return {tag for found in rows for row in found for tag in row["tags"] if tag[0] == "v"}

    with kongtui.background("run", "-f", version(0)) as run:
        run.said("sending r")
        started = time.monotonic()
        run.said("landed")
        duration = time.monotonic() - started
    for number in range(1, KILLS + 1):
        before = versions()
        with kongtui.background("run", "-f", version(number)) as run:
            run.said("sending r")
            moment = time.monotonic() + chance.uniform(0, 0.8 * duration)
            wait_until(lambda moment=moment: time.monotonic() >= moment)
            run.end(signal.SIGKILL)
        with kongtui.background("run", *(["-f", file] if number % 2 else [])) as run:
            run.said("every gateway is healthy and in sync")
            if number % 2:
                wait_until(lambda: kongtui("diff", "-f", file).code == 0)
            cut_short += any("did not finish" in line for line in run.lines)
        assert versions() in (before, {f"v{number}"})
    print(f"{cut_short} of {KILLS} kills fell inside a rollout")
    assert cut_short >= KILLS // 2
