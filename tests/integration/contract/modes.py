"""Which gateways a contract test runs against."""

from functools import cache

import httpx
import pytest

from engine.compat.shipped import NAMES
from tests.support.gateways import real_urls


@cache
def _dbmode(target):
    if target in NAMES:
        return "postgres" if target.endswith("-postgres") else "off"
    return httpx.get(target, trust_env=False, timeout=60).json()["configuration"]["database"]


def only(dbmode):
    return pytest.mark.parametrize(
        "target", [target for target in real_urls() or NAMES if _dbmode(target) == dbmode]
    )
