"""`kongtui run`, and what is left after a kill."""

import json
import os
import signal

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.configs import posts, routes_on, save, shop
from tests.support.gateways import BackgroundFleet
from tests.support.waiting import wait_until


def test_endpoints_json_logs_and_a_clean_sigterm(kongtui, fleet, file):
    args = ["run", "-f", save(file, shop()), "--listen", "127.0.0.1:0", "--log-format", "json"]
    with kongtui.background(*args) as run:
        base = "http://" + json.loads(run.said("listening on"))["message"].split()[-1]
        run.said("r1 landed")
        save(file, "services: [")
        run.said("r2 is blocked")
        fleet.gateways[0].restart()
        refill = json.loads(run.said("was empty; sent r1 (last valid)"))
        assert (refill["action"], refill["gateways"]) == ("refill", [fleet.servers[0].name])
        assert [httpx.get(base + path).status_code for path in ("/healthz", "/readyz")] == [
            200,
            200,
        ]
        families = text_string_to_metric_families(httpx.get(base + "/metrics").text)
        samples = [
            s
            for f in families
            for s in f.samples
            if s.labels.get("gateway") == fleet.servers[0].name
        ]
        assert run.end(signal.SIGTERM) == 0
    values = {sample.name: sample.value for sample in samples}
    assert (values["kongtui_gateway_pushes_total"], values["kongtui_gateway_fallbacks_total"]) == (
        2,
        1,
    )
    assert [s.labels["version"] for s in samples if s.name == "kongtui_gateway_info"] == ["3.9.3"]
    assert all(json.loads(line)["level"] for line in run.lines)


@pytest.mark.parametrize(("restart", "ends_on"), [([], "orders"), (["-f"], "new")])
def test_after_a_kill_the_rollout_is_reported_and_undone_or_finished(
    kongtui, file, restart, ends_on
):
    with BackgroundFleet("3.9", "3.4-postgres") as fleet:
        database = fleet.gateways[1]
        kongtui.at(fleet.urls).json("push", "-f", save(file, shop()), "--yes")
        database.fail("apply-then-hang", method="PUT", path="/routes", times=1)
        with kongtui.background("push", "-f", save(file, shop("/new")), "--yes") as push:
            wait_until(lambda: "new" in routes_on(database))
            push.end(signal.SIGKILL)
        status = kongtui.json("status", code=1)
        assert "unfinished-rollout" in [finding["rule"] for finding in status.json["findings"]]
        assert status.all_of("sync") == ["pending"] * 2

        with kongtui.background("run", *restart, *[file] * len(restart)) as run:
            run.said("did not finish")
            run.said("every gateway is healthy and in sync")
        assert [routes_on(gateway) for gateway in fleet.gateways] == [[ends_on]] * 2


def test_a_pause_in_one_process_holds_a_run_in_another(kongtui, fleet, file):
    with kongtui.background("run", "-f", save(file, shop())) as run:
        run.said("r1 landed")
        kongtui.json("pause", "--reason", "freeze")
        save(file, shop("/new"))
        run.said("The source differs from r1")
        assert posts(*fleet.gateways) == [1, 1, 1]
        kongtui.json("resume")
        run.said("r2 landed")


def test_a_pipe_that_is_never_closed_does_not_hold_up_the_exit(kongtui, fleet, file):
    os.mkfifo(file)
    # Opening one end returns when the other has been opened.
    with kongtui.background("run", "-f", file) as run, file.open("w"):
        assert run.end(signal.SIGTERM) == 0
    assert posts(*fleet.gateways) == [0, 0, 0]
