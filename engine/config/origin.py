"""Leads from a field of a canonical entity back to the line where it was written."""

import re
from dataclasses import dataclass
from typing import Any

from engine.config.finding import Finding, Severity
from engine.config.problem import Problem
from engine.config.shapes import Shape
from engine.config.template import Lines
from engine.config.tree import Map, Seq

_STANDS_FOR = dict.fromkeys(("protocol", "host", "port", "path"), "url")


@dataclass(frozen=True)
class Text:
    """One file."""

    name: str
    lines: Lines

    def at(self, line: int, severity: Severity, rule: str, message: str, hint: str) -> Finding:
        return Finding(severity, rule, message, hint, file=self.name, line=self.lines.number(line))

    def finding(self, problem: Problem) -> Finding:
        message = problem.message
        if problem.earlier_line is not None:
            message = message.replace("{line}", str(self.lines.number(problem.earlier_line)))
        return self.at(problem.line, "error", problem.rule, message, problem.hint)


@dataclass(slots=True)
class Written:
    text: Text
    node: Map
    shape: Shape

    @property
    def file(self) -> str:
        return self.text.name

    def line_of(self, path: str | None) -> int:
        """List items count from 0, and are written `paths.1` or `paths[1]`."""
        steps = re.findall(r"[^.\[\]]+", path or "")
        if steps and _STANDS_FOR.get(steps[0]) in self.node:
            steps = ["url"]
        line = _follow(self.node, self.shape, steps, self.node.line)
        if (
            "_config" in self.node
            and steps[:1] == ["config"]
            and line == self.node.line_of("config")
        ):
            line = self.node.line_of("_config")
        return self.text.lines.number(line)


def _follow(node: Any, shape: Shape, steps: list[str], line: int) -> int:
    if not steps:
        return line
    step, *rest = steps
    if isinstance(node, Map):
        for old, new in shape.moves.items():
            if old in node and tuple(steps[: len(new)]) == new:
                return node.line_of(old)
        if step in node:
            return _follow(node[step], shape.child(step), rest, node.line_of(step))
    # A set has been sorted since, so a position in it says nothing about the file.
    elif isinstance(node, Seq) and shape.type != "set":
        index = int(step) if step.isdecimal() else len(node)
        if index < len(node):
            return _follow(node[index], shape.elements, rest, node.lines[index])
    return line
