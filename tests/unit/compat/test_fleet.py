"""Several profiles at once."""

from dataclasses import replace

from engine.compat.check import check_profile, combine
from engine.compat.shipped import shipped
from engine.config.finding import Finding
from engine.config.shapes import Shapes
from tests.unit.compat.checking import NOW, config, findings, plugin, report, said, with_plugin

FLEET = ("2.8", "2.8-postgres", "3.4", "3.4-postgres", "3.9", "3.9-postgres")


def test_one_finding_names_every_version_that_refuses_and_the_line():
    checked = config("""
        _format_version: "3.0"
        plugins:
          - name: key-auth
            config:
              realm: shop
    """)

    result = report(checked, *FLEET)

    finding = result.findings[0]
    assert finding.message == "key-auth config.realm is unknown to 2.8.5 and 3.4.2"
    assert (finding.severity, finding.place, finding.gateways) == (
        "error",
        "kong.yaml:5",
        FLEET[:4],
    )
    assert [result.refuses(shipped(name)) for name in FLEET] == [True] * 4 + [False] * 2
    assert [f.severity for f in result.findings[1:]] == ["note"]


def test_a_finding_of_one_mode_names_only_that_mode():
    [finding] = findings(plugin("rate-limiting", hour=1, policy="cluster"), "3.9", "3.9-postgres")

    assert finding.gateways == ("3.9",)


def test_kept_verdicts_combine_to_the_same_report_and_may_be_added_to():
    checked = plugin("key-auth", realm="shop")
    verdicts = [(shipped(n), [n], check_profile(checked, shipped(n), NOW)) for n in FLEET]
    assert combine(checked, verdicts).findings == report(checked, *FLEET).findings

    newest, names, verdict = verdicts[-1]
    refusal = Finding("error", "kong-refused", "no")
    result = combine(checked, [(newest, names, replace(verdict, findings=(refusal,)))])

    assert result.findings == (replace(refusal, gateways=("3.9-postgres",)),)
    assert result.refuses(newest)
    assert result.rendered(newest) is verdict.rendered


def test_thousands_of_entities_alike_give_few_findings():
    def many(**settings):
        routes = [{"name": f"r{n}", "paths": [f"/{n}"]} for n in range(1500)]
        plugins = [{"name": "key-auth", "route": r["name"], "config": settings} for r in routes]
        return findings(config(routes=routes, plugins=plugins), "2.8", "3.4")

    [note], refusals = many(realm=None), many(realm="shop")

    assert "(here and in 1,499 more)" in note.message
    assert len({f.entity for f in refusals}) == len(refusals) == 20
    assert sum("(here and in 1,480 more)" in f.message for f in refusals) == 1


def test_defaults_that_differ_matter_only_where_the_field_is_unset():
    [finding] = findings(plugin("rate-limiting", hour=1), "2.8-postgres", "3.9-postgres")

    assert (finding.severity, finding.rule) == ("warning", "default-differs")
    assert "cluster on 2.8.5-postgres, but local on 3.9.3-postgres" in finding.message
    assert findings(plugin("rate-limiting", hour=1, policy="local"), *FLEET) == []
    assert findings(plugin("rate-limiting", hour=1), "2.8", "3.9-postgres") == []


def test_behaviour_from_before_a_field_existed_counts_as_a_default():
    metrics = [f"{n}_metrics" for n in ("bandwidth", "latency", "status_code", "upstream_health")]
    warned = [("warning", "default-differs", f"config.{name}") for name in metrics]

    assert said(plugin("prometheus"), "2.8", "3.9") == warned
    assert said(plugin("prometheus", **dict.fromkeys(metrics, False)), "2.8", "3.9") == warned
    assert said(plugin("prometheus", **dict.fromkeys(metrics, True)), "2.8", "3.9") == []


def test_protocols_that_no_route_uses_are_only_a_note():
    restriction = [{"name": "ip-restriction", "config": {"allow": ["10.0.0.1"]}}]
    stream = [{"protocols": ["tcp"], "destinations": [{"port": 9000}]}]

    assert [f.severity for f in findings(config(plugins=restriction), "2.8", "3.9")] == ["note"]
    assert said(config(plugins=restriction, routes=stream), "2.8", "3.9") == [
        ("warning", "default-differs", "protocols")
    ]


def test_plugin_order_matters_only_to_plugins_that_meet():
    def on(first, second):
        services = [{"name": s, "host": s, "routes": [{"name": s, "hosts": [s]}]} for s in "ab"]
        plugins = [{"name": "correlation-id", **first}, {"name": "key-auth", **second}]
        return config(services=services, plugins=plugins)

    [finding] = findings(on({"service": "a"}, {"route": "a"}), "2.8", "3.9")

    assert finding.message == "correlation-id runs before key-auth on 3.9.3, but later on 2.8.5"
    assert findings(on({"service": "a"}, {"route": "b"}), "2.8", "3.9") == []
    assert findings(on({}, {}), "2.8", "3.4") == []


def test_plugins_that_the_config_does_not_use_are_one_note():
    [note] = report(plugin("cors"), "2.8", "3.4").findings

    assert (note.severity, note.rule) == ("note", "unused-difference")
    assert "opentelemetry" in note.message


def test_a_newer_peer_tells_of_a_custom_plugins_defaults_and_renames():
    text = {"type": "string"}
    moved = [{"address": text | {"deprecation": {"replaced_with": [{"path": ["host"]}]}}}]
    old = with_plugin("3.9", "team", {"address": text})
    fields = {"host": text, "mode": text | {"default": "a"}}
    new = with_plugin("3.9", "team", fields, shorthand_fields=moved)
    shapes = Shapes([new.schemas, old.schemas])

    result = report(plugin("team", shapes, address="h", mode="a"), old, new)

    rows = [r.row(next(iter(r.settled)))["config"] for r in map(result.rendered, (old, new))]
    assert rows == [{"address": "h"}, {"host": "h"}]
    assert {f.rule for f in result.findings} == {"rewritten"}
    [finding] = findings(plugin("team", shapes, mode="b"), old, new)
    assert (finding.rule, finding.gateways) == ("unknown-field", ("g0",))
