"""The filter of history and events. It also takes times of day, and the names of entities."""

import re
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from engine.errors import KongtuiError
from tui import words
from tui.screens.page import FleetPage
from tui.text import Line, matches

if TYPE_CHECKING:
    from engine.sync.engine import Engine

_TIME = r"([01]?\d|2[0-3]):([0-5]\d)(?::[0-5]\d)?"
_RANGE = re.compile(rf"{_TIME}(?:-{_TIME})?")
_DAY = 24 * 60


class Search:
    def __init__(self, page: FleetPage) -> None:
        self._page = page
        self._touched: dict[int | None, str] = {}
        self._reading = False

    @property
    def notice(self) -> list[Line]:
        return words.loading("Looking through the revisions") if self._reading else []

    def prepared(self) -> Callable[[Sequence[float], str, int | None], bool]:
        """Says whether to keep a row, given its times, its text and its revision."""
        terms = self._page.wanted_text.split()
        ranges = [found for term in terms if (found := _RANGE.fullmatch(term))]
        query = " ".join(term for term in terms if not _RANGE.fullmatch(term))
        if query:
            self._read_next()

        def keeps(times: Sequence[float], text: str, revision: int | None) -> bool:
            in_time = all(any(_is_in(found, when) for when in times) for found in ranges)
            return in_time and matches(query, f"{text} {self._touched.get(revision, '')}")

        return keeps

    def _read_next(self) -> None:
        """One revision at a time, newest first. Each draws the page again, which asks for more."""
        page = self._page
        revision = next((r for r in page.snapshot.revisions if r.number not in self._touched), None)
        if not revision or self._reading:
            return

        async def read(engine: "Engine") -> str:
            return await engine.inspector.changelog.touched(revision)

        def done(names: str | KongtuiError) -> None:
            self._touched[revision.number] = names if isinstance(names, str) else ""
            self._reading = False

        self._reading = True
        page.fetch("search", lambda: page.app.link.ask(read), done)


def _is_in(found: re.Match[str], when: float) -> bool:
    """`02:14` is that minute of any day. `23:30-00:15` goes past midnight."""
    local, start = time.localtime(when), int(found[1]) * 60 + int(found[2])
    end = int(found[3]) * 60 + int(found[4]) if found[3] else start
    return (local.tm_hour * 60 + local.tm_min - start) % _DAY <= (end - start) % _DAY
