"""Preparing the process for a large fleet, and for a console."""

import atexit
import gc
import logging
import os
import resource
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from engine.errors import BadInput
from engine.options import Options

_DESCRIPTORS = 65536


def prepare() -> None:
    # Each gateway keeps a connection open, and the usual soft limit is 256 or 1,024.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, _DESCRIPTORS)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    # Young collections stay short. A full one walks every config and stalls the screen, so is rare.
    gc.set_threshold(2000, 3, 2000)
    atexit.register(gc.freeze)  # Or Python walks every config several times as it exits.
    # A key waits for the next frame. Textual draws one only when something has changed.
    os.environ.setdefault("TEXTUAL_FPS", "250")
    logging.getLogger("kongtui").addHandler(logging.NullHandler())


def on_stop_signals(stop: Callable[[], None]) -> None:
    """Ctrl-C, a stop by the system, and a closed terminal. Under `nohup`, not the last."""
    import asyncio

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, stop)


def with_terminal(options: Options) -> Options:
    """The console reads keys from standard input, so a piped source moves to another descriptor."""
    if sys.stdout.isatty() and "-" in options.sources and not os.isatty(0):
        piped = f"/dev/fd/{os.dup(0)}"
        os.dup2(os.open(os.ttyname(1), os.O_RDWR), 0)
        options = replace(options, sources=tuple(piped if s == "-" else s for s in options.sources))
    if not (sys.stdout.isatty() and os.isatty(0)):
        raise BadInput("The console needs a terminal.", "Use `kongtui status` or `kongtui run`.")
    return options
