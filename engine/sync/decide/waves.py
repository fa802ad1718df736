"""Which gateways a rollout writes to next."""

import math
from collections.abc import Container, Mapping
from typing import TypeVar

G = TypeVar("G")

LARGEST_WAVE = 25


def wave_size(gateways: int, chosen: int | None) -> int:
    return chosen or min(math.ceil(gateways / 4), LARGEST_WAVE)


def next_stage(
    waiting: Mapping[G, object], proven: Container[object], size: int, *, canary: bool
) -> tuple[list[G], bool]:
    """The next gateways, and whether they are canaries: one for each profile not yet proven.

    `waiting` maps each gateway to its profile, in the order in which they should go.
    """
    first: dict[object, G] = {}
    for gateway, profile in waiting.items():
        if canary and profile not in proven:
            first.setdefault(profile, gateway)
    return list(first.values() or waiting)[:size], bool(first)
