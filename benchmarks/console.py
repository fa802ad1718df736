"""How soon the console starts, and how soon it answers a key."""

import statistics
import sys
import time
from collections.abc import Iterator

import psutil

from benchmarks.common import KONGTUI, Figure, Setup, document, simulated, timed
from benchmarks.terminal import Terminal, console

_CURSOR = r"\x1b\[(%s);1H(?:\x1b\[[0-9;]*m)*▌"
_BETWEEN_KEYS = 0.1


def start(setup: Setup) -> Iterator[Figure]:
    bare = statistics.median(timed([sys.executable, "-c", ""]) for _ in range(5))
    seconds = statistics.median(timed([*KONGTUI, "--help"]) for _ in range(5))
    yield Figure(
        "`--help`", f"{seconds:.2f} s", f"{bare:.2f} s for Python", "0.25 s", seconds <= 0.25
    )
    frames = []
    with simulated(3) as fleet:
        fleet.ask("hang")
        for _ in range(5):
            started = time.perf_counter()
            with console(setup.command(fleet.urls)) as terminal:
                assert terminal.wait_for("kongtui")
                frames.append(time.perf_counter() - started)
    seconds = statistics.median(frames)
    floor = statistics.median(timed([sys.executable, "-c", "import textual.app"]) for _ in range(5))
    work = "First frame, with gateways that never answer"
    yield Figure(work, f"{seconds:.2f} s", f"{floor:.2f} s to import Textual", "1 s", seconds <= 1)


def overview(setup: Setup) -> Iterator[Figure]:
    frames = []
    with simulated(19) as fleets, simulated(1) as silent:
        silent.ask("hang")
        settings = setup.folder / "settings.toml"
        settings.write_text(
            "".join(
                f'[fleets.fleet-{n:02}]\nkong-admin-url = "{url}"\n'
                for n, url in enumerate(silent.urls + fleets.urls)
            )
        )
        folders = ["--settings", str(settings), "--state-dir", str(setup.folder / "state")]
        for _ in range(5):
            started = time.perf_counter()
            with console([*KONGTUI, "--all-fleets", *folders]) as terminal:
                assert terminal.wait_for("fleet-19")
                frames.append(time.perf_counter() - started)
    seconds = statistics.median(frames)
    work = "First frame of the overview: 20 fleets, of which one never answers"
    yield Figure(work, f"{seconds:.2f} s", "", "1 s", seconds <= 1)


def _delays(terminal: Terminal) -> Iterator[float]:
    """Moves the cursor up and down, and times each key until its line is drawn."""
    terminal.press("gjj")
    terminal.watch(1)
    terminal.press("j")
    found = terminal.wait_for(_CURSOR % r"\d+")
    assert found
    row, step = int(found[1]), -1
    while True:
        terminal.watch(_BETWEEN_KEYS)
        started = time.perf_counter()
        terminal.press("k" if step < 0 else "j")
        # The banner grows and shrinks, so any line but the old one counts.
        found = terminal.wait_for(_CURSOR % rf"(?!{row};)\d+", 5)
        yield time.perf_counter() - started
        row, step = int(found[1]) if found else 0, -step


def keys(setup: Setup) -> Iterator[Figure]:
    path = setup.write(document(100))
    with simulated(1000) as fleet:
        timed(setup.command(fleet.urls, "push", "-f", path, "--yes", "--wave", "500"))
        (old,) = fleet.ask("hashes")
        with console(setup.command(fleet.urls, "-f", path, "--sync")) as terminal:
            assert terminal.wait_for(r"1,?000 in sync")
            terminal.press("vvo")  # Ungrouped and by name, so that the lines hold still.
            delays = _delays(terminal)
            quiet = [next(delays) for _ in range(100)]
            setup.write(document(50_000))
            busy: list[float] = []
            deadline = time.perf_counter() + 600
            while old in fleet.ask("hashes"):
                assert time.perf_counter() < deadline, "the push did not end"
                busy += [next(delays) for _ in range(20)]
    usual, slow = (1000 * statistics.quantiles(run, n=20)[-1] for run in (quiet, busy))
    yield Figure(
        f"Key to repaint, 1,000 gateways, during a 50,000-entity push ({len(busy)} keys)",
        f"95th percentile {slow:.0f} ms, worst {1000 * max(busy):.0f} ms",
        f"{usual:.0f} ms with no push",
        "25 ms, 250 ms",
        slow <= 25 and max(busy) < 0.25,
    )


def screens(setup: Setup) -> Iterator[Figure]:
    path = setup.write(document(1000))
    with simulated(5) as fleet:
        timed(setup.command(fleet.urls, "push", "-f", path, "--yes"))
        with console(setup.command(fleet.urls, "-f", path)) as terminal:
            assert terminal.wait_for("5 in sync")
            watched, sizes = psutil.Process(terminal.pid), []
            for key in "hbec\r" * 24:
                terminal.press(key)
                assert terminal.wait_for(r"esc\S* ?\S*back", 20), f"{key!r} opened nothing"
                terminal.watch(0.3)
                terminal.press("\x1b")
                assert terminal.wait_for("Gateways", 20), f"{key!r} did not close"
                sizes.append(watched.memory_info().rss / 2**20)
    # The first twenty load each screen's code and fill Textual's caches.
    before, after = max(sizes[10:20]), max(sizes[-10:])
    yield Figure(
        "The console's memory, over 100 screens opened and closed",
        f"{before:.0f} MB to {after:.0f} MB",
        "",
        "flat",
        after < 1.1 * before,
    )
