"""The machine around a command: signals, full disks, read-only folders and odd files."""

import ctypes
import os
import signal
import subprocess

import pytest

from tests.support.configs import routes_on, save, shop
from tests.support.gateways import BackgroundFleet
from tests.support.waiting import wait_until

PR_CAPBSET_DROP, CAP_DAC_OVERRIDE = 24, 1


def test_a_fifo_in_a_source_folder_is_named(kongtui, tmp_path):
    (folder := tmp_path / "kong").mkdir()
    save(folder / "a.yaml", shop())
    os.mkfifo(folder / "b.yaml")
    error = kongtui.json("check", "-f", folder, "--against", "3.9", code=2).json["error"]
    assert error == f"{folder / 'b.yaml'} is a pipe or a device, not a file."


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("command", [["status"], ["status", "-o", "json"], ["export"], ["--help"]])
def test_output_to_a_full_disk_is_an_error_in_words(kongtui, fleet, file, command):
    kongtui.json("push", "-f", save(file, shop()), "--yes")
    with open("/dev/full", "w") as full:
        streams = {"stdout": full, "stderr": subprocess.PIPE, "text": True}
        done = subprocess.run(kongtui.argv(*command), env=kongtui.env, **streams)
    assert done.stderr.startswith("Error: Cannot write the output: No space left on device.")
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 2)


@pytest.fixture
def hangups():
    """Under nohup a child would ignore SIGHUP too. A handler is not passed on."""
    before = signal.signal(signal.SIGHUP, lambda *_: None)
    yield
    signal.signal(signal.SIGHUP, before)


def test_sighup_in_a_bake_stops_the_push_on_record(kongtui, fleet, file, hangups):
    kongtui.json("push", "-f", save(file, shop()), "--yes")
    with kongtui.background(
        "push", "-f", save(file, shop("/new")), "--yes", "--bake", "1m"
    ) as push:
        wait_until(lambda: ["new"] in map(routes_on, fleet.gateways))
        assert push.end(signal.SIGHUP) == 1
    assert "r2 did not land: stopped by" in "".join(push.lines)
    assert kongtui.json("history").json["revisions"][0]["problem"].startswith("stopped by")


def test_refills_go_on_when_the_state_folder_is_read_only(kongtui, fleet, file):
    def obey_permissions():
        if os.geteuid() == 0:
            assert ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE, 0, 0, 0) == 0

    kongtui.json("push", "-f", save(file, shop()), "--yes")
    for path in (*kongtui.state.iterdir(), kongtui.state):
        path.chmod(0o500)
    how = {"env": kongtui.env, "preexec_fn": obey_permissions, "stderr": subprocess.PIPE}
    push = subprocess.run(kongtui.argv("push", "-f", save(file, shop("/new")), "--yes"), **how)
    assert (push.returncode, b"permissions" in push.stderr) == (1, True)
    with subprocess.Popen(kongtui.argv("run"), **how) as run:
        try:
            for gateway in fleet.gateways[:2]:
                gateway.restart()
                wait_until(lambda gateway=gateway: routes_on(gateway) == ["orders"])
        finally:
            run.kill()
            kongtui.state.chmod(0o700)


@pytest.mark.parametrize(("command", "expected"), [("push", "b"), ("revert", "a")])
def test_run_repairs_a_database_after_a_kill_half_way(kongtui, file, command, expected):
    def routes(letter):
        return [f"{letter}{number:02}" for number in range(40)]

    def source(letter):
        return save(file, shop(*(f"/{name}" for name in routes(letter))))

    with BackgroundFleet("3.9-postgres") as fleet:
        (gateway,) = fleet.gateways
        kongtui.at(fleet.urls).env["KONGTUI_ALLOW_DELETES"] = "1"
        for letter in "ab":
            kongtui.json("push", "-f", source(letter), "--yes")
        gateway.fail("hang", method="PUT", path="/routes", after=10)
        args = ["-f", source("c")] if command == "push" else []
        with kongtui.background(command, *args, "--yes") as writer:
            wait_until(lambda: len(set(routes_on(gateway)) - set(routes("b"))) == 10)
            writer.end(signal.SIGKILL)
        gateway.clear_faults()
        with kongtui.background("run") as run:
            run.said("every gateway is healthy and in sync")
        assert routes_on(gateway) == routes(expected)
