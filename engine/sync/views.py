"""What the console and the commands show. All of it is immutable, and masked already."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from engine.config.certificate import title_of
from engine.config.finding import Finding
from engine.config.kinds import kind_of
from engine.config.patch import with_values
from engine.fleet import ControllerHealth, Fleet, Pod
from engine.history.ledger import Event, Held, Intent, Pause, Revision

Health = Literal["healthy", "not-ready", "degraded", "unreachable", "unauthorized"]
Sync = Literal["in-sync", "pending", "fallback", "drifted", "empty", "unknown"]
Mode = Literal["read-only", "managed", "standby", "manual", "auto-refill", "auto-sync"]
Result = Literal["applied", "unchanged", "rejected", "rolled-back", "skipped", "failed"]
DeliveryState = Literal["waiting", "sending", "probing"] | Result
Phase = Literal["sending", "verifying", "baking", "held", "rolling-back", "done"]
Remedy = Literal[
    "push", "revert", "resume", "conflicts", "detail", "diff", "rollout", "secret",
    "controller", "history", "traffic", "browse",
    "targets", "certificates", "overrides",
]  # fmt: skip
TargetState = Literal[
    "healthy", "unhealthy", "degraded", "dns-error", "drained", "unchecked", "unknown"
]
BAD_TARGET_STATES: tuple[TargetState, ...] = ("unhealthy", "dns-error", "degraded")
Signal = Literal["5xx", "401/403", "no route"]
Verdict = Literal["passed", "failed", "inconclusive"]


class Sample(NamedTuple):
    time: float
    rate: float
    """Requests per second since the sample before."""
    connections: int
    memory: float
    """MiB in the workers' Lua heaps."""


@dataclass(frozen=True, slots=True)
class RouteVerdict:
    """One route's requests beside those of a baseline."""

    route: str
    signal: Signal | None
    """What got worse. If nothing did, the shares are those of 5xx."""
    requests: int
    share: float
    baseline_requests: int
    baseline_share: float
    baseline: Literal["peers", "past"]


@dataclass(frozen=True, slots=True)
class StageTraffic:
    """What the traffic gate says of one stage."""

    stage: str
    verdict: Verdict | None
    """None while the stage bakes."""
    message: str
    routes: tuple[RouteVerdict, ...] = ()
    """Those that got worse or, if none did, the busiest of those that had enough requests."""


@dataclass(frozen=True, slots=True)
class TrafficState:
    """One gateway's recent requests, in brief."""

    rate: float
    error_rate: float
    """Requests a second that met a route, and those among them that got a 5xx."""
    since: float
    """When it was first read."""
    rose: RouteVerdict | None = None
    """The route that got worst when the gateway's config last changed."""
    failing: str | None = None
    """A route with many 5xx, whatever the cause."""


@dataclass(frozen=True, slots=True)
class RouteTraffic:
    route: str
    service: str | None
    rate: float
    statuses: Mapping[int, float]
    """Requests a second, by status."""
    by_kong: Mapping[int, float] | None
    """Those that Kong answered by itself. None if no gateway says."""
    untold: Mapping[int, float]
    """Those on 2.8, which does not say who answered."""
    mean_ms: float | None
    p95_ms: float | None
    """The upper bound of a histogram's bucket, so 95% took at most this long."""

    def rate_of(self, hundred: int) -> float:
        """`rate_of(500)` is the rate of 5xx."""
        return sum(rate for code, rate in self.statuses.items() if code // 100 == hundred // 100)


@dataclass(frozen=True, slots=True)
class TrafficView:
    """The recent requests of a gateway, or of several together."""

    name: str
    measured: tuple[str, ...]
    """The gateways that these figures are from. With none, the figures are unknown."""
    unmeasured: Mapping[str, str]
    """Each of the other gateways, and why."""
    partial: str
    """Why some routes are missing, if some are."""
    metrics_off: bool
    """An edit of the Prometheus plugin would measure more."""
    routes: tuple[RouteTraffic, ...]
    """Busiest first."""
    unrouted: float | None
    """An estimate of the requests a second that matched no route, if there can be one."""
    margin: float
    """How far off that estimate may be."""
    seconds: float
    """How far back the figures go."""
    history: tuple[tuple[float, float, float], ...] = ()
    """Time, requests a second and 5xx a second, oldest first."""

    @property
    def reasons(self) -> dict[str, list[str]]:
        """Each reason in `unmeasured`, with its gateways."""
        found: dict[str, list[str]] = {}
        for name, why in self.unmeasured.items():
            found.setdefault(why, []).append(name)
        return found


@dataclass(frozen=True, slots=True)
class GatewayView:
    name: str
    version: str | None
    edition: str | None
    dbmode: str | None
    role: str | None
    router_flavor: str | None
    profile: str | None
    """Equal for gateways of one build."""
    config_hash: str | None
    hash_computed: bool
    """A database gateway has no hash of its own, so this one is kongtui's digest."""
    others: int
    """How many entities others own in its database."""
    content: str | None
    """Equal for gateways that run the same config, whatever their hashes. None if not known."""
    revision: int | None
    health: Health
    sync: Sync
    pause: Pause | None
    problem: str
    """Why it is not healthy and in sync; empty if it is."""
    hint: str
    since: float
    """When its health last changed."""
    seen: float | None
    """When it last answered. None until it does."""
    stale: bool
    """The reading is older than it should be."""
    waiting: bool
    """Its first poll has not ended, so `health` says nothing yet."""
    loading: bool
    """It is being written to."""
    writable: bool
    errors: int
    warnings: int
    samples: tuple[Sample, ...]
    pod: Pod | None
    sync_status: str | None
    """What its control plane says of a data plane."""
    pushes: int
    fallbacks: int
    """Writes by this process, and those among them that were not the wanted revision."""
    traffic: TrafficState | None = None
    """None if its requests are not counted, or the last count is old."""

    @property
    def well(self) -> bool:
        return self.health == "healthy" and self.sync == "in-sync"


@dataclass(frozen=True, slots=True)
class Alert:
    """A line of the banner: what is wrong, and which action helps."""

    level: Literal["error", "warning", "info"]
    text: str
    remedy: Remedy | None = None
    place: str = ""
    gateway: str | None = None


@dataclass(frozen=True, slots=True)
class Delivery:
    """How far one gateway is in a rollout."""

    name: str
    state: DeliveryState
    message: str = ""
    stage: int | None = None
    """An index into the rollout's stages."""
    done: int = 0
    total: int = 0
    """Entity writes, for a database gateway."""
    status: int = 0
    """What Kong answered, if it rejected the config."""


@dataclass(frozen=True, slots=True)
class RolloutView:
    kind: Literal["push", "edit", "revert", "refill"]
    revision: int | None
    stages: tuple[str, ...]
    """Titles of the stages begun so far."""
    phase: Phase
    bake_until: float | None
    deliveries: tuple[Delivery, ...]
    ok: bool = False
    summary: str = ""
    may_isolate: bool = False
    """A gateway refused some entities. A new plan with isolation holds them back."""
    findings: tuple[Finding, ...] = ()
    """`ok`, `summary`, `may_isolate` and these are set once it is done."""
    traffic: tuple[StageTraffic, ...] = ()


@dataclass(frozen=True, slots=True)
class OverrideView:
    type: str
    name: str
    reference: str
    """What an edit finds the entity by. It is not masked, and not for showing."""
    fields: Mapping[str, Any]
    """By dotted path. None is a field that the edit removed."""
    adds: bool
    who: str
    time: float
    why: str
    file: str | None
    line: int | None

    @property
    def label(self) -> str:
        return f"{kind_of(self.type).singular} {self.name}"

    def carry_back(self) -> list[str]:
        """A line that says where the source must change, and then the change as YAML."""
        from engine.config.export import to_yaml  # Kept from the console's first frame.

        values = {tuple(k.split(".")): v for k, v in self.fields.items() if v is not None}
        lines = to_yaml(with_values({}, values)).splitlines() if values else []
        lines += [f"# remove {name}" for name, value in self.fields.items() if value is None]
        place = f"{self.file}:{self.line}" if self.file else "the source (-f shows the line)"
        return [
            f"To keep it, {f'add to the {self.type} of' if self.adds else 'change'} {place}:",
            *lines,
        ]


@dataclass(frozen=True, slots=True)
class TargetView:
    upstream: str
    target: str
    reference: str
    weight: int
    in_use: bool
    """An enabled service sends to its upstream."""
    states: Mapping[TargetState, tuple[str, ...]]
    """The gateways that have it in each state."""

    def on(self, *states: TargetState) -> int:
        return sum(len(self.states.get(state, ())) for state in states)

    @property
    def total(self) -> int:
        return self.on(*self.states)


@dataclass(frozen=True, slots=True)
class CertificateView:
    type: str
    id: str
    reference: str
    names: tuple[str, ...]
    issuer: str | None
    ends: float | None
    fingerprint: str | None
    """These four are not known of a certificate in a vault."""
    used_by: tuple[str, ...]
    gateways: tuple[str, ...]

    @property
    def title(self) -> str:
        return title_of(self.names) or self.id

    @property
    def is_ca(self) -> bool:
        return self.type == "ca_certificates"


@dataclass(frozen=True, slots=True)
class Snapshot:
    time: float
    fleet: Fleet
    mode: Mode
    source: str | None
    store: str
    wanted: Revision | None
    last_valid: Revision | None
    pause: Pause | None
    gateways: tuple[GatewayView, ...]
    """Worst first."""
    alerts: tuple[Alert, ...]
    """Worst first. Empty when all is well."""
    findings: tuple[Finding, ...]
    checked: str | None
    """What the findings are about, such as `kong.yaml` or `r12`. None before the first check."""
    revisions: tuple[Revision, ...]
    events: tuple[Event, ...]
    """Both newest first."""
    rollout: RolloutView | None
    """The one under way in this process, or its last."""
    write_refusal: str | None
    """Why push and revert are not available, if they are not."""
    generation: int
    """A plan with another generation is out of date."""
    caution: str | None
    """What to know before a write or a pause."""
    controller_health: ControllerHealth | None
    """None with no controller, and until it has been read."""
    next_rollout: str | None = None
    """What auto-sync, in any process, rolls out when the fleet is resumed."""
    other_rollout: Intent | None = None
    """The rollout that another process is running now."""
    shares_history: bool = False
    held: tuple[Held, ...] = ()
    """The first of the `held_count` files and entities that isolation holds back."""
    held_count: int = 0
    overrides: tuple[OverrideView, ...] = ()
    targets: tuple[TargetView, ...] = ()
    certificates: tuple[CertificateView, ...] = ()
