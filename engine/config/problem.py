"""Why a file cannot be read, in words that never quote it: any line may hold a secret."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

MAX_DEPTH = 64
MAX_ENTITIES = 1_000_000
MAX_PROBLEMS = 200

# The parser notices these late and describes them badly.
_PASTED = (
    (r"[\xa0\u2000-\u200b\u202f\u3000]", "a no-break or other special space", "Retype the spaces."),
    (r"^```", "a Markdown fence", "Delete the line."),
    (r"^(<{7}|={7}|>{7})", "a merge conflict marker", "Resolve the conflict."),
    (r"^\s*(//|/\*)", "a comment that is not YAML or JSON", "Delete the comment."),
)
# By what the parser says.
_HINTS = (
    ("escape|hex", "Inside double quotes a backslash starts an escape: use single quotes."),
    (
        "an alias|an anchor|a tag|cannot start any token",
        "Quote a value that starts with `*`, `&`, `!`, `@`, `%` or a backtick.",
    ),
    ("simple key", "Write `name: value`, with a space after the colon."),
)
_GENERAL_HINT = (
    "Check the indentation, brackets and quotes there. Quote a value that has `: ` in it."
)


@dataclass
class Problem(Exception):
    """Raised if reading cannot go on. Lines count from 0."""

    rule: str
    line: int
    message: str
    hint: str
    earlier_line: int | None = None
    """Replaces `{line}` in the message."""


def too_deep(line: int) -> Problem:
    message = f"Values are nested more than {MAX_DEPTH} levels deep."
    return Problem("limit", line, message, "Check the brackets and indentation.")


def too_many(line: int, *, entities: bool = True) -> Problem:
    if entities:
        message = f"The config has more than {MAX_ENTITIES:,} entities."
        return Problem("limit", line, message, "Split it between several fleets.")
    message = f"A list has more than {MAX_ENTITIES:,} items."
    return Problem("limit", line, message, "Check that this is the right file.")


def encoding_problem(reason: str, before: bytes) -> Problem:
    """`before` is the part of the file that could be read."""
    return Problem(
        "encoding",
        before.count(b"\n"),
        f"This is not text that YAML can read ({reason}).",
        "Save the file as UTF-8, with no control characters.",
    )


def syntax_problems(error: yaml.MarkedYAMLError, text: str) -> Iterator[Problem]:
    """The C parser's messages are fixed phrases, so they are safe to show."""
    mark: Any = error.problem_mark
    lines = text.split("\n")
    at = min(mark.line, len(lines) - 1)
    if "nesting depth" in str(error.problem):
        yield too_deep(at)
        return
    if re.match(r"[ -]*\t", lines[at]):
        # Further down, a tab after spaces may be inside a block of text, where it is allowed.
        tabbed = [n for n in range(at, len(lines)) if n == at or lines[n].startswith("\t")]
        for n in tabbed[:MAX_PROBLEMS]:
            message = "The line is indented with a tab, which YAML does not allow."
            yield Problem("tab", n, message, "Indent with spaces.")
        return
    for n in range(at, max(at - 4, -1), -1):
        for sign, what, hint in _PASTED:
            if re.search(sign, lines[n][:1000]) and not lines[n].lstrip().startswith("#"):
                yield Problem("syntax", n, f"Not valid YAML: the line has {what}.", hint)
                return
    said = f"{error.context} {error.problem}"
    hint = next((hint for sign, hint in _HINTS if re.search(sign, said)), _GENERAL_HINT)
    context, began = "", None
    if error.context_mark and "simple key" in said:
        at = error.context_mark.line  # The parser gives up only on the line after.
    elif error.context_mark and error.context_mark.line != mark.line:
        context, began = f", {error.context} that starts on line {{line}}", error.context_mark.line
    yield Problem("syntax", at, f"Not valid YAML: {error.problem}{context}.", hint, began)
