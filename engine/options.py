"""What an operator can set. The command line fills these in; the engine only reads them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from engine.fleet import Target


@dataclass(frozen=True)
class AdminOptions:
    """Credentials and TLS for the Admin API. Certificates and keys are PEM text."""

    token: str | None = field(default=None, repr=False)
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    ca_cert: str | None = None
    client_cert: str | None = None
    client_key: str | None = field(default=None, repr=False)
    server_name: str | None = None
    skip_verify: bool = False
    workspace: str | None = None
    """One of Kong Enterprise's. None is the default one, which every Kong has."""


@dataclass(frozen=True)
class ClusterOptions:
    kubeconfig: str | None = None
    context: str | None = None
    namespace: str | None = None
    all_namespaces: bool = False
    selector: str | None = None
    service: str | None = None
    port_names: tuple[str, ...] = ("admin-tls", "kong-admin-tls")
    tls_secret: str | None = None


@dataclass(frozen=True)
class Probe:
    """A request that every updated gateway must answer with `status`."""

    path: str
    status: int
    host: str | None = None
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    method: str = "GET"
    scheme: str | None = None
    """None takes any listener of the proxy, and a plain one first."""

    def __str__(self) -> str:
        method = "" if self.method == "GET" else f"{self.method} "
        scheme = f"{self.scheme}://" if self.scheme else ""
        return f"{method}{scheme}{self.host or ''}{self.path.partition('?')[0]}={self.status}"


@dataclass(frozen=True)
class RolloutOptions:
    canary: bool = True
    wave: int | None = None
    """Gateways per wave. None picks a share of the fleet."""
    bake: float = 0.0
    probes: tuple[Probe, ...] = ()
    traffic_gate: bool | None = None
    """None leaves it to the console, which turns it on where there are metrics."""
    expect: tuple[str, ...] = ()
    """Kinds of impact that the traffic gate must not hold against a change."""
    auto_probes: bool = False
    """Also probe with the requests of a plan's impact that Kong answers by itself."""
    deny: tuple[str, ...] = ()
    """The kinds of effect on requests for which a write is refused."""
    proxy_port: int | None = None
    allow_deletes: bool = False
    adopt: bool = False
    isolate: bool = False
    force: bool = False


@dataclass(frozen=True)
class KnownFleet:
    """A fleet of the settings file: where its gateways are, and how to get all its options."""

    name: str
    options: Callable[[], "Options"] = field(repr=False, compare=False)
    """Raises `BadInput` if the entry has an error, which concerns no other fleet."""
    urls: tuple[str, ...] = field(default=(), repr=False)
    context: str | None = None
    namespace: str | None = None
    workload: str | None = None
    by_selector: bool = False
    """A selector or a Service picks its pods."""
    workspace: str | None = None
    read_only: bool = False


@dataclass(frozen=True)
class Options:
    state_dir: Path
    urls: tuple[str, ...] = field(default=(), repr=False)
    targets: tuple[Target, ...] = field(default=(), repr=False)
    """The gateways at `urls`, if more is known than their addresses. The demo names its pods."""
    admin: AdminOptions = AdminOptions()
    cluster: ClusterOptions = ClusterOptions()
    rollout: RolloutOptions = RolloutOptions()
    sources: tuple[str, ...] = ()
    fleet: str | None = None
    name: str | None = None
    """The fleet's name in the settings file."""
    known: tuple[KnownFleet, ...] = ()
    warning: str | None = None
    """What looks like a mistake in these options."""
    state: Literal["auto", "local", "cluster"] = "auto"
    interval: float = 3.0
    timeout: float = 10.0
    read_only: bool = False
    read_only_contexts: frozenset[str] = frozenset()
    sync: bool = False
    self_heal: bool = False
    show_secrets: bool = False
    all_fleets: bool = False
    ignore: frozenset[str] = frozenset()
    """Rules whose warnings and notes are left out."""
    stand_ins: bool = False
    """DECK_ variables that are not set get made-up values. Only commands that write nothing."""
