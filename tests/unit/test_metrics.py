import math

import msgspec
import pytest

from engine.kong.metrics import PluginRow, Series, coverage_of, parse_metrics

PAGE = """\
# TYPE kong_http_requests_total counter
kong_http_requests_total{service="s",route="a",code="200",source="service",workspace="w",consumer="x"} 4
kong_http_requests_total{service="s",route="a",code="200",source="service",workspace="w",consumer="y\\"} 9,route=\\"b\\""} 1e+15
kong_http_requests_total{service="",route="é",code="503",source="kong",workspace="other",consumer=""} 2
kong_http_requests_total{service="s",route="a",code="²",source="kong",workspace="w",consumer=""} 2
kong_http_requests_total{service="s",route="a",code="500",source="kong",workspace="w",consumer=""} NaN
kong_kong_latency_ms_bucket{service="s",route="a",workspace="w",le="1"} 70
kong_request_latency_ms_bucket{service="s",route="a",workspace="w",le="25"} 3
kong_request_latency_ms_bucket{service="s",route="a",workspace="w",le="+Inf"} 5
kong_request_latency_ms_sum{service="s",route="a",workspace="w"} 90
kong_memory_workers_lua_vms_bytes{node_id="n",pid="1",kong_subsystem="http"} 5
kong_memory_workers_lua_vms_bytes{node_id="n",pid="2",kong_subsystem="http"} 5
kong_nginx_connections_total{node_id="n",subsystem="http",state="total"} 100
kong_nginx_connections_total{node_id="n",subsystem="http",state="writing"} 3
kong_memory_workers_lua_vms_bytes{node_id="n",pid="1",kong_subsystem="stream"} 5
kong_nginx_connections_total{node_id="n",subsystem="stream",state="total"} 7
""".encode()  # noqa: E501


@pytest.mark.parametrize("page", [PAGE, PAGE.replace(b"\n", b"\r\n"), PAGE + b"\xff{ 1"])
def test_consumers_are_added_up_and_other_lines_are_left_out(page):
    found = parse_metrics(page)
    assert found.responses == {
        Series("a", "s", 200, False): 10**15 + 4,
        Series("é", "", 503, True): 2,
    }
    assert found.buckets == {("a", 25): 3, ("a", math.inf): 5}
    assert (found.milliseconds, found.finished, found.workers) == ({"a": 90}, 97, 2)


def test_a_workspace_sees_only_its_own_routes():
    assert [series.route for series in parse_metrics(PAGE, "other").responses] == ["é"]


@pytest.mark.parametrize("page", [b"", b"<html>Sign in</html>", b"go_goroutines 4\n", PAGE[:300]])
def test_another_page_is_not_zero_traffic(page):
    assert parse_metrics(page) is None


def plugin(on=True, **more):
    config = {"status_code_metrics": on}
    usual = {"name": "prometheus", "enabled": True, "protocols": ["http", "https"]}
    return usual | {"config": config} | more


@pytest.mark.parametrize(
    ("plugins", "coverage"),
    [
        ([plugin(), plugin(route={"id": "r"})], "all"),
        ([plugin(), plugin(False, route={"id": "r"})], "some"),
        ([plugin(service={"id": "s"})], "some"),
        ([plugin(protocols=["https"])], "some"),
        ([plugin(False)], "off"),
        ([plugin(enabled=False), plugin(name="statsd")], "none"),
    ],
)
def test_coverage(plugins, coverage):
    assert coverage_of(msgspec.convert(plugins, list[PluginRow])) == coverage
