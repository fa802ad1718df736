"""The health of an upstream's targets on one gateway. Each gateway runs its own checks."""

from typing import Any
from urllib.parse import quote

import msgspec

from engine.kong.admin import Admin
from engine.kong.replies import Name
from engine.kong.tables import read_list


class _Address(msgspec.Struct, frozen=True):
    health: str | None = None


class _Resolved(msgspec.Struct, frozen=True):
    addresses: list[_Address] | dict[str, Any] = []
    """Lua writes an empty list as `{}`."""


class _Row(msgspec.Struct, frozen=True):
    target: str
    weight: int = 100
    health: Name | None = None
    data: _Resolved | None = None


class TargetHealth(msgspec.Struct, frozen=True):
    target: str
    weight: int
    health: str | None
    """Kong's word. None while the gateway has no balancer for the upstream."""
    unhealthy_addresses: int
    """A host name is HEALTHY as long as one of its addresses is."""


async def read_targets(admin: Admin, upstream: str) -> tuple[TargetHealth, ...]:
    rows = await read_list(admin, f"/upstreams/{quote(upstream, safe='')}/health", _Row)
    return tuple(TargetHealth(r.target, r.weight, r.health, _unhealthy(r)) for r in rows)


async def read_target_health(admin: Admin, upstream: str) -> dict[str, str]:
    return {row.target: row.health or "UNKNOWN" for row in await read_targets(admin, upstream)}


def _unhealthy(row: _Row) -> int:
    addresses = row.data.addresses if row.data else []
    return sum(a.health == "UNHEALTHY" for a in addresses) if isinstance(addresses, list) else 0
