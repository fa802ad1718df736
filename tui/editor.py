"""The operator's own editor, for the console and for `kongtui edit`."""

import tempfile
from pathlib import Path

import click

from engine.errors import BadInput
from engine.text import decoded

_HINT = "Set EDITOR to your editor, such as `vi` or `code --wait`."


def run_editor(text: str) -> str:
    """Blocks until the editor ends. Only this user can read its file."""
    with tempfile.TemporaryDirectory(prefix="kongtui-") as folder:
        path = Path(folder, "entity.yaml")
        path.write_text(text, "utf-8")
        try:
            click.edit(filename=str(path))
            return decoded(path.read_bytes())
        except click.ClickException as error:
            raise BadInput(
                f"The editor failed, so nothing was changed. {error.message}.", _HINT
            ) from None
        except (OSError, UnicodeError) as error:
            raise BadInput(
                f"The edited file cannot be read: {error}.", "Save it as UTF-8."
            ) from None
