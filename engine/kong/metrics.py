"""The Prometheus plugin's `/metrics` page as counts for each route. Pure."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from msgspec import Struct

Coverage = Literal["all", "some", "off", "none"]
"""Which routes have their requests counted. `off`: the plugin is there, but counts no statuses."""

# prometheus_client's parser reads every line. Most lines are not needed, and a page can have
# 100,000 of them.
_LINE = re.compile(
    r"\nkong_(http_requests_total|http_status|(?:request_latency_ms|latency)_(?:bucket|sum)"
    r"|nginx_connections_total|nginx_http_current_connections|memory_workers_lua_vms_bytes)"
    r"\{(.*)\} (\d{1,20}(?:\.\d+)?(?:e\+\d\d)?)(?=\r?\n)"
)
_LABEL = re.compile(r'(\w{1,40})="([^"\\]*+(?:\\.[^"\\]*+)*+)"')
_STATUS = re.compile(r"[0-9]{1,3}")
_BOUND = re.compile(r"[0-9]{1,9}(\.[0-9]+)?|\+Inf")


class Series(NamedTuple):
    route: str
    """Its name, or its id if it has none."""
    service: str
    status: int
    by_kong: bool | None
    """Whether Kong answered by itself. 2.8 does not say."""


@dataclass(frozen=True, slots=True)
class Counters:
    """Totals since the gateway started."""

    total: int
    """nginx's count of the requests on every port, the Admin API's too."""
    finished: int
    """Those that it is no longer working on."""
    workers: int
    responses: Mapping[Series, int]
    buckets: Mapping[tuple[str, float], int]
    """Route and milliseconds -> the requests that took at most that long."""
    milliseconds: Mapping[str, int]
    """Route -> the time that its requests took together."""


def parse_metrics(page: bytes, workspace: str | None = None) -> Counters | None:
    """None if it is not the plugin's page. With `workspace`, the others' routes are left out."""
    responses: Counter[Series] = Counter()
    buckets: Counter[tuple[str, float]] = Counter()
    milliseconds: Counter[str] = Counter()
    nginx: dict[str, int] = {}
    workers = 0
    for line in _LINE.finditer("\n" + page.decode(errors="replace")):
        name, labels, value = line[1], dict(_LABEL.findall(line[2])), int(float(line[3]))
        route = labels.get("route")
        if route is None:
            if labels.get("subsystem", labels.get("kong_subsystem", "http")) != "http":
                continue
            if "state" in labels:
                nginx[labels["state"]] = value
            else:
                workers += 1
        elif workspace and labels.get("workspace", workspace) != workspace:
            continue
        elif name.startswith("http_"):
            if _STATUS.fullmatch(code := labels.get("code", "")):
                by_kong = labels["source"] != "service" if "source" in labels else None
                responses[Series(route, labels.get("service", ""), int(code), by_kong)] += value
        elif labels.get("type", "request") != "request":
            continue
        elif name.endswith("_sum"):
            milliseconds[route] += value
        elif _BOUND.fullmatch(bound := labels.get("le", "")):
            buckets[route, float(bound)] += value
    if "total" not in nginx:
        return None
    finished = nginx["total"] - nginx.get("writing", 0)
    return Counters(nginx["total"], finished, max(workers, 1), responses, buckets, milliseconds)


class _Switches(Struct):
    status_code_metrics: Any = True
    """2.8 has no such switch, and always counts."""


class PluginRow(Struct):
    name: str
    enabled: bool | None = True
    config: _Switches | list[Any] | None = None
    protocols: list[str] | None = None
    route: Any = None
    service: Any = None
    consumer: Any = None


def coverage_of(plugins: Iterable[PluginRow]) -> Coverage:
    """From `GET /plugins`. The most specific instance decides for a request."""
    found = [row for row in plugins if row.name == "prometheus" and row.enabled]
    counting = [r for r in found if getattr(r.config, "status_code_metrics", True)]
    if not counting:
        return "off" if found else "none"
    everywhere = any(
        not (row.route or row.service or row.consumer)
        and {"http", "https"} <= {*(row.protocols or ())}
        for row in counting
    )
    return "all" if everywhere and len(counting) == len(found) else "some"
