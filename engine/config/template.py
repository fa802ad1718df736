"""decK's `${{ env "DECK_X" }}`. As in decK, it is expanded as text, before the YAML is read."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, filterfalse

from engine.config.mask import sounds_secret
from engine.config.problem import Problem
from engine.config.scalars import whole
from engine.config.tree import TreeReader, strings

OPEN = "${{"
_ACTION = re.compile(r"\$\{\{(?P<left>-\s)?(?P<body>.{0,500}?)(?P<right>\s-)?\}\}", re.DOTALL)
_TOKEN = re.compile(r"""\s*("[^"\\]*"|`[^`]*`|[()|]|\w+|\S)""")
_COMMENT = re.compile(r"[ \t]*#")
_ONE_WORD = re.compile(r"[\w./+=-]*")
_SPACE = re.compile(r"\s*")
_TRUTH = dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), "true")
_TRUTH |= dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), "false")
_FORMS = 'Write `${{ env "DECK_NAME" }}`, and add `| toBool`, `toInt`, `toFloat` or `indent N`.'


@dataclass
class Lines:
    """Leads from a line of expanded text, counted from 0, to the line that a person sees."""

    expanded: list[int] = field(default_factory=lambda: [0])
    written: list[int] = field(default_factory=lambda: [0])

    def number(self, line: int) -> int:
        i = bisect_right(self.expanded, line) - 1
        return min([self.written[i] + line - self.expanded[i], *self.written[i + 1 : i + 2]]) + 1


class _Failed(Exception):
    def __init__(self, message: str = "This `${{ }}` cannot be read.", hint: str = _FORMS) -> None:
        self.message, self.hint = message, hint


class Expander:
    def __init__(self, env: Mapping[str, str], room: int) -> None:
        self._env = env
        self._room = room
        """How many characters the variables may still add."""
        self._used: dict[str, str] = {}

    def expand(self, text: str) -> tuple[str, Lines, list[Problem]]:
        """The problems' lines are those of the text as it was written."""
        lines, problems = Lines(), list[Problem]()
        if OPEN not in text:
            return text, lines, problems
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        parts, done, written, shift = list[str](), 0, 0, 0
        for start, action in _actions(text):
            before, end = text[done:start], action.end() if action else start + len(OPEN)
            written += before.count("\n")
            try:
                value = self._evaluate(action["body"] if action else "")
            except _Failed as failure:
                problems.append(Problem("variable", written, failure.message, failure.hint))
                value = "0"
            if action and action["left"]:
                shift -= before.count("\n", len(before.rstrip()))
                before = before.rstrip()
            if action and action["right"] and (space := _SPACE.match(text, end)):
                end = space.end()
            parts += before, value
            swallowed = text.count("\n", start, end)
            written, shift, done = written + swallowed, shift + value.count("\n") - swallowed, end
            if shift != lines.expanded[-1] - lines.written[-1]:
                lines.expanded.append(written + shift)
                lines.written.append(written)
            self._room -= len(value)
            if self._room < 0:
                message = "With its variables filled in, the config is over the size limit."
                return "", lines, [Problem("limit", written, message, "Use smaller values.")]
        return "".join([*parts, text[done:]]), lines, problems

    def values(self) -> dict[str, str]:
        """Each value used -> its variable. Also as YAML changes it: unescaped, folded or split."""
        forms = {value.strip(): name for value, name in self._used.items()}
        for value in filterfalse(_ONE_WORD.fullmatch, self._used):
            for text in (value, f'"{value}"', f"[{value}]"):
                documents, problems = TreeReader().read(text)
                if not problems:
                    found = chain.from_iterable(strings(root) for _, root in documents)
                    forms |= {string.strip(): self._used[value] for _, string in found}
        return {value: name for value, name in forms.items() if value}

    def _evaluate(self, body: str) -> str:
        tokens = _TOKEN.findall(body)[::-1]
        if tokens.count("(") > 8:
            raise _Failed
        value = self._pipeline(tokens)
        if tokens:
            raise _Failed
        return value

    def _pipeline(self, tokens: list[str]) -> str:
        value = self._command(tokens, [])
        while tokens[-1:] == ["|"]:
            tokens.pop()
            value = self._command(tokens, [value])
        return value

    def _command(self, tokens: list[str], piped: list[str]) -> str:
        name = tokens.pop() if tokens and tokens[-1].isidentifier() else None
        arguments = []
        while tokens and tokens[-1] not in ("|", ")"):
            token = tokens.pop()
            if token == "(":
                arguments.append(self._pipeline(tokens))
                if not tokens or tokens.pop() != ")":
                    raise _Failed
            elif token.isdigit() or (len(token) > 1 and token[0] in '"`'):
                arguments.append(token if token.isdigit() else token[1:-1])
            else:
                raise _Failed
        return self._call(name, arguments + piped)

    def _call(self, function: str | None, arguments: list[str]) -> str:
        match function, arguments:
            case None, [value]:
                return value
            case "env", [name]:
                return self._variable(name)
            case "indent", [width, value] if re.fullmatch(r"[0-9]{1,3}", width):
                if len(value) + value.count("\n") * int(width) <= self._room:
                    return value.replace("\n", "\n" + " " * int(width))
            case "toBool" | "toInt" | "toFloat", [value]:
                converted = _convert(function, value)
                if value in self._used:
                    self._used[converted] = self._used[value]
                return converted
        raise _Failed

    def _variable(self, name: str) -> str:
        if not re.fullmatch(r"DECK_[\w.-]*", name):
            message = "Only variables whose names start with DECK_ can be used."
            raise _Failed(message, "Rename the variable.")
        if name not in self._env:
            hint = f"Export {name}, then try again. To check without it, give `check --stand-ins`."
            raise _Failed(f"The variable {name} is not set.", hint)
        value = self._env[name]
        # Of two variables with one value, the one that says it is a secret must count.
        self._used[value] = max(self._used.get(value, name), name, key=sounds_secret)
        return self._env[name]


def _convert(function: str, value: str) -> str:
    try:
        if function == "toBool":
            return _TRUTH[value]
        return str(int(value) if function == "toInt" else whole(float(value)))
    except (KeyError, ValueError):
        wanted = {"toBool": "true or false", "toInt": "a whole number", "toFloat": "a number"}
        message = f"`{function}` was given a value that is not {wanted[function]}."
        raise _Failed(message, "Check the variable's value.") from None


def _actions(text: str) -> Iterator[tuple[int, re.Match[str] | None]]:
    """Each `${{` that is not on a comment line, and its match if it is closed."""
    position, in_comment = 0, bool(_COMMENT.match(text))
    while (start := text.find(OPEN, position)) >= 0:
        if (newline := text.rfind("\n", position, start)) >= 0:
            in_comment = bool(_COMMENT.match(text, newline + 1))
        position = start + len(OPEN)
        if not in_comment:
            action = _ACTION.match(text, start)
            yield start, action
            position = action.end() if action else position
