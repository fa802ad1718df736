"""What to say when a command line looks like one for decK, Helm or kubectl."""

import os

import click

from engine.errors import BadInput

_COUNTERPARTS = {
    "sync": "`kongtui push -f FILE` sends a config once, and `kongtui run -f FILE` keeps it synced",
    "apply": "`kongtui push -f FILE` sends a config",
    "validate": "`kongtui check -f FILE` checks a config",
    "lint": "`kongtui check -f FILE` checks a config",
    "dump": "`kongtui export` prints a config",
    "rollback": "`kongtui revert` goes back to an earlier revision",
    "undo": "`kongtui revert` goes back to an earlier revision",
    "ping": "`kongtui status` shows every gateway's health",
}


def usage_error(error: click.UsageError, words: list[str]) -> BadInput:
    """`words` is the command line, without the program's name."""
    context, message = error.ctx, error.format_message()
    command = context.command_path if context else "kongtui"
    hint = f"See `{command} --help`."
    if context and not context.parent:
        meant = next((w for w in words[:2] if w not in ("gateway", "file")), "")  # decK's groups.
        if meant in _COUNTERPARTS:
            message, hint = f"There is no command {meant!r}.", f"{_COUNTERPARTS[meant]}."
    elif context and "unexpected extra argument" in message:
        stray = [word for word in words[1:] if word in message and _is_source(word)]
        if stray and any(parameter.name == "file" for parameter in context.command.params):
            hint = f"Give a source with -f: `{command} -f {stray[0]}`."
    return BadInput(message, hint)


def _is_source(word: str) -> bool:
    return os.path.exists(word) or word.endswith(("/", ".yaml", ".yml", ".json"))
