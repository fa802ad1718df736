import subprocess
import sys
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from engine.text import printable
from tui.keysheet import keysheet
from tui.text import content, fit, plain, width_of, wrap

ROOT = Path(__file__).resolve().parents[3]
texts = st.text(st.sampled_from("ab [/]$\\\n\t\x1b\x9b\u202e\ud800é語"), max_size=30)
lines = st.lists(st.tuples(texts, st.sampled_from(["", "bad"])), max_size=4)
quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)


@quick
@given(lines)
def test_text_is_shown_as_typed_with_controls_spelled_out(line):
    shown = content(line).plain
    assert shown == printable(plain(line))
    assert shown.isprintable()


@quick
@given(lines, st.integers(1, 40), st.sampled_from(["start", "end"]))
def test_a_fitted_line_is_exactly_as_wide_as_asked(line, width, keep):
    assert width_of(fit(line, width, keep)) == width


@quick
@given(lines, st.integers(6, 40))
def test_wrapping_loses_nothing_and_overflows_nowhere(line, width):
    wrapped = wrap(line, width)
    assert all(width_of(part) <= width for part in wrapped)
    assert "".join(map(plain, wrapped)).replace(" ", "") == printable(plain(line)).replace(" ", "")


def test_the_key_sheet_is_current():
    hint = "run: python -m tui.keysheet > docs/keys.md"
    assert (ROOT / "docs" / "keys.md").read_text() == keysheet(), hint


def test_the_first_frame_does_not_wait_for_slow_imports():
    script = "import sys, tui.app; print(*{'httpx', 'kubernetes', 'deepdiff'} & set(sys.modules))"
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, check=True)
    assert done.stdout.strip() == b""
