"""How a gateway's load balancer sees an upstream's targets."""

from urllib.parse import quote

import msgspec

from engine.kong.admin import Admin
from engine.kong.replies import Name
from engine.kong.tables import read_list


class _Health(msgspec.Struct):
    target: str
    health: Name


async def read_target_health(admin: Admin, upstream: str) -> dict[str, str]:
    rows = await read_list(admin, f"/upstreams/{quote(upstream, safe='')}/health", _Health)
    return {row.target: row.health for row in rows}
