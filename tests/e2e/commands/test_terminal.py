"""Questions and Ctrl-C, on a real terminal."""

import os
import pty
import signal
import subprocess

import psutil
import pytest

from tests.support.configs import posts, routes_on, save, shop
from tests.support.waiting import wait_until

MANY = [f"/route-{n}" for n in range(20)]


def answer(kongtui, args, prompt, keys):
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(kongtui.argv(*args), env=kongtui.env, **streams) as process:
        os.close(theirs)
        screen = b""
        while prompt.encode() not in screen:
            screen += os.read(ours, 4096)
        if keys:
            os.write(ours, keys.encode())
        else:
            # Python's input() misses a signal that comes between its prompt and its read.
            wait_until(lambda: psutil.Process(process.pid).status() == psutil.STATUS_SLEEPING)
            process.send_signal(signal.SIGINT)
        code = process.wait(60)
    os.close(ours)
    return code, screen.decode()


@pytest.mark.parametrize(("keys", "code", "sent"), [("y\n", 0, 1), ("\n", 3, 0), (None, 3, 0)])
def test_the_plan_is_shown_before_the_question(kongtui, fleet, file, keys, code, sent):
    result, screen = answer(kongtui, ["push", "-f", save(file, shop())], "[y/N]", keys)
    assert "+ route orders" in screen
    assert f"fleet {fleet.servers[0].name}?" in screen
    assert (result, posts(*fleet.gateways)) == (code, [sent] * 3)


def test_deleting_much_takes_a_typed_word_or_a_flag(kongtui, fleet, file):
    kongtui.json("push", "-f", save(file, shop(*MANY)), "--yes")
    push = ["push", "-f", save(file, shop(*MANY[:10]))]
    assert "--allow-deletes" in kongtui.json(*push, "--yes", code=3).json["hint"]
    assert answer(kongtui, push, "Type delete", "y\n")[0] == 3
    assert answer(kongtui, push, "Type delete", "delete\n")[0] == 0
    kongtui.json("push", "-f", save(file, ""), "--yes", "--allow-deletes")
    assert kongtui.json("status").all_of("health") == ["healthy"] * 3
    assert routes_on(fleet.gateways[0]) == []


def test_ctrl_c_stops_cleanly_and_says_who_runs_what(kongtui, fleet, file):
    kongtui.json("push", "-f", save(file, shop()), "--yes")
    with kongtui.background(
        "push", "-f", save(file, shop("/new")), "--yes", "--bake", "10m"
    ) as push:
        wait_until(lambda: sum(posts(*fleet.gateways)) == 4)
        assert push.end(signal.SIGINT) == 1
    rows = [line.split()[1:4] for line in push.lines if line.startswith("127.0.0.1:")]
    assert sorted(row[:2] for row in rows) == [
        ["applied", "r2"],
        ["skipped", "r1"],
        ["skipped", "r1"],
    ]
    assert kongtui.json("status", code=1).json["last_valid"] == 1
