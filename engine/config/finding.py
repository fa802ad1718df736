"""A problem with a config, or something worth knowing about it."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


@dataclass(frozen=True, slots=True)
class Finding:
    severity: Severity
    rule: str
    message: str
    hint: str = ""
    gateways: tuple[str, ...] = ()
    """Empty if it applies to every gateway."""
    entity: str | None = None
    field: str | None = None
    file: str | None = None
    line: int | None = None
    values: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """Where gateways differ: each value in a few words, and the gateways that have it."""

    @property
    def place(self) -> str:
        if self.file and self.line:
            return f"{self.file}:{self.line}"
        return self.file or ""


def errors(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "error"]


def without(rules: Container[str], findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """An error is never left out."""
    return tuple(f for f in findings if f.severity == "error" or f.rule not in rules)


def worst_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(
        sorted(findings, key=lambda f: (SEVERITIES.index(f.severity), f.file or "", f.line or 0))
    )


def merged(findings: Sequence[Finding]) -> list[Finding]:
    """Findings that differ only in their gateways, as one."""
    gateways: dict[Finding, set[str]] = {}
    for finding in findings:
        gateways.setdefault(replace(finding, gateways=()), set()).update(finding.gateways)
    return [replace(finding, gateways=tuple(sorted(names))) for finding, names in gateways.items()]
