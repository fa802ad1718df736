"""The console beside the real Ingress Controller, on two real DB-less gateways that it wipes."""

import asyncio
import time

import httpx
import pytest

from engine.options import ClusterOptions
from tests.e2e.tui.driver import driving, options_for
from tests.support.configs import port_of
from tests.support.controller import RealController, installed
from tests.support.gateways import real_urls
from tests.support.waiting import until, wait_until

pytestmark = [
    pytest.mark.skipif(not (installed() and real_urls()), reason="needs KONGTUI_TEST_KIC and Kong"),
    pytest.mark.timeout(400),
]
REFUSAL = "limit: invalid config.policy: expected one of: local"


def answers(url):
    rows = httpx.get(f"{url}/plugins", trust_env=False).json()["data"]
    return [row["config"]["status_code"] for row in rows if row["name"] == "request-termination"]


@pytest.fixture
def urls():
    roots = {url: httpx.get(url, trust_env=False).json() for url in real_urls()}
    return [
        url
        for url, root in roots.items()
        if root["configuration"]["database"] == "off" and root["version"].startswith("3.9")
    ][:2]


@pytest.fixture
def kic(request, kube, urls, tmp_path):
    for url in urls:
        kube.add_gateway("kong", port_of(url))
    with RealController(kube, urls, tmp_path, *getattr(request, "param", ())) as controller:
        controller.service("orders")
        controller.plugin("answer", "request-termination", status_code=200)
        controller.plugin("limit", "rate-limiting", minute=5, policy="local")
        controller.ingress("orders", "orders", plugins="answer,limit")
        tag = f"k8s-namespace:{controller.apps}"
        wait_until(lambda: all(tag in httpx.get(f"{url}/plugins").text for url in urls))
        yield controller


def console(kic, folder):
    cluster = ClusterOptions(kubeconfig=kic.kube.kubeconfig())
    return driving(options_for(folder, cluster=cluster, interval=3), size=(200, 40))


@pytest.mark.parametrize(
    "kic", [(), ("--feature-gates=FallbackConfiguration=true",)], indirect=True
)
async def test_a_bad_object_is_in_the_banner_within_10_s_until_it_is_fixed(kic, tmp_path):
    async with console(kic, tmp_path) as ui:
        await ui.see("All is well")
        for _ in range(2):
            kic.plugin("limit", "rate-limiting", minute=5, policy="locall")
            await ui.wait(lambda: REFUSAL in ui.line_with("The controller is failing"), timeout=10)
            kic.plugin("limit", "rate-limiting", minute=5, policy="local")
            await ui.see("All is well")


async def test_twelve_changes_5_s_apart_are_all_in_history(kic, tmp_path):
    async with console(kic, tmp_path) as ui:
        await ui.see("All is well", "last valid r1")
        start = time.monotonic()
        for number in range(1, 13):
            kic.plugin("answer", "request-termination", status_code=200 + number)
            await asyncio.sleep(start + 5 * number - time.monotonic())  # The pace is the test.
        await ui.see("last valid r13")
        line = f"KongPlugin {kic.apps}/answer: status_code {{}} -> {{}}"
        assert [(r.changes, r.gap) for r in ui.app.snapshot.revisions[:-1]] == [
            ((line.format(code - 1, code),), "") for code in range(212, 200, -1)
        ]


async def test_the_runbook_works_key_by_key(kic, urls, tmp_path):
    async with console(kic, tmp_path) as ui:
        await ui.see("All is well", "last valid r1")
        kic.plugin("answer", "request-termination", status_code=500)
        await ui.see("last valid r2")
        kic.service("orders", "127.0.0.2")
        await ui.see("last valid r3")

        await ui.press("h")
        await ui.see("answer: status_code 200 -> 500", "r2 with other upstream targets")
        await ui.press("escape", "i", "s")
        await ui.see("Why?")
        await ui.press(*"outage", "enter")
        await ui.see("to continue")
        await ui.press(*f"{kic.kube.namespace}/kong", "enter")
        await ui.see("The controller is paused", "MANUAL")
        await ui.press("escape", "r")
        await ui.see("Revert to r1", f"KongPlugin {kic.apps}/answer")
        await ui.confirm()
        assert [answers(url) for url in urls] == [[200]] * 2

        await ui.press("u")
        await ui.see("will bring back reverted r2", "200 -> 500 (not changed")
        await ui.press("escape")
        kic.plugin("answer", "request-termination", status_code=204)
        await ui.press("u")
        await ui.see("Every object behind reverted r2 has been changed")
        await ui.press("y")
        await until(lambda: [answers(url) for url in urls] == [[204]] * 2, timeout=60)
        await ui.see("All is well", "MANAGED")
