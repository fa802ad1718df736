import re
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import httpx
import pytest

from engine.options import Options, RolloutOptions
from kongtui.demo import demo_fleet
from tests.e2e.tui.driver import driving

ROOT = Path(__file__).resolve().parents[3]


async def test_a_newcomer_can_break_restart_and_roll_back(folder):
    with demo_fleet(5, Options(state_dir=folder, interval=0.2)) as (options, actions):
        state = options.state_dir
        async with driving(replace(options, rollout=RolloutOptions()), actions, (80, 24)) as ui:
            await ui.see("SIMULATED", "5 in sync", "postgres", "2.8.5", "path_handling")
            for gateway in ui.app.snapshot.gateways:
                assert re.fullmatch(r"kong-\w{9}-\w{5}", gateway.name)
                assert gateway.name[-5:] in ui.text
            await ui.see("1 typo", "2 bad change", "3 conflict", "4 restart", "6 good change")
            await ui.wait(lambda: not ui.app.rolling_out)
            first = ui.app.snapshot.last_valid.number
            await ui.press("4", "1")
            await ui.see("unreachable")
            await ui.see("is blocked", "key_nmaes")
            await ui.press("3")
            await ui.see("realm is unknown", "5 healthy")
            await ui.press("2")
            await ui.wait(lambda: ui.app.snapshot.last_valid.number > first)
            await ui.press("r")
            await ui.see('- paths: ["/odrers"]')
            await ui.confirm()
            await ui.see(f"last valid r{first}", "5 in sync", "PAUSED")
            await ui.press("5")
            await ui.see("drifted")
    assert not state.exists()


async def test_a_change_that_opens_a_route_is_held_back_and_shown(folder):
    with demo_fleet(2, Options(state_dir=folder, interval=0.2)) as (options, actions):
        async with driving(options, actions) as ui:
            await ui.see("2 in sync", "landed")
            await ui.press("9")
            await ui.see("1 exposed")
            await ui.press("p")
            await ui.see("! EXPOSED GET any.example/orders/export 401 key-auth → exports", "--deny")
            assert len(ui.app.snapshot.revisions) == 1


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_serving_prints_the_urls_and_stops_cleanly(stop):
    script = "from kongtui.cli import main; main()"
    command = [sys.executable, "-c", script, "demo", "--serve", "--gateways", "3"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=ROOT, text=True, **pipes) as process:
        try:
            urls = process.stdout.readline().strip().split(",")
            versions = [httpx.get(url, trust_env=False).json()["version"] for url in urls]
        finally:
            process.send_signal(stop)
        assert process.communicate(timeout=30) == ("", "")
    assert process.returncode == 0
    assert versions == ["3.9.3", "3.4.2", "3.9.3"]
