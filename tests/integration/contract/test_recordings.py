"""The simulator answers as real Kong did. tests/external/record.py makes the recordings."""

from pathlib import Path

import pytest

from engine.simulator.gateway import Gateway
from tests.support.recordings import differences, replay


@pytest.mark.parametrize("mode", ["dbless", "postgres"])
@pytest.mark.parametrize("version", ["2.8.5", "3.4.2", "3.9.3"])
async def test_the_simulator_answers_as_kong_did(version, mode):
    gateway = Gateway(version[:3] + ("-postgres" if mode == "postgres" else ""))
    recording = Path(__file__).parent / "recordings" / f"{version}-{mode}.jsonl"
    found = {note: differences(*bodies) async for note, *bodies in replay(gateway, recording)}
    assert len(found) > 20
    assert {note: text for note, text in found.items() if text} == {}
