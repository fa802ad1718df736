"""One entity as text for an editor, and that text read back. Masked secrets keep their values."""

import re
from dataclasses import dataclass, field
from typing import Any

from engine.config.export import to_yaml
from engine.config.mask import MASK
from engine.config.model import Config, Entity, Fields
from engine.config.references import readable
from engine.config.secrets import Masker
from engine.config.shapes import Shape
from engine.config.tree import TreeReader
from engine.config.values import canonical
from engine.errors import BadInput

MAX_TEXT = 2**20
_HEAD = """\
# {label}
# Save and close to see the plan. Nothing is sent before you confirm it.
# A field that you remove goes back to its default. To cancel, change nothing.
"""
_MASKED = f"# A secret keeps its value if you leave {MASK} as it is.\n"


@dataclass(frozen=True)
class Editable:
    label: str
    text: str
    entity: Entity = field(repr=False)
    real: Fields = field(repr=False)
    shown: Fields = field(repr=False)


def editable(config: Config, entity: Entity, masker: Masker) -> Editable:
    written = readable(config, entity)
    label, shown = " ".join(masker.text(config.label(entity)).split()), masker.fields(written)
    body = to_yaml(shown)
    text = _HEAD.format(label=label) + (_MASKED if MASK in body else "") + body
    return Editable(label, text, entity, written.fields, shown)


def read_back(opened: Editable, text: str, shape: Shape) -> Fields:
    """The fields that the edited text gives, with the secrets put back."""
    if len(text) > MAX_TEXT + len(opened.text):
        raise BadInput("The edited text grew by more than 1 MB.", "Push a source instead.")
    documents, problems = TreeReader().read(text)
    if problems:
        first = problems[0]
        message = first.message.replace("{line}", str((first.earlier_line or 0) + 1))
        raise BadInput(f"Line {first.line + 1}: {message}", first.hint)
    if len(documents) != 1 or not isinstance(documents[0][1], dict):
        hint = "Write one entity as `field: value` lines. An edit cannot delete an entity."
        raise BadInput("The edited text is not one entity.", hint)
    fields: Fields = _unmasked(canonical(documents[0][1], shape, []), opened.shown, opened.real, "")
    return fields


def _unmasked(new: Any, shown: Any, real: Any, path: str) -> Any:
    if MASK not in repr(new):
        return new
    if new == shown:
        return real
    if isinstance(new, dict) and isinstance(shown, dict) and len(shown) == len(real):
        # A key can be masked too. Masking keeps their order.
        names = dict(zip(shown, real, strict=True))
        return {
            names.get(name, name): _unmasked(
                value, shown.get(name), real.get(names.get(name)), f"{path}.{name}"
            )
            for name, value in new.items()
            if name in names or MASK not in name or _refuse(path)
        }
    if isinstance(new, list) and isinstance(shown, list):
        return _unmasked_list(new, shown, real, path)
    if (
        isinstance(new, str)
        and isinstance(shown, str)
        and new.count(MASK) == shown.count(MASK) == 1
    ):
        # Such as the password of a URL whose host was changed.
        around = "(.*)".join(map(re.escape, shown.split(MASK)))
        if shown != MASK and (found := re.fullmatch(around, str(real), re.DOTALL)):
            return new.replace(MASK, found[1])
    return _refuse(path)


def _unmasked_list(new: list[Any], shown: list[Any], real: list[Any], path: str) -> list[Any]:
    left = list(range(len(shown)))
    pairs: dict[int, int] = {}
    for index, item in enumerate(new):
        if (same := next((i for i in left if shown[i] == item), None)) is not None:
            if (
                MASK in repr(item)
                and shown.count(item) > 1
                and new.count(item) != shown.count(item)
            ):
                _refuse(path)  # Nothing says which of the equal items is meant.
            left.remove(same)
            pairs[index] = same
    edited = [index for index in range(len(new)) if index not in pairs]
    if len(left) == len(edited) == 1:
        pairs[edited[0]] = left[0]
    return [
        _unmasked(item, shown[pairs[i]], real[pairs[i]], path)
        if i in pairs
        else _unmasked(item, None, None, path)
        for i, item in enumerate(new)
    ]


def _refuse(path: str) -> Any:
    raise BadInput(
        f"`{path.lstrip('.')}` has {MASK}, and kongtui cannot tell which secret that is.",
        "Write the real value there, or start kongtui with --show-secrets.",
    )
