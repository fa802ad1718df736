"""Printing. Results go to stdout and all else to stderr; colour only to a terminal."""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

import click

from engine.errors import KongtuiError
from engine.text import printable

_COLOURS = {
    "green": "healthy in-sync valid applied done ok create",
    "yellow": "warning not-ready degraded pending fallback drifted reverted skipped rolled-back"
    " partial stopped held update",
    "red": "error unreachable unauthorized empty rejected failed blocked delete",
}
_COLOUR_OF = {word: colour for colour, words in _COLOURS.items() for word in words.split()}


def write(text: str, *, err: bool = False, newline: bool = True) -> None:
    try:
        click.echo(text, err=err, nl=newline)
    except OSError:
        if not err:
            raise
        _silence(sys.stderr)  # A closed terminal must not end a rollout half-way.


def output_failed(error: OSError) -> int:
    _silence(sys.stdout)
    hint = "If this command writes to gateways, `kongtui history --events` says what it did."
    return fail(KongtuiError(f"Cannot write the output: {error.strerror}.", hint), as_json=False)


def _silence(stream: TextIO) -> None:
    """Python flushes the stream when it exits, and would fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def say(text: str = "", *, tone: str = "", err: bool = False) -> None:
    """Print outside text as text. `tone` is a state's name, which picks the colour."""
    lines = (printable(line) for line in text.split("\n"))
    write(_tinted("\n".join(lines), tone), err=err)


def table(heading: Sequence[str], rows: Iterable[Sequence[object]], *, err: bool = False) -> None:
    cells = [list(heading), *([printable("-" if c is None else str(c)) for c in r] for r in rows)]
    widths = [max(len(row[column]) for row in cells) for column in range(len(heading))]
    for row in cells:
        padded = (_tinted(c, c) + " " * (w - len(c)) for c, w in zip(row, widths, strict=True))
        write("  ".join(padded).rstrip(), err=err)


def print_json(data: dict[str, Any]) -> None:
    write(json.dumps(data, indent=2 if sys.stdout.isatty() else None))


def fail(error: KongtuiError, as_json: bool) -> int:
    if as_json:
        from kongtui.shapes import finding_json

        findings = [finding_json(finding) for finding in getattr(error, "findings", ())]
        data = {"error": error.message, "hint": error.hint, "ok": False, "findings": findings}
        print_json(data)
    else:
        say(f"Error: {error.message}", tone="error", err=True)
        if error.hint:
            say(error.hint, err=True)
    return error.exit_code


def _tinted(text: str, tone: str) -> str:
    colour = None if os.environ.get("NO_COLOR") else _COLOUR_OF.get(tone)
    return click.style(text, fg=colour) if colour else text
