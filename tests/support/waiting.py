"""Waiting for a condition instead of for a fixed time."""

import asyncio
import inspect
import time


async def until(condition, timeout=30):
    """Return the first truthy value of `condition()`, which may be async."""
    deadline = time.monotonic() + timeout
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        assert time.monotonic() < deadline, f"still false after {timeout} s"
        await asyncio.sleep(0.02)


def wait_until(condition, timeout=60):
    """`until`, for tests that block."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s"
        time.sleep(0.03)
    return value
