"""`targets` and `certificates`: what may fail next. Each returns whether all is well."""

from engine.config.certificate import SOON, days_left, end_date, time_left
from engine.sync.views import BAD_TARGET_STATES, CertificateView, Remedy, Snapshot, TargetView
from engine.sync.words import some
from kongtui.call import Call
from kongtui.output import say, table
from kongtui.shapes import Json, timestamp


async def targets(call: Call) -> bool:
    snapshot = await _read(call, most=None)
    unknown = _unknown(snapshot)
    ok = not unknown and not any(v.on(*BAD_TARGET_STATES, "unknown") for v in snapshot.targets)
    ok = ok and not any(alert.remedy == "targets" for alert in snapshot.alerts)

    def text() -> None:
        rows = ((v.upstream, v.target, v.weight, _health(v)) for v in snapshot.targets)
        table(("UPSTREAM", "TARGET", "WEIGHT", "HEALTH"), rows)
        _alerts(snapshot, "targets", unknown)

    listed = map(_target_json, snapshot.targets)
    call.answer(lambda: {"ok": ok, "targets": list(listed), "unknown": unknown}, text)
    return ok


async def certificates(call: Call) -> bool:
    snapshot = await _read(call, most=0)
    found, now, unknown = snapshot.certificates, snapshot.time, _unknown(snapshot)
    ok = not unknown and all(view.ends is None or view.ends >= now + SOON for view in found)

    def text() -> None:
        table(
            ("NAMES", "ISSUER", "EXPIRES", "LEFT", "GATEWAYS", "ID"),
            (
                (
                    *(v.title + " (CA)" * v.is_ca, v.issuer),
                    *((end_date(v.ends), time_left(v.ends, now)) if v.ends else (None, "unknown")),
                    *(f"{len(v.gateways)} of {len(snapshot.gateways)}", v.id),
                )
                for v in found
            ),
        )
        _alerts(snapshot, "certificates", unknown)

    listed = (_certificate_json(view, now) for view in found)
    call.answer(lambda: {"ok": ok, "certificates": list(listed), "unknown": unknown}, text)
    return ok


async def _read(call: Call, most: int | None) -> Snapshot:
    engine = await call.survey()
    call.spinner.show("Reading targets and certificates")
    await engine.outlook.refresh(most)
    return engine.snapshot()


def _unknown(snapshot: Snapshot) -> list[str]:
    """Gateways whose config could not be read."""
    return sorted(g.name for g in snapshot.gateways if g.writable and (not g.content or g.stale))


def _alerts(snapshot: Snapshot, about: Remedy, unknown: list[str]) -> None:
    for alert in snapshot.alerts:
        if alert.remedy == about:
            say(f"{alert.level}: {alert.text}", tone=alert.level)
    if unknown:
        say(f"warning: {some(unknown)} could not be read", tone="warning")


def _health(view: TargetView) -> str:
    if len(view.states) == 1:
        return next(iter(view.states))
    return "; ".join(
        f"{state} on {some(names)}" for state, names in sorted(view.states.items(), reverse=True)
    )


def _target_json(view: TargetView) -> Json:
    health = {name: state for state, names in view.states.items() for name in names}
    return {
        "upstream": view.upstream,
        "target": view.target,
        "weight": view.weight,
        "gateways": dict(sorted(health.items())),
    }


def _certificate_json(view: CertificateView, now: float) -> Json:
    return {
        **{name: getattr(view, name) for name in ("type", "id", "names", "issuer", "used_by")},
        "ends": timestamp(view.ends) if view.ends else None,
        "days_left": days_left(view.ends, now) if view.ends else None,
        "gateways": view.gateways,
    }
