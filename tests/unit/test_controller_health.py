"""The controller's health. Messages and counters are as controller 3.5.13 wrote them."""

from dataclasses import replace

import pytest

from engine.cluster.containers import Kic
from engine.cluster.controller.events import APPLY_FAILED, SUCCEEDED, TRANSLATION_FAILED, Report
from engine.cluster.controller.failures import Facts
from engine.cluster.controller.health import health_of
from engine.cluster.controller.metrics import Counters, follow, parse
from engine.cluster.discovery import Writer
from engine.cluster.members import ControllerPod, Spec, Workload
from engine.fleet import Controller

NOW = 10_000
URL = "http://127.0.0.1:8001"
POLICY = "invalid config.policy: expected one of: local, redis"
REFUSED = f"failed to apply Kong configuration to {URL}: HTTP status 400 (message: ...)"
LOST = f"failed to apply Kong configuration to {URL}: config update failed: connection refused"
WORKED = f"successfully applied Kong configuration to {URL}"


def writer(*, falls_back=False, pods=(("kic-1", True, "", 0),)):
    workload = Workload("kong", "kic", "deployment")
    spec = Spec(workload, {}, None, Kic("controller", (), False, None, 10255, 3, falls_back))
    pods = tuple(ControllerPod(*pod) for pod in pods)
    return Writer(Controller("deployment", "kong/kic", True), workload, None, spec, pods)


def on_plugin(ago, lasted=6, name="limit", reason=APPLY_FAILED, instance="ours"):
    times = NOW - ago - lasted, NOW - ago
    return Report(reason, "KongPlugin", "shop", name, POLICY, *times, 1 + lasted // 3, instance)


def on_pod(message, ago, lasted=6):
    reason = SUCCEEDED if message == WORKED else APPLY_FAILED
    return replace(
        on_plugin(ago, lasted, "kic-1", reason), kind="Pod", namespace="kong", message=message
    )


def trend(*readings):
    """Each reading is the syncs begun, and those that Kong refused."""
    found = None
    for rounds, refusals in readings:
        found = follow(found, Counters(rounds, 0, refusals, refused_objects=1, instance="ours"))
    return found


def health(*reports, **facts):
    return health_of(Facts(now=NOW, reports=reports, **{"writer": writer()} | facts))


def test_a_refusal_names_the_object_the_cause_and_its_start():
    found = health(on_pod(WORKED, 70), on_pod(REFUSED, 1, 60), on_plugin(1, 60))
    assert (found.state, found.since) == ("failing", NOW - 61)
    assert found.problem == f"Kong refuses KongPlugin shop/limit: {POLICY}"


@pytest.mark.parametrize(
    ("reports", "state"),
    [
        ([on_plugin(60)], "healthy"),  # It would have been written again by now.
        ([on_plugin(200, lasted=600)], "failing"),  # Only one in five minutes is written.
        ([on_plugin(400, lasted=600)], "healthy"),
        ([on_plugin(200, lasted=600), on_pod(WORKED, 100)], "healthy"),
        ([on_pod(WORKED, 20), on_plugin(1, instance="another")], "healthy"),
        ([replace(on_pod(REFUSED, 1), name="kic-0")], "healthy"),  # That pod is gone.
        ([on_pod(WORKED, 1), on_plugin(1, reason=TRANSLATION_FAILED)], "degraded"),
        ([on_pod(LOST, 2), replace(on_pod(WORKED, 1), message=WORKED + "1")], "failing"),
    ],
)
def test_events_alone_tell_live_failures_from_old_ones(reports, state):
    found = health(*reports)
    assert found.state == state
    assert any(event.live for event in found.events) == (state != "healthy")


def test_metrics_know_sooner_than_throttled_events():
    throttled = on_plugin(200, lasted=600), on_pod(REFUSED, 200, 600)
    fixed = trend((300, 250), (301, 250), (302, 250))
    assert health(*throttled, trends=[fixed]).state == "healthy"
    assert health(*throttled, trends=[trend((300, 250), (301, 250))]).state == "failing"
    again = trend((300, 250), (302, 250), (303, 251))
    found = health(*throttled, trends=[again], last_success=NOW - 3)
    assert (found.state, found.since) == ("failing", NOW - 3)
    assert "shop/limit" in found.problem
    # They do not count a gateway that cannot be reached.
    assert health(on_pod(LOST, 1), trends=[fixed]).problem == LOST


def test_an_object_that_was_fixed_is_not_blamed_for_the_next_failure():
    reports = on_plugin(200, lasted=600), on_plugin(1, name="new")
    found = health(*reports, trends=[trend((1, 1), (2, 2))], last_success=NOW - 10)
    assert [event.object for event in found.events if event.live] == ["KongPlugin shop/new"]


def test_with_fallback_a_failure_is_written_once_and_lasts():
    gate = {"writer": writer(falls_back=True)}
    assert health(on_plugin(3000, 0), **gate).state == "failing"
    assert health(on_plugin(3000, 0), on_pod(WORKED, 2000), **gate).state == "healthy"
    assert health(trends=[trend((5, 1))], **gate).state == "failing"  # Its Events have expired.


def test_a_role_that_hides_the_cause_is_named():
    found = health(on_pod(REFUSED, 1), hidden="Ask for a rule.")
    assert (found.state, found.hint) == ("failing", "Ask for a rule.")
    assert "your Role hides the cause" in found.problem
    assert health(events_visible=False).state == "unknown"
    assert health(events_visible=False, trends=[trend((1, 0))]).state == "healthy"


@pytest.mark.parametrize(
    ("pods", "state"),
    [
        ([], "down"),
        ([("kic-1", False, "CrashLoopBackOff", 0)], "down"),
        ([("kic-1", False, "", NOW - 5)], "unknown"),
        ([("kic-1", False, "", NOW - 500)], "down"),
        ([("kic-1", False, "CrashLoopBackOff", 0), ("kic-2", True, "", 0)], "degraded"),
    ],
)
def test_its_pods(pods, state):
    assert health(writer=writer(pods=pods)).state == state


def test_metrics_are_read_by_their_labels():
    page = """\
ingress_controller_configuration_push_broken_resource_count{dataplane="a",instance_id="i"} 1
ingress_controller_configuration_push_count{dataplane="a",instance_id="i",success="true"} 2
ingress_controller_configuration_push_count{dataplane="a",instance_id="i",success="false"} 4
ingress_controller_configuration_push_count{dataplane="b",instance_id="i",success="false"} 4
ingress_controller_fallback_configuration_push_count{instance_id="i",success="false"} 50
ingress_controller_translation_count{instance_id="i",success="true"} 9
"""
    assert parse(page) == Counters(rounds=9, refusals=8, refused_objects=1, instance="i")
    assert parse("<html>") is None
