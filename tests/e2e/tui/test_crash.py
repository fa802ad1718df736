"""What the console prints when a fault of its own stops it."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import os, sys
from pathlib import Path
from engine.options import Options
from tui import app

async def broken(self):
    config = {"password": os.environ["PASSWORD"]}
    raise ZeroDivisionError("the fault")

setattr(app.KongtuiApp, sys.argv[1], broken)
app.OpeningScreen.go = lambda *_: None
app.run_console(Options(Path(sys.argv[2])))
"""


@pytest.mark.parametrize("method", ["on_mount", "_follow"], ids=["handler", "worker"])
def test_the_trace_is_printed_without_local_variables(tmp_path, method):
    driver = "textual.drivers.headless_driver:HeadlessDriver"
    env = os.environ | {"TEXTUAL_DRIVER": driver, "PASSWORD": "open-sesame"}
    argv = [sys.executable, "-c", SCRIPT, method, tmp_path]
    done = subprocess.run(argv, env=env, capture_output=True, text=True, timeout=60)
    assert "in broken\nZeroDivisionError: the fault" in done.stderr
    assert "open-sesame" not in done.stdout + done.stderr
