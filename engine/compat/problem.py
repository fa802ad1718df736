"""What is wrong with an entity. Many problems that are alike become a few findings."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from engine.config.finding import Finding, Severity
from engine.config.kinds import kind_of
from engine.config.model import Config, Entity

_SHOWN: dict[Severity, int] = {"error": 20, "warning": 5, "note": 1}
_CREDENTIAL = re.compile(r"^(\w+auth2?_credentials|jwt_secrets)$")


class Problem(NamedTuple):
    """A finding that does not yet know its entity, so that equal entities can share it."""

    severity: Severity
    rule: str
    path: str
    text: str
    """Follows the entity's kind and the path in a sentence."""
    hint: str
    before_version: str = "on"
    """The word between the text and the gateway's version. Empty if the version does not matter."""
    values: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """As in `Finding`, but with the keys of profiles."""

    def under(self, name: object) -> "Problem":
        return self._replace(path=dotted(name, self.path))


Problems = Sequence[Problem]


def error(rule: str, path: str, text: str, hint: str, before_version: str = "on") -> Problem:
    return Problem("error", rule, path, text, hint, before_version)


def warning(rule: str, path: str, text: str, hint: str, before_version: str = "on") -> Problem:
    return Problem("warning", rule, path, text, hint, before_version)


def rewritten(path: str, text: str) -> Problem:
    return Problem("note", "rewritten", path, text, "Nothing to do: the meaning is kept.", "for")


class Collector:
    """Turns problems into findings. Past the first few that are alike, it only counts."""

    def __init__(self, config: Config, version: str = "") -> None:
        self._config = config
        self._version = version
        self._shown: dict[tuple[str, ...], list[tuple[Entity, Problem]]] = {}
        self._more: dict[tuple[str, ...], int] = {}

    def add(self, entity: Entity, problems: Iterable[Problem]) -> None:
        for problem in problems:
            alike = (problem.severity, problem.rule, subject(entity), problem.path, problem.hint)
            shown = self._shown.setdefault(alike, [])
            if len(shown) < _SHOWN[problem.severity]:
                shown.append((entity, problem))
            else:
                self._more[alike] = self._more.get(alike, 0) + 1

    def findings(self) -> tuple[Finding, ...]:
        return tuple(
            self._finding(entity, problem, self._more.get(alike, 0) if at == len(shown) else 0)
            for alike, shown in self._shown.items()
            for at, (entity, problem) in enumerate(shown, 1)
        )

    def _finding(self, entity: Entity, problem: Problem, more: int) -> Finding:
        # The version comes last, which is where `combine` looks for it.
        words = [
            subject(entity),
            problem.path,
            f"(here and in {more:,} more)" if more else "",
            problem.text,
            f"{problem.before_version} {self._version}" if problem.before_version else "",
        ]
        message = " ".join(filter(None, words))
        finding = self._config.finding(
            problem.severity, problem.rule, entity, problem.path or None, message, problem.hint
        )
        return replace(finding, values=problem.values)


def subject(entity: Entity) -> str:
    if entity.type == "plugins":
        return str(entity.fields.get("name", "plugin"))
    singular = kind_of(entity.type).singular
    return f"{singular} credential" if _CREDENTIAL.search(entity.type) else singular


def dotted(*parts: object) -> str:
    return ".".join(str(part) for part in parts if part != "")


def listed(words: Iterable[object], last: str = "and") -> str:
    *most, final = map(str, words)
    return f"{', '.join(most)} {last} {final}" if most else final
