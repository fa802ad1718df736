"""Values for the DECK_ variables that are not set, so that a config can be checked without them."""

import re
import zlib
from collections.abc import Iterable, Iterator, Mapping

from engine.config.finding import Finding
from engine.config.load import SourceFile
from engine.text import decoded

_USE = re.compile(
    r"""\$\{\{[^}]{0,200}?(?P<call>env\s+["`](?P<name>DECK_[\w.-]*)["`])[^}]{0,200}\}\}"""
)
_FIELD = re.compile(r"(\w+)[\"']?:\s*[\[\"']*$")
_NUMBER = re.compile(r"(port|timeout|weight|retries|second|minute|hour|day|month|year|ttl|limit)$")


class StandIns:
    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        self._values: dict[str, str] = {}
        self._lines: set[tuple[str, int]] = set()

    def filled(self, file: SourceFile) -> SourceFile:
        """With a value in place of each `env "DECK_X"` that is not set. No line moves."""
        try:
            lines = re.split(r"\r\n|\r|\n", decoded(file.data))
        except UnicodeDecodeError:
            return file  # The loader says so.
        for at, line in enumerate(lines):
            uses = () if line.lstrip().startswith("#") else _USE.finditer(line)
            for use in reversed([use for use in uses if use["name"] not in self._env]):
                before = line[max(0, use.start() - 80) : use.start()]
                value = self._values.setdefault(use["name"], _value(use, before))
                lines[at] = (
                    f'{lines[at][: use.start("call")]}"{value}"{lines[at][use.end("call") :]}'
                )
                self._lines.add((file.name, at + 1))
        return SourceFile(file.name, "\n".join(lines).encode())

    def excusing(self, findings: Iterable[Finding]) -> Iterator[Finding]:
        """Without those about a line that has a stand-in, which is no real value."""
        yield from (f for f in findings if (f.file, f.line) not in self._lines)
        if self._values:
            names = ", ".join(sorted(self._values))
            message = f"These variables are not set, and were not checked: {names}"
            yield Finding("note", "not-checked", message, "Set them to check their values too.")


def _value(use: re.Match[str], before: str) -> str:
    """It suits the field, and differs for each variable, so that two keys do not clash."""
    name, field = use["name"].lower(), _FIELD.search(before)
    about = field[1] if field else name
    word = re.sub(r"[^a-z0-9]+", "-", name).strip("-")
    if "toBool" in use[0]:
        return "false"
    is_port = bool(re.search(r"[\w}]:$", before))
    if "toInt" in use[0] or "toFloat" in use[0] or is_port or _NUMBER.search(about):
        return str(10_000 + zlib.crc32(name.encode()) % 20_000)
    if about.endswith(("url", "endpoint")):
        return f"http://{word}.invalid"
    return f"/{word}" if about.endswith(("path", "paths")) else f"{word}.invalid"
