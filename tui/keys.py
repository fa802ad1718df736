"""Key bindings, from which the key bar, the help, the palette and docs/keys.md are all made."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from textual.binding import Binding, BindingType

_NAMES = {"escape": "esc", "up": "↑", "down": "↓", "left": "←", "right": "→"}


@dataclass(frozen=True)
class DemoAction:
    """Something that a newcomer can do to the simulated fleet. `run` says what happened."""

    key: str
    label: str
    tooltip: str
    run: Callable[[], Awaitable[str]]


def key(keys: str, action: str, label: str, tooltip: str, *, show: bool = False) -> Binding:
    """`show` puts it in the key bar.

    Priority bindings are handled in the order typed, even when a slow link delivers them at once.
    """
    display = " ".join(_NAMES.get(name, name) for name in keys.split(","))
    return Binding(keys, action, label, show, display, priority=True, tooltip=tooltip, id=action)


def keymap(*bindings: Binding) -> list[BindingType]:
    return list(bindings)


def first_key(binding: Binding) -> str:
    return (binding.key_display or binding.key).split()[0]
