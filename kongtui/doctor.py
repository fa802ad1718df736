"""`kongtui doctor`: checks each step from the kubeconfig to the Admin API."""

from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import asdict

from engine.cluster.doctor import Step, examine
from engine.errors import KongtuiError, Unreachable
from engine.fleet import Fleet
from engine.sync.session import Ambiguous, Session
from engine.sync.words import count, some
from kongtui.call import Call
from kongtui.output import say
from kongtui.shapes import timestamp


async def doctor(call: Call) -> bool:
    steps = []
    async for step in _walk(call):
        steps.append(step)
        if not call.json:
            state = "ok" if step.ok else "failed"
            say(f"{state:6}  {step.name}: {step.detail}", tone=state)
            if step.hint:
                say(f"        {step.hint}")
        if not step.ok:
            break
    last = steps[-1]
    failure = {} if last.ok else {"error": f"{last.name}: {last.detail}", "hint": last.hint}
    call.answer(
        lambda: {"ok": last.ok, "steps": [asdict(s) for s in steps], **failure}, lambda: None
    )
    if not last.ok and not any(step.ok and step.name == "Admin API" for step in steps):
        call.exit(Unreachable.exit_code)
    return last.ok


async def _walk(call: Call) -> AsyncIterator[Step]:
    options, session = call.options, call.session
    if not options.urls:
        async for step in examine(options.cluster, options.timeout):
            yield step
    await session.connect()
    try:
        fleets: tuple[Fleet, ...] = (session.choose(),)
    except Ambiguous:
        fleets = session.fleets()
    for fleet in fleets:
        async for step in _of_fleet(session, fleet):
            yield step


async def _of_fleet(session: Session, fleet: Fleet) -> AsyncIterator[Step]:
    try:
        engine = await session.open(fleet)
    except KongtuiError as error:
        yield Step("history", False, error.message, error.hint)
        return
    await engine.poll(require=False)
    snapshot = engine.snapshot()
    yield Step("history", True, f"{fleet.name}: {snapshot.store}")
    down = [g for g in snapshot.gateways if g.health in ("unreachable", "unauthorized")]
    if up := len(snapshot.gateways) - len(down):
        yield Step("Admin API", True, f"{count(up, 'gateway')} of {fleet.name} answered")
    if down:
        alike = [gateway.name for gateway in down if gateway.problem == down[0].problem]
        hint = down[0].hint
        if fleet.client_secret and not engine.options.admin.client_cert:
            hint = f"Give --kong-admin-tls-secret {fleet.client_secret}."
        yield Step("Admin API", False, f"{some(alike)}: {down[0].problem}", hint)
    elif not up:
        yield Step("Admin API", False, f"{fleet.name} has no gateways", "Check its pods.")
    if controller := snapshot.fleet.controller:
        with suppress(KongtuiError):  # Its messages are masked by what the gateways run.
            await engine.survey()
        await engine.read_controller()
        if health := engine.snapshot().controller_health:
            since = f" since {timestamp(health.since)}" if health.since else ""
            state = f"{controller.name} is {health.state}{since}"
            detail = f"{state}: {health.problem}" if health.problem else state
            yield Step("controller", not health.broken, detail, health.hint)
