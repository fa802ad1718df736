"""Findings as GitHub's workflow commands, which it shows on the lines of a pull request."""

from collections.abc import Iterable

import click

from engine.config.finding import Finding
from engine.text import printable

_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}
_IN_A_MESSAGE = str.maketrans({"%": "%25", "\n": "%0A"})
_IN_A_PROPERTY = str.maketrans({"%": "%25", ":": "%3A", ",": "%2C"})


def annotate(findings: Iterable[Finding]) -> None:
    for finding in findings:
        given = {"file": finding.file, "line": finding.line, "title": finding.rule}
        properties = ",".join(
            f"{name}={printable(str(value)).translate(_IN_A_PROPERTY)}"
            for name, value in given.items()
            if value
        )
        subject = finding.entity if finding.entity and finding.entity not in finding.message else ""
        lines = ": ".join(filter(None, (subject, finding.message))), finding.hint
        message = "\n".join(map(printable, filter(None, lines))).translate(_IN_A_MESSAGE)
        click.echo(f"::{_LEVELS[finding.severity]} {properties}::{message}")
