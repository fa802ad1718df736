"""Kong's Prometheus plugin: what it counts, and how each version writes that."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from engine.simulator.wire import Reply, Row

Release = tuple[int, ...]

_BUCKETS = (25, 50, 80, 100, 250, 400, 700, 1000, 2000, 5000, 10000, 30000, 60000)
_OLD_BUCKETS: tuple[int, ...] = (1, 2, 5, 7, 10, 15, 20, 25, 30, 40, 50, 60, 70, 80, 90, 100)
_OLD_BUCKETS += (200, 300, 400, 500, 1000, 2000, 5000, 10000, 30000, 60000)


class Exchange(NamedTuple):
    """One proxied request, as the plugin's log phase sees it."""

    route: Row
    service: Row | None
    config: Row | None
    """Of the plugin's instance that applies, if one does."""
    status: int
    proxied: bool
    milliseconds: int


class Exporter:
    def __init__(self) -> None:
        self._statuses: Counter[tuple[str, str, int, bool]] = Counter()
        self._latencies: defaultdict[tuple[str, str], Counter[int]] = defaultdict(Counter)

    def log(self, release: Release, exchange: Exchange) -> None:
        route, service, config = exchange.route, exchange.service, exchange.config
        # 3.9 counts a route with no service. 3.4 and 2.8 do not.
        if config is None or (not service and release < (3, 9)):
            return
        names = (
            service["name"] or service["host"] if service else "",
            route["name"] or route["id"],
        )
        if config.get("status_code_metrics", True):  # 2.8 has neither switch.
            self._statuses[*names, exchange.status, exchange.proxied] += 1
        if config.get("latency_metrics", True):
            self._latencies[names][exchange.milliseconds] += 1

    def page(self, release: Release, node_id: str, requests: int, *, in_use: bool) -> Reply:
        """`requests` is nginx's total. 3.x hides its counters while no plugin is enabled."""
        if release < (3, 0):
            lines = [*self._old_counters(), *_old_gauges(requests)]
        else:
            lines = [*(self._counters(release) if in_use else ()), *_gauges(node_id, requests)]
        text = "".join(f"{line}\n" for line in lines)
        return Reply(200, {"Content-Type": "text/plain; charset=UTF-8"}, text.encode())

    def _counters(self, release: Release) -> Iterator[str]:
        workspace = ',workspace="default"' if release >= (3, 7) else ""
        for (service, route, status, proxied), count in self._statuses.items():
            source = "service" if proxied else "kong"
            labels = f'{_names(service, route)},code="{status}",source="{source}"{workspace}'
            yield f'kong_http_requests_total{{{labels},consumer=""}} {count}'
        for names, seen in self._latencies.items():
            labels = _names(*names) + workspace
            yield from _histogram("kong_request_latency_ms", labels, seen, _BUCKETS, "{}")

    def _old_counters(self) -> Iterator[str]:
        statuses: Counter[str] = Counter()
        for (service, route, status, _), count in self._statuses.items():
            statuses[f'{_names(service, route)},code="{status}"'] += count
        for labels, count in statuses.items():
            yield f"kong_http_status{{{labels}}} {count}"
        for names, seen in self._latencies.items():
            labels = f'{_names(*names)},type="request"'
            yield from _histogram("kong_latency", labels, seen, _OLD_BUCKETS, "{:07.1f}")


def _names(service: str, route: str) -> str:
    return f'service="{service}",route="{route}"'


def _histogram(
    name: str, labels: str, seen: Counter[int], bounds: tuple[int, ...], spelling: str
) -> Iterator[str]:
    for bound in bounds:
        # A bucket that nothing has fallen into is left out.
        if count := sum(times for took, times in seen.items() if took <= bound):
            yield f'{name}_bucket{{{labels},le="{spelling.format(bound)}"}} {count}'
    yield f'{name}_bucket{{{labels},le="+Inf"}} {seen.total()}'
    yield f"{name}_count{{{labels}}} {seen.total()}"
    yield f"{name}_sum{{{labels}}} {sum(took * times for took, times in seen.items())}"


def _gauges(node_id: str, requests: int) -> Iterator[str]:
    node = f'node_id="{node_id}"'
    yield f'kong_memory_workers_lua_vms_bytes{{{node},pid="2",kong_subsystem="http"}} 51380224'
    for state, count in (("total", requests), ("writing", 1)):
        yield f'kong_nginx_connections_total{{{node},subsystem="http",state="{state}"}} {count}'
    yield f'kong_nginx_requests_total{{{node},subsystem="http"}} {requests}'


def _old_gauges(requests: int) -> Iterator[str]:
    yield 'kong_memory_workers_lua_vms_bytes{pid="2",kong_subsystem="http"} 51380224'
    for state, count in (("total", requests), ("writing", 1)):
        yield f'kong_nginx_http_current_connections{{state="{state}"}} {count}'
