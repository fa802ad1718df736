"""The one place where HTTP clients are made, and so where read-only is enforced."""

from typing import Any

import httpx

from engine.errors import read_only_refusal


def new_client(*, read_only: bool, **options: Any) -> httpx.AsyncClient:
    """A client that follows no redirect and, if read-only, sends nothing but GET."""
    hooks = {"request": [_only_get]} if read_only else None
    return httpx.AsyncClient(event_hooks=hooks, follow_redirects=False, trust_env=False, **options)


async def _only_get(request: httpx.Request) -> None:
    if request.method != "GET":
        raise read_only_refusal()
