"""Small charts in block characters. They start at zero, so that noise looks like noise."""

from collections.abc import Sequence

_BLOCKS = " ▁▂▃▄▅▆▇█"


def bars(values: Sequence[float], height: int = 1) -> list[str]:
    """A column for each value, top line first."""
    top = max(values, default=0) or 1
    if min(values, default=0) == top:
        top *= 2  # A steady value is not drawn as if it were at a limit.
    # The top eighth stays free, so that charts on neighbouring lines do not run together.
    levels = [max(1, round(value / top * (height * 8 - 1))) for value in values]
    return [
        "".join(_BLOCKS[max(0, min(8, level - 8 * row))] for level in levels)
        for row in reversed(range(height))
    ]
