"""A line on the terminal that says what a command is busy with."""

import asyncio
import itertools
import shutil
import sys
from collections.abc import Callable

from engine.text import printable
from kongtui.output import write

_DELAY = 0.4
_CLEAR = "\r\x1b[K"


class Spinner:
    def __init__(self) -> None:
        self._text: Callable[[], str] = str
        self._task: asyncio.Task[None] | None = None
        self._drawn = False

    def show(self, text: str | Callable[[], str]) -> None:
        self._text = text if callable(text) else lambda: text
        if sys.stderr.isatty() and not self._task:
            self._task = asyncio.create_task(self._spin())

    def stop(self) -> None:
        if self._task:
            self._task.cancel()
        if self._drawn:
            write(_CLEAR, err=True, newline=False)
        self._task, self._drawn = None, False

    async def _spin(self) -> None:
        await asyncio.sleep(_DELAY)  # Quick work needs none.
        for frame in itertools.cycle("|/-\\"):
            line = printable(f"{frame} {self._text()}")[: shutil.get_terminal_size().columns - 1]
            write(_CLEAR + line, err=True, newline=False)
            self._drawn = True
            await asyncio.sleep(0.15)
