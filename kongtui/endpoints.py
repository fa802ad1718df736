"""The health, readiness and metrics endpoints of `kongtui run`."""

from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from typing import get_args

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from engine.errors import BadInput
from engine.fleet import ControllerHealth, ControllerState
from engine.sync.engine import Engine
from engine.sync.views import Health, Snapshot, Sync, TargetState


@asynccontextmanager
async def serving(address: str, engine: Engine) -> AsyncIterator[str]:
    """Yields the address that it listens on. With no host, that is loopback."""
    host, _, port = address.rpartition(":")
    if not (port.isascii() and port.isdecimal() and int(port) <= 65535):
        raise BadInput(f"--listen {address} has no port.", "Write it as 0.0.0.0:9090.")
    registry = CollectorRegistry()
    registry.register(_Fleet(engine))

    async def healthy(request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(request: web.Request) -> web.Response:
        """A gateway that is down does not make kongtui unready."""
        reason = engine.not_ready()
        return web.Response(status=503 if reason else 200, text=f"{reason or 'ok'}\n")

    async def metrics(request: web.Request) -> web.Response:
        headers = {"Content-Type": CONTENT_TYPE_LATEST}
        return web.Response(body=generate_latest(registry), headers=headers)

    app = web.Application()
    app.add_routes(
        [web.get("/healthz", healthy), web.get("/readyz", ready), web.get("/metrics", metrics)]
    )
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host.strip("[]") or "127.0.0.1", int(port)).start()
        except OSError as error:
            hint = "Give --listen a free port."
            raise BadInput(f"Cannot listen on {address}: {error.strerror}.", hint) from None
        yield "{}:{}".format(*runner.addresses[0])
    finally:
        await runner.cleanup()


def _controller(health: ControllerHealth) -> Iterator[Metric]:
    states = GaugeMetricFamily("kongtui_controller_health", "1 for its health.", labels=("state",))
    for state in get_args(ControllerState):
        states.add_metric((state,), health.state == state)
    since = GaugeMetricFamily(
        "kongtui_controller_failing_since_seconds",
        "When it began to fail, since the epoch; 0 if it does not, or if that is not known.",
        value=(health.since or 0) if health.broken else 0,
    )
    objects = GaugeMetricFamily(
        "kongtui_controller_failing_object",
        "1 for each Kubernetes object that it cannot apply now.",
        labels=("object", "reason"),
    )
    for labels in sorted({(event.object, event.reason) for event in health.events if event.live}):
        objects.add_metric(labels, 1)
    yield from (states, since, objects)


class _Fleet(Collector):
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def collect(self) -> Iterator[Metric]:
        snapshot = self._engine.snapshot()
        wanted, last_valid = snapshot.wanted, snapshot.last_valid
        for name, text, value in (
            ("leader", "1 if this process writes.", snapshot.mode in ("auto-refill", "auto-sync")),
            ("paused", "1 if the fleet is paused.", snapshot.pause is not None),
            ("wanted_revision", "0 if none.", wanted.number if wanted else 0),
            ("last_valid_revision", "0 if none.", last_valid.number if last_valid else 0),
            ("held", "Files and entities that isolation holds back.", snapshot.held_count),
            ("errors", "Error findings.", sum(f.severity == "error" for f in snapshot.findings)),
            ("overrides", "Edits that override the source.", len(snapshot.overrides)),
        ):
            yield GaugeMetricFamily(f"kongtui_{name}", text, value=value)
        if snapshot.controller_health:
            yield from _controller(snapshot.controller_health)
        yield from _outlook(snapshot)
        text, labels = "When it was first held, in Unix time.", ("type", "name", "because")
        since = GaugeMetricFamily("kongtui_held_since_seconds", text, labels=labels)
        for key, start in {(h.type, h.name, h.because): h.since for h in snapshot.held}.items():
            since.add_metric(key, start)
        yield since

        def gauge(name: str, text: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"kongtui_gateway_{name}", text, labels=("gateway", *labels))

        def counter(name: str, text: str) -> CounterMetricFamily:
            return CounterMetricFamily(f"kongtui_gateway_{name}", text, labels=("gateway",))

        info = gauge("info", "Always 1.", "version", "dbmode", "role")
        health = gauge("health", "1 for its health.", "state")
        sync = gauge("sync", "1 for its sync state.", "state")
        revision = gauge("revision", "The revision that it runs; 0 if not known.")
        paused = gauge("paused", "1 if it is paused.")
        errors = gauge("5xx_ratio", "Of its recent requests. Only for gateways that are measured.")
        pushes = counter("pushes", "Configs that this process sent to it.")
        fallbacks = counter("fallbacks", "Configs sent that were not the wanted revision.")
        for g in snapshot.gateways:
            info.add_metric((g.name, g.version or "", g.dbmode or "", g.role or ""), 1)
            for state in get_args(Health):
                health.add_metric((g.name, state), g.health == state)
            for state in get_args(Sync):
                sync.add_metric((g.name, state), g.sync == state)
            revision.add_metric((g.name,), g.revision or 0)
            paused.add_metric((g.name,), g.pause is not None)
            if g.traffic and g.traffic.rate:
                errors.add_metric((g.name,), g.traffic.error_rate / g.traffic.rate)
            pushes.add_metric((g.name,), g.pushes)
            fallbacks.add_metric((g.name,), g.fallbacks)
        yield from (info, health, sync, revision, paused, errors, pushes, fallbacks)


def _outlook(snapshot: Snapshot) -> Iterator[Metric]:
    counts: Counter[tuple[str, ...]] = Counter()  # Masked names can be alike.
    for view in snapshot.targets:
        for state in get_args(TargetState):
            counts[view.upstream, view.target, state] += view.on(state)
    text, labels = "Gateways that have the target in this state.", ["upstream", "target", "state"]
    targets = GaugeMetricFamily("kongtui_target_gateways", text, labels=labels)
    for key, number in counts.items():
        targets.add_metric(key, number)
    name, labels = (
        "kongtui_certificate_expiry_timestamp_seconds",
        ["id", "name", "issuer", "fingerprint"],
    )
    ends = GaugeMetricFamily(name, "When it expires, in Unix time.", labels=labels)
    for c in snapshot.certificates:
        if c.ends is not None:
            ends.add_metric((c.id, c.names[0], c.issuer or "", c.fingerprint or ""), c.ends)
    yield from (targets, ends)
