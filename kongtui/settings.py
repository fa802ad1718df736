"""The settings file, which names fleets and their options."""

import tomllib
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import click
import platformdirs
from click.core import ParameterSource

from engine.errors import BadInput
from kongtui.values import text_of

_TOP = ("fleets", "read-only-contexts", "ignore")
_NEVER = ("yes", "force", "settings", "version", "help")
"""An option that skips a safeguard must be given each time. It cannot be set in a file."""


@dataclass(frozen=True)
class Settings:
    path: str
    fleets: dict[str, dict[str, Any]]
    read_only_contexts: frozenset[str]
    ignore: frozenset[str] = frozenset()


def read_settings(given: str | None) -> Settings:
    path = given or str(platformdirs.user_config_path("kongtui") / "settings.toml")
    if not given and not Path(path).exists():
        return Settings(path, {}, frozenset())
    try:
        data = tomllib.loads(text_of(path, "--settings"))
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{path} is not valid TOML: {error}.", "Correct that line.") from None
    for key in data.keys() - set(_TOP):
        raise BadInput(f"{path} has an unknown setting, {key}.", f"It takes {', '.join(_TOP)}.")
    fleets, contexts = data.get("fleets", {}), data.get("read-only-contexts", [])
    if not isinstance(fleets, dict) or not all(isinstance(f, dict) for f in fleets.values()):
        raise BadInput(f"{path}: fleets must be tables.", "Start each with [fleets.NAME].")
    if not isinstance(contexts, list):
        raise BadInput(f"{path}: read-only-contexts must be a list.", 'Write it as ["NAME"].')
    if not isinstance(rules := data.get("ignore", []), list):
        raise BadInput(f"{path}: ignore must be a list.", 'Write it as ["RULE"].')
    return Settings(path, fleets, frozenset(map(str, contexts)), frozenset(map(str, rules)))


def with_fleet(settings: Settings, context: click.Context) -> dict[str, Any]:
    """The command's values, with the named fleet's wherever no flag or variable gave one."""
    values, name = dict(context.params), context.params.get("fleet")
    if name not in settings.fleets:
        return values
    values["fleet"] = None  # The name is this file's, and says nothing to the cluster.
    for key, value in entry_values(settings, name, context, context.command).items():
        if key == "fleet" or context.get_parameter_source(key) is ParameterSource.DEFAULT:
            values[key] = value
    return values


def entry_values(
    settings: Settings, name: str, context: click.Context, command: click.Command
) -> dict[str, Any]:
    """The values of one fleet's entry, for the options that `command` takes."""
    root, values = context.find_root().command, {}
    commands = [root, *(root.commands.values() if isinstance(root, click.Group) else ())]
    known = {key for other in commands for key in _options(other)} - set(_NEVER)
    for key, value in settings.fleets[name].items():
        where = f"{settings.path}: [fleets.{name}]"
        if key not in known:
            close = get_close_matches(key, known, 1)
            hint = f"Did you mean {close[0]}?" if close else "Keys are long option names."
            raise BadInput(f"{where} cannot set {key}.", hint)
        option = _options(command).get(key)
        if option and option.name:
            many = option.multiple and not isinstance(value, list)
            try:
                values[option.name] = option.type_cast_value(context, [value] if many else value)
            except (click.BadParameter, TypeError, AttributeError) as error:
                raise BadInput(f"{where} {key}: {error}.", "Correct that value.") from None
    return values


def close_name(settings: Settings, name: str | None) -> str | None:
    """A warning, if `name` is nearly the name of a fleet in the file."""
    if not name or name in settings.fleets:
        return None
    names = {known.lower(): known for known in settings.fleets}
    close = get_close_matches(name.lower(), names, 1, cutoff=0.75)
    if not close:
        return None
    return f"The settings have no fleet named {name}. Did you mean --fleet {names[close[0]]}?"


def _options(command: click.Command) -> dict[str, click.Option]:
    return {
        name[2:]: option
        for option in command.params
        if isinstance(option, click.Option)
        for name in option.opts
        if name.startswith("--")
    }
