import sys

import pytest


@pytest.fixture
def restless_threads():
    """Threads change places as often as they can, so that a race shows."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(usual)
