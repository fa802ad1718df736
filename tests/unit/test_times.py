from datetime import datetime

import pytest

from engine.errors import BadInput
from engine.times import moment

NOW = datetime(2026, 3, 2, 3, 0)


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("2h", "2026-03-02T01:00"),
        ("1h30m ago", "2026-03-02T01:30"),
        ("02:14", "2026-03-02T02:14"),
        ("2:14:30", "2026-03-02T02:14:30"),
        ("23:50", "2026-03-01T23:50"),
        ("2026-02-01", "2026-02-01T00:00"),
        (" 2026-02-01 02:14 ", "2026-02-01T02:14"),
        ("2026-02-01T02:14:00Z", "2026-02-01T03:14+01:00"),
    ],
)
def test_a_time_as_people_type_it(text, meant):
    assert moment(text, NOW.timestamp()) == datetime.fromisoformat(meant).timestamp()


@pytest.mark.parametrize("text", ["", "12", "25:00", "yesterday", "2026-13-01", "0001-01-01"])
def test_anything_else_is_refused(text):
    with pytest.raises(BadInput, match="is not a time"):
        moment(text, NOW.timestamp())


def test_the_future_is_refused():
    with pytest.raises(BadInput, match="is in the future"):
        moment("2026-03-02T03:01", NOW.timestamp())
