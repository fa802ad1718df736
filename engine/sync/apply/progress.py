"""How far a rollout has got, for whoever is looking."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from engine.config.finding import Finding, worst_first
from engine.sync.apply.attempt import Attempt
from engine.sync.live.poller import Gateway
from engine.sync.plan import Plan
from engine.sync.views import Delivery, DeliveryState, Phase, RolloutView, StageTraffic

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
        self.traffic: dict[int, StageTraffic] = {}
        self.warnings: list[Finding] = []
        self.outcome: RolloutView | None = None
        self.failure: str | None = None
        """Why it must be rolled back."""
        self.stopped: str | None = None
        """Why it must send no more. What was sent stays."""

    def fail(self, why: str) -> None:
        self.failure = self.failure or why

    def stop(self, why: str) -> None:
        self.stopped = self.stopped or why

    @property
    def ended_by(self) -> str:
        return self.failure or self.stopped or ""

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

    def set_traffic(self, result: StageTraffic) -> None:
        """Of the stage that has begun last."""
        self.traffic[len(self._stages)] = result

    def caveats(self) -> str:
        """What a rollout that landed did not prove, to follow its summary."""
        unsure = [s for s in self.traffic.values() if s.verdict == "inconclusive"]
        stages = f" in {len(unsure)} of {len(self.traffic)} stages" * (len(self.traffic) > 1)
        gate = [f"The traffic gate was inconclusive{stages}: {s.message}" for s in unsure[:1]]
        probes = [f"The {finding.message}" for finding in self.warnings[:1]]
        return "".join(f". {text.rstrip('.')}" for text in (*probes, *gate))

    def tally(self) -> str:
        counts = Counter(delivery.state for delivery in self._deliveries.values())
        return ", ".join(f"{count} {state}" for state, count in counts.items())

    def finish(self, ok: bool, summary: str, findings: tuple[Finding, ...]) -> RolloutView:
        self.phase, self.bake_until = "done", None
        self.traffic = {number: s for number, s in self.traffic.items() if s.verdict}
        findings = worst_first([*findings, *self.warnings]) if self.warnings else findings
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
            self._plan.kind,
            self.revision,
            stages,
            self.phase,
            self.bake_until,
            deliveries,
            traffic=tuple(self.traffic.values()),
        )
