"""The real console on a pseudo-terminal."""

import os
import pty
import re
import select
import subprocess
import termios
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class Terminal:
    def __init__(self, descriptor: int, pid: int) -> None:
        self._descriptor = descriptor
        self.pid = pid

    def press(self, keys: str) -> None:
        os.write(self._descriptor, keys.encode())

    def wait_for(self, pattern: str, seconds: float = 120) -> re.Match[bytes] | None:
        """The first match in what is drawn from now on."""
        deadline, drawn = time.perf_counter() + seconds, b""
        while (left := deadline - time.perf_counter()) > 0:
            if select.select([self._descriptor], [], [], left)[0]:
                drawn = drawn[-500:] + os.read(self._descriptor, 1 << 16)
                if found := re.search(pattern.encode(), drawn):
                    return found
        return None

    def watch(self, seconds: float) -> None:
        """Take what it draws, as a terminal would."""
        self.wait_for("(?!)", seconds)


@contextmanager
def console(argv: Sequence[str]) -> Iterator[Terminal]:
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (50, 160))
    env = os.environ | {"TERM": "xterm-256color"}
    with subprocess.Popen(argv, stdin=theirs, stdout=theirs, stderr=theirs, env=env) as process:
        try:
            yield Terminal(ours, process.pid)
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
