"""Running the real command in a process of its own."""

import json
import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

from tests.support.waiting import wait_until


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def text(self):
        return self.out + self.err

    def by_gateway(self, field):
        return {gateway["name"]: gateway[field] for gateway in self.json["gateways"]}

    def all_of(self, field):
        return sorted(self.by_gateway(field).values(), key=str)


class Running:
    def __init__(self, process):
        self.process = process
        self.lines = []
        self._reader = threading.Thread(target=lambda: [*map(self.lines.append, process.stdout)])
        self._reader.start()

    def said(self, text, after=0):
        def found():
            line = next((line for line in self.lines[after:] if text in line), None)
            assert line or self._reader.is_alive() or text in "".join(self.lines), self.lines
            return line

        return wait_until(found)

    def end(self, signal=None):
        if signal:
            self.process.send_signal(signal)
        code = self.process.wait(60)
        self._reader.join()
        return code


class Kongtui:
    """Isolated from the machine's kubeconfig, settings and variables."""

    def __init__(self, folder, name="state"):
        kept = {
            k: v
            for k, v in os.environ.items()
            if not k.startswith(("KONGTUI", "CONTROLLER", "KUBE"))
        }
        self.folder = folder
        self.state = folder / name
        self.env = kept | {
            "PYTHONDONTWRITEBYTECODE": "",  # Or each start would compile the whole program.
            "HOME": str(folder),
            "XDG_CONFIG_HOME": str(folder / "config"),
            "KONGTUI_STATE_DIR": str(self.state),
            "KONGTUI_INTERVAL": "0.2",
        }

    def at(self, urls):
        self.env["KONGTUI_KONG_ADMIN_URL"] = urls
        return self

    def argv(self, *args):
        return [sys.executable, "-m", "kongtui", *map(str, args)]

    def __call__(self, *args, input="", env=None):
        done = subprocess.run(
            self.argv(*args),
            input=input,
            env=self.env | (env or {}),
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in done.stderr, done.stderr
        return Result(done.returncode, done.stdout, done.stderr)

    def json(self, *args, code=0, **options):
        result = self(*args, "-o", "json", **options)
        assert result.code == code, result.text
        return result

    @contextmanager
    def background(self, *args):
        pipes = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
        }
        with subprocess.Popen(self.argv(*args), env=self.env, text=True, **pipes) as process:
            running = Running(process)
            try:
                yield running
            finally:
                process.kill()
                running.end()
        assert "Traceback" not in "".join(running.lines), running.lines


@pytest.fixture
def kongtui(tmp_path):
    return Kongtui(tmp_path)
