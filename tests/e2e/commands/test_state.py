"""The state directory: damaged, newer, full, shared, or made by an earlier version."""

import gzip
import resource
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.configs import posts, routes_on, save, shop
from tests.support.waiting import wait_until

FIXTURES = sorted(Path(__file__).parent.glob("stores/*.db.gz"))


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: b"junk" * 999,
        lambda data: data[:100] + b"\xff" * (len(data) - 100),
    ],
)
def test_a_damaged_store_is_reported_and_set_aside(kongtui, fleet, file, damage):
    kongtui.json("push", "-f", save(file, shop()), "--yes")
    store = kongtui.state / "history.db"
    store.write_bytes(damaged := damage(store.read_bytes()))
    error = kongtui.json("status", code=1).json["error"]
    (aside,) = kongtui.state.glob("history.db.damaged-*")
    assert (aside.name in error, aside.read_bytes()) == (True, damaged)
    assert kongtui.json("status").json["last_valid"] == 1


def test_a_store_from_a_newer_version_is_refused_untouched(kongtui, fleet, file):
    kongtui.json("push", "-f", save(file, shop()), "--yes")
    store = kongtui.state / "history.db"
    with closing(sqlite3.connect(store)) as db:
        db.execute("PRAGMA user_version = 99")
    before = store.read_bytes()
    assert "newer kongtui" in kongtui.json("revert", "--yes", code=1).json["error"]
    assert store.read_bytes() == before


def test_with_no_room_a_push_is_refused_but_history_holds_and_refills_go_on(kongtui, fleet, file):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    kongtui.json("push", "-f", save(file, shop()), "--yes")
    full = {
        "env": kongtui.env,
        "preexec_fn": no_room,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
    }
    push = subprocess.run(kongtui.argv("push", "-f", save(file, shop("/new")), "--yes"), **full)
    assert (push.returncode, posts(*fleet.gateways)) == (1, [1, 1, 1])
    assert b"disk space" in push.stdout

    fleet.gateways[0].restart()
    with subprocess.Popen(kongtui.argv("run"), **full) as run:
        try:
            wait_until(lambda: routes_on(fleet.gateways[0]) == ["orders"])
        finally:
            run.kill()
    assert kongtui.json("status").json["last_valid"] == 1


def test_processes_that_start_at_once_lose_nothing(kongtui, fleet):
    quiet = {"env": kongtui.env, "stdout": subprocess.DEVNULL}
    processes = [subprocess.Popen(kongtui.argv("pause", s.name), **quiet) for s in fleet.servers]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert kongtui.json("status", code=1).all_of("paused") == [True] * 3


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.name)
def test_a_store_from_each_released_format_opens_whole(kongtui, fleet, fixture):
    """Never remake these files. A new format adds one, with the same story in it."""
    kongtui.state.mkdir()
    (kongtui.state / "history.db").write_bytes(gzip.decompress(fixture.read_bytes()))
    kongtui.env["KONGTUI_FLEET"] = "fixture"
    history = kongtui.json("history", "--events").json
    outcomes = [revision["outcome"] for revision in history["revisions"]]
    assert outcomes == ["rejected", "reverted", "valid", "observed", "observed"]
    assert "first launch" in [event["why"] for event in history["events"]]
    assert "fixture-key" in kongtui("export", "3", "--show-secrets").out
    assert "fixture-note" not in kongtui("export", "3").out
    kongtui.json("push", "--yes")
    status = kongtui.json("status", code=1).json
    assert (status["last_valid"], status["pause"]["reason"]) == (3, "bad route")
    assert [routes_on(gateway) for gateway in fleet.gateways] == [["orders"]] * 3
