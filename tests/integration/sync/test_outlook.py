"""The fleet's lists of targets and certificates, and their alerts."""

from datetime import UTC, datetime, timedelta

import trustme

from engine.simulator.gateway import Gateway
from tests.support.configs import shop
from tests.support.waiting import until

CHECKED = {"passive": {"unhealthy": {"tcp_failures": 1}}}
A, B = "127.0.0.1:9001", "127.0.0.1:9002"


def pool(**more):
    config = shop(upstreams=[{"name": "pool", "targets": [{"target": A}, {"target": B}], **more}])
    config["services"][0]["host"] = "pool"
    return config


def health_reads(gateway):
    return sum(request.path.endswith("/health") for request in gateway.requests)


async def test_a_target_that_some_gateways_mark_unhealthy_is_an_alert(bench):
    gateways = await bench.gateways("3.9", "3.4", "3.9-postgres")
    await bench.push(pool(healthchecks=CHECKED))
    engine = await bench.live(sync=False)
    for gateway in gateways[1:]:
        gateway.store.failing.add(B)
    alert = await bench.alert(engine, f"Target {B} of pool is unhealthy on 2 of 3 gateways")
    assert (alert.level, alert.remedy) == ("warning", "targets")
    worst = engine.snapshot().targets[0]
    assert (worst.target, worst.states["healthy"]) == (B, (bench.name(gateways[0]),))

    gateways[1].store.failing.add(A)
    alert = await bench.alert(engine, "Upstream pool has no target to send to on 1 of 3 gateways")
    assert alert.level == "error"

    for gateway in gateways:
        gateway.store.failing.clear()
    await until(lambda: not engine.snapshot().alerts)


async def test_what_a_gateway_said_before_it_went_down_is_unknown(bench):
    up, down = await bench.gateways("3.9", "3.9")
    await bench.push(pool(healthchecks=CHECKED))
    engine = await bench.live(sync=False)

    def states():
        return [view.states for view in engine.snapshot().targets[:1]]

    await until(lambda: [list(found) for found in states()] == [["healthy"]])
    await bench.server(down).stop()
    await until(
        lambda: states() == [{"healthy": (bench.name(up),), "unknown": (bench.name(down),)}]
    )


async def test_targets_that_kong_never_marks_cost_no_request(bench):
    (gateway,) = await bench.gateways("3.9")
    await bench.push(pool())
    engine = await bench.live(sync=False)
    targets = await until(lambda: engine.snapshot().targets)
    await bench.polls(gateway)
    assert ([list(view.states) for view in targets], health_reads(gateway)) == (
        [["unchecked"]] * 2,
        0,
    )


async def test_a_certificate_is_told_by_its_names_issuer_and_days_left(bench):
    ca = trustme.CA(organization_name="Shop CA")

    def certificate(name, days):
        made = ca.issue_cert(name, not_after=datetime.now(UTC) + timedelta(days=days, hours=1))
        pem, key = made.cert_chain_pems[0].bytes().decode(), made.private_key_pem.bytes().decode()
        return {"cert": pem, "key": key, "snis": [{"name": name}]}

    await bench.gateways("3.9", "3.9-postgres")
    made = [certificate("far.test", 90), certificate("shop.test", 6), certificate("old.test", -3)]
    assert (await bench.push(shop(certificates=made))).ok
    engine = await bench.live(sync=False)
    await until(lambda: [len(c.gateways) for c in engine.snapshot().certificates] == [2, 2, 2])
    await until(lambda: engine.snapshot().checked)
    snapshot = engine.snapshot()
    assert [c.used_by for c in snapshot.certificates][1] == ("sni shop.test",)
    assert [(alert.level, alert.text) for alert in snapshot.alerts] == [
        ("error", "Certificate old.test, issued by Shop CA: expired 2 days ago"),
        ("warning", "Certificate shop.test, issued by Shop CA: 6 days left"),
    ]


async def test_data_planes_that_cannot_be_asked_have_their_targets_as_unknown(bench):
    (plane,) = await bench.gateways(Gateway("3.9-postgres", role="control_plane"))
    plane.data_planes = [Gateway("3.9", role="data_plane")]
    await bench.push(pool(healthchecks=CHECKED))
    engine = await bench.live(sync=False)
    first, _ = await until(lambda: engine.snapshot().targets)
    assert (first.states, health_reads(plane)) == ({"unknown": (plane.data_planes[0].hostname,)}, 0)
