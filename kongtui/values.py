"""Kinds of option value."""

import re
from pathlib import Path
from typing import Any

import click

from engine.errors import BadInput
from engine.options import Probe
from engine.text import decoded
from engine.times import duration

_YEAR = 366 * 86400
_HEADER = re.compile(r"\s*([\w!#$%&'*+.^`|~-]+)\s*:\s*([^\x00-\x1f\x7f]*?)\s*", re.ASCII)


class Listed(click.types.StringParamType):
    """Text for an option that repeats. Its variable takes commas between the values."""

    envvar_list_splitter = ","


class Lines(click.types.StringParamType):
    """For values that may hold commas: the variable takes one on each line."""

    envvar_list_splitter = "\n"


class Source(Listed):
    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> Any:
        return click.Path().shell_complete(ctx, param, incomplete)


class Duration(click.ParamType[float]):
    name = "duration"

    def __init__(self, *, zero: bool = False) -> None:
        self._zero = zero

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        text = str(value).strip().lower()
        text += "s" if re.fullmatch(r"[\d.]+", text) else ""
        if (seconds := duration(text)) is None:
            self.fail(f"{value!r} is not a duration such as 30s, 15m or 1h30m", param, ctx)
        if seconds > _YEAR or not (seconds or self._zero):
            self.fail(f"{value!r} must be more than zero and at most a year", param, ctx)
        return seconds


class RevisionNumber(click.ParamType[int]):
    name = "revision"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        if not (found := re.fullmatch(r"r?(\d{1,9})", str(value), re.ASCII)):
            self.fail(f"{value!r} is not a revision number such as 12 or r12", param, ctx)
        return int(found[1])


def split(values: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(part.strip() for value in values for part in value.split(",") if part.strip())


def effect_kinds(values: tuple[str, ...], option: str) -> tuple[str, ...]:
    """`none` stands for no kind, to overrule a variable or the settings file."""
    kinds = tuple(kind for kind in split(values) if kind != "none")
    if kinds:
        from engine.routing.effects import KINDS  # Slow to import.

        for kind in set(kinds) - set(KINDS):
            raise click.UsageError(f"{option} takes {', '.join(KINDS)} or none, not {kind!r}.")
    return kinds


def header(text: str, option: str) -> tuple[str, str]:
    """The value is never quoted back: it is often a token."""
    if not (found := _HEADER.fullmatch(text)):
        raise click.UsageError(f"{option} takes headers as NAME:VALUE, on one line.")
    return found[1], found[2]


def probe(text: str, where: str = "--probe") -> Probe:
    from engine.kong.probes import parse_probe  # Slow to import, and `--help` needs none of it.

    try:
        return parse_probe(text)
    except BadInput as error:
        raise click.UsageError(f"{where}: {error.message}") from None


def probes_in(path: str) -> list[Probe]:
    lines = enumerate(text_of(path, "--probes").splitlines(), 1)
    wanted = [(number, line) for number, line in lines if line.strip()[:1] not in ("", "#")]
    if not wanted:
        raise click.UsageError(f"{path} has no probes.")
    return [probe(line, f"{path}:{number}") for number, line in wanted]


def text_of(path: str, option: str) -> str:
    try:
        return decoded(Path(path).expanduser().read_bytes()).replace("\r\n", "\n")
    except OSError as error:
        raise click.UsageError(
            f"Cannot read {path}, given to {option}: {error.strerror}."
        ) from None
    except UnicodeDecodeError:
        raise click.UsageError(f"{path}, given to {option}, is not UTF-8 text.") from None
