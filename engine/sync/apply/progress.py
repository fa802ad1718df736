"""How far a rollout has got, for whoever is looking."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from engine.config.finding import Finding
from engine.sync.apply.attempt import Attempt
from engine.sync.live.poller import Gateway
from engine.sync.plan import Plan
from engine.sync.views import Delivery, DeliveryState, Phase, RolloutView

_FIRST: dict[str, DeliveryState] = {"write": "waiting", "unchanged": "unchanged", "skip": "skipped"}


class Progress:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._stages: list[str] = []
        self._deliveries = {s.name: Delivery(s.name, _FIRST[s.action], s.note) for s in plan.steps}
        self.attempts: defaultdict[str, Attempt] = defaultdict(
            lambda: Attempt(restores=not plan.staged)
        )
        self.revision = (plan.revision.number or None) if plan.revision else None
        self.phase: Phase = "sending"
        self.bake_until: float | None = None
        self.outcome: RolloutView | None = None

    def state(self, gateway: Gateway) -> DeliveryState:
        return self._deliveries[gateway.name].state

    def message(self, gateway: Gateway) -> str:
        return self._deliveries[gateway.name].message

    def names(self, *states: DeliveryState) -> list[str]:
        return [name for name, delivery in self._deliveries.items() if delivery.state in states]

    def set(
        self, gateway: Gateway | str, state: DeliveryState, message: str = "", status: int = 0
    ) -> None:
        name = gateway if isinstance(gateway, str) else gateway.name
        delivery = self._deliveries[name]
        self._deliveries[name] = replace(delivery, state=state, message=message, status=status)

    def set_all(self, gateways: Iterable[Gateway], state: DeliveryState) -> None:
        for gateway in gateways:
            self.set(gateway, state)

    def begin_stage(self, title: str, gateways: Iterable[Gateway]) -> None:
        self.phase = "sending"
        for gateway in gateways:
            delivery = self._deliveries[gateway.name]
            self._deliveries[gateway.name] = replace(delivery, stage=len(self._stages))
        self._stages.append(title)

    def skip_waiting(self, why: str) -> None:
        for name in self.names("waiting"):
            self.set(name, "skipped", f"nothing was sent: {why}")

    def tally(self) -> str:
        counts = Counter(delivery.state for delivery in self._deliveries.values())
        return ", ".join(f"{count} {state}" for state, count in counts.items())

    def finish(self, ok: bool, summary: str, findings: tuple[Finding, ...]) -> RolloutView:
        self.phase, self.bake_until = "done", None
        self.outcome = replace(self.view(), ok=ok, summary=summary, findings=findings)
        return self.outcome

    def view(self) -> RolloutView:
        if self.outcome:
            return self.outcome
        deliveries = tuple(
            replace(
                delivery,
                done=attempt.done,
                total=attempt.total,
                message=delivery.message or attempt.remark,
            )
            if (attempt := self.attempts.get(name)) and attempt.total
            else delivery
            for name, delivery in self._deliveries.items()
        )
        stages = tuple(self._stages)
        return RolloutView(
            self._plan.kind, self.revision, stages, self.phase, self.bake_until, deliveries
        )
