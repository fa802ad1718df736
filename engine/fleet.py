"""Where gateways are: what discovery hands to the rest of the engine."""

from collections.abc import Callable
from dataclasses import dataclass, field
from ssl import SSLContext
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import httpx

Dial = Callable[[SSLContext], "httpx.AsyncBaseTransport"]


@dataclass(frozen=True, slots=True)
class Pod:
    uid: str
    ready: bool
    node: str
    restarts: int
    created: float
    image: str


@dataclass(frozen=True, slots=True)
class Target:
    """How to reach one gateway."""

    name: str
    url: str | None
    """The Admin API or, failing that, the Status API. None if there is no way in."""
    admin: bool = True
    """False if `url` is only the Status API."""
    dial: Dial | None = field(default=None, compare=False)
    """Makes a transport that reaches any port of this gateway. None means plain TCP."""
    tunnelled: bool = False
    """The path is authenticated already, so Kong's self-signed certificate is good enough."""
    server_name: str | None = None
    proxy_url: str | None = None
    role: str | None = None
    dbmode: str | None = None
    """Role and dbmode as the pod spec has them, for gateways that cannot be asked."""
    pod: Pod | None = None


@dataclass(frozen=True, slots=True)
class Controller:
    """Another program that writes this fleet's config."""

    kind: Literal["sidecar", "deployment", "operator", "external"]
    """`external` is known only from the tags on a fleet that is reached by URL."""
    name: str
    running: bool
    paused_by: str | None = None
    """Set while kongtui holds its Deployment at zero replicas."""


@dataclass(frozen=True, slots=True)
class ControllerEvent:
    """Why the controller could not apply a Kubernetes object."""

    time: float
    reason: str
    object: str
    message: str
    since: float
    live: bool
    """It still happens."""


ControllerState = Literal["healthy", "degraded", "failing", "down", "stopped", "unknown"]


@dataclass(frozen=True, slots=True)
class ControllerHealth:
    state: ControllerState
    since: float | None = None
    problem: str = ""
    hint: str = ""
    events: tuple[ControllerEvent, ...] = ()
    """Live ones first, and then the newest. Like `problem`, they may quote a config's values."""

    @property
    def broken(self) -> bool:
        """Changes to Kubernetes objects do not reach the gateways, though they should."""
        return self.state in ("failing", "down")


CulpritState = Literal["unchanged", "changed", "unknown"]


@dataclass(frozen=True, slots=True)
class Culprit:
    """A Kubernetes object behind a change that was reverted."""

    object: str
    change: str
    state: CulpritState
    """Whether the object has been changed since. If not, it still makes that change."""


@dataclass(frozen=True, slots=True)
class Returning:
    """What may come back when the controller starts again."""

    revision: int
    culprits: tuple[Culprit, ...]

    @property
    def likely(self) -> bool:
        return any(culprit.state != "changed" for culprit in self.culprits)

    def lines(self, most: int) -> list[str]:
        if not self.likely:
            return [f"Every object behind reverted r{self.revision} has been changed since."]
        notes = {"unchanged": "not changed since", "unknown": "could not be checked"}
        left = [culprit for culprit in self.culprits if culprit.state != "changed"]
        sure = "will" if any(culprit.state == "unchanged" for culprit in left) else "may"
        return [
            f"The controller {sure} bring back reverted r{self.revision}. Fix these first:",
            *(f"{c.object}: {c.change} ({notes[c.state]})" for c in left[:most]),
            *([f"and {len(left) - most} more"] if left[most:] else []),
        ]


@dataclass(frozen=True, slots=True)
class Fleet:
    id: str
    """Stable while pods come and go. History is kept under it."""
    name: str
    """What `--fleet` picks it by: `NAMESPACE/WORKLOAD` in a cluster."""
    targets: tuple[Target, ...]
    context: str | None = None
    namespace: str | None = None
    controller: Controller | None = None
    client_secret: str | None = None
    """`NAMESPACE/NAME` of the Secret with the client certificate that the Admin API wants."""
    stale: str | None = None
    """Why this view of the cluster may be out of date."""
    workspace: str | None = None
    label: str | None = None
    """The operator's name for it, from the settings file or from `--fleet`."""
    history_name: str | None = None
    """In a cluster, a `--fleet` that picks no workload. It has a history of its own."""

    @property
    def state_suffix(self) -> str:
        """Each workspace has a history of its own."""
        return f" workspace {self.workspace}" if self.workspace else ""

    @property
    def title(self) -> str:
        """For headers, plans and questions."""
        details = [self.name] if self.label and self.context else []
        details += [f"workspace {self.workspace}"] if self.workspace else []
        return (self.label or self.name) + (f" ({', '.join(details)})" if details else "")
