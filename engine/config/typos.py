"""The name that was probably meant."""

from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache


def did_you_mean(word: object, known: Iterable[str]) -> str:
    return _question(str(word), tuple(known))


@lru_cache(maxsize=256)
def _question(word: str, known: tuple[str, ...]) -> str:
    by_lower = {name.lower(): name for name in known}
    close = get_close_matches(word.lower(), by_lower, n=1, cutoff=0.72)
    return f"Did you mean {by_lower[close[0]]}?" if close else ""
