"""Reading a source from files, folders and pipes."""

import os
import stat
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path

from engine.config.load import SourceFile
from engine.errors import BadInput

SUFFIXES = (".yaml", ".yml", ".json")


def is_pipe(spec: str) -> bool:
    # Unlike `is_fifo`, `exists` raises nothing for a path that may not be looked at.
    return spec == "-" or (os.path.exists(spec) and Path(spec).is_fifo())


def start_reading(pipe: str, room: int) -> Future[bytes]:
    """On a daemon thread, so that a writer that never closes it does not hold up the exit."""
    data: Future[bytes] = Future()
    data.set_running_or_notify_cancel()  # Now no caller can cancel it for the rest.

    def read() -> None:
        try:
            with open(os.dup(0) if pipe == "-" else pipe, "rb") as file:
                data.set_result(file.read(max(room, 0)))
        except OSError as error:
            data.set_exception(error)

    threading.Thread(target=read, daemon=True).start()
    return data


def from_disk(spec: str, room: int) -> dict[str, SourceFile]:
    """By real path, so that a file named twice is read once."""
    files = {}
    for path in _paths(spec):
        if path != Path(spec) and not stat.S_ISREG(path.stat().st_mode):  # It might never end.
            hint = "Remove it from the folder, or give it a name that starts with a dot."
            raise BadInput(f"{path} is a pipe or a device, not a file.", hint)
        with path.open("rb") as file:
            data = file.read(max(room, 0))
        room -= len(data)
        files[os.path.realpath(path)] = SourceFile(str(path), data)
    return files


def _paths(spec: str) -> Iterator[Path]:
    """Hidden names are left out: `.git`, editors' scratch files, a mounted ConfigMap's `..data`."""
    if not Path(spec).is_dir():
        yield Path(spec)
        return
    seen = set()

    def fail(error: OSError) -> None:
        raise error

    for folder, folders, names in os.walk(spec, onerror=fail, followlinks=True):
        seen.add(os.path.realpath(folder))
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(".") and os.path.realpath(Path(folder, name)) not in seen
        )
        for name in sorted(names):
            if not name.startswith(".") and name.lower().endswith(SUFFIXES):
                yield Path(folder, name)


def stamps(spec: str) -> list[object]:
    try:
        stats = [(path, path.stat()) for path in _paths(spec)]
    except OSError as error:
        raise cannot_read(error, spec) from None
    return [(path, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for path, s in stats]


def cannot_read(error: OSError, spec: str) -> BadInput:
    message = f"Cannot read {error.filename or spec}: {error.strerror}."
    return BadInput(message, "Check the path given to -f.")
