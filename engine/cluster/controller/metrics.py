"""Whether Kong refuses the controller's config now, from the controller's own counters.

Events cannot say this for long: after 25 of them on one object, Kubernetes clients write only one
every five minutes. The gauge of broken resources cannot either. It stays up if the fix brings
back the config that Kong runs already, because the controller then has nothing to push.
"""

import ssl
from collections import defaultdict
from dataclasses import dataclass, replace

import httpx
from prometheus_client.parser import text_string_to_metric_families

from engine.cluster.api import Api
from engine.cluster.tunnel import Tunnel
from engine.errors import KongtuiError
from engine.http import new_client

_PREFIX = "ingress_controller_"


@dataclass(frozen=True, slots=True)
class Counters:
    rounds: int = 0
    """Syncs begun."""
    skipped: int = 0
    """Syncs that found no Kubernetes object changed. Only with FallbackConfiguration."""
    refusals: int = 0
    refused_objects: int = 0
    untranslated_objects: int = 0
    last_push: float = 0.0
    instance: str = ""


@dataclass(frozen=True, slots=True)
class Trend:
    """What the readings of one controller pod have shown so far."""

    latest: Counters
    refused: bool | None
    """Whether Kong refused its last sync. None until a sync has been seen to end."""
    decided_at: Counters


def follow(trend: Trend | None, now: Counters) -> Trend:
    if not now.refusals:
        return Trend(now, False, now)
    if not trend or now.instance != trend.latest.instance:
        return Trend(now, None, now)
    if now.refusals > trend.latest.refusals:
        return Trend(now, True, now)
    begun = now.rounds - trend.decided_at.rounds
    idle = now.rounds == trend.latest.rounds and now.skipped > trend.latest.skipped
    if begun > 1 or (begun and idle):  # A whole sync has ended with no refusal.
        return Trend(now, False, now)
    return replace(trend, latest=now)


def parse(text: str) -> Counters | None:
    """None if these are not the metrics of a controller that has begun to sync."""
    values: dict[str, list[float]] = defaultdict(list)
    instance = ""
    # Most of the page is histograms, which are slow to parse.
    lines = [x for x in text.splitlines() if x.startswith(_PREFIX) and "_bucket{" not in x]
    for family in text_string_to_metric_families("\n".join(lines)):
        for sample in family.samples:
            name = sample.name.removeprefix(_PREFIX)
            if name != "configuration_push_count" or sample.labels.get("success") == "false":
                values[name].append(sample.value)
            instance = sample.labels.get("instance_id", instance)
    if not values["translation_count"]:
        return None
    return Counters(
        rounds=int(sum(values["translation_count"])),
        skipped=int(sum(values["processed_config_snapshot_cache_hit"])),
        refusals=int(sum(values["configuration_push_count"])),
        refused_objects=int(max(values["configuration_push_broken_resource_count"], default=0)),
        untranslated_objects=int(max(values["translation_broken_resource_count"], default=0)),
        last_push=max(values["configuration_push_last_successful"], default=0.0),
        instance=instance,
    )


class Scraper:
    """Reads one pod's metrics by port-forward."""

    def __init__(self, api: Api, namespace: str, pod: str, port: int) -> None:
        self.trend: Trend | None = None
        """None while its metrics cannot be read."""
        self._url = f"http://localhost:{port}/metrics"
        tunnel = Tunnel(api, namespace, pod, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
        self._client = new_client(read_only=True, transport=tunnel, timeout=api.timeout)

    async def read(self) -> None:
        try:
            response = await self._client.get(self._url)
            counters = parse(response.text) if response.is_success else None
        except (httpx.HTTPError, KongtuiError, ValueError, OverflowError):
            counters = None
        self.trend = follow(self.trend, counters) if counters else None

    async def close(self) -> None:
        await self._client.aclose()
