"""Groups the watched pods into fleets, and finds the controllers that write to each."""

from collections import defaultdict
from dataclasses import dataclass

from engine.cluster.api import Api
from engine.cluster.containers import SYNC_PERIOD, Kic
from engine.cluster.members import ControllerPod, Member, Spec, Workload
from engine.cluster.naming import selector_owner, service_owner
from engine.cluster.targets import target_of
from engine.cluster.view import View
from engine.cluster.watch import Key
from engine.fleet import Controller, Fleet, Target


@dataclass(frozen=True)
class Writer:
    controller: Controller
    workload: Workload
    client_secret: str | None
    spec: Spec | None = None
    pods: tuple[ControllerPod, ...] = ()
    """Without those that are terminating."""
    changed: float = 0.0
    """When its Deployment was last scaled or edited."""

    @property
    def kic(self) -> Kic | None:
        return self.spec.kic if self.spec else None

    @property
    def period(self) -> float:
        return self.kic.period if self.kic else SYNC_PERIOD

    @property
    def falls_back(self) -> bool:
        return bool(self.kic and self.kic.falls_back)


class Discovery:
    def __init__(self, api: Api, view: View) -> None:
        self._api = api
        self._view = view
        self._seen = -1
        self._fleets: tuple[Fleet, ...] = ()
        self._writers: dict[str, list[Writer]] = {}
        self._targets: dict[Key, tuple[Member, int | None, Target]] = {}
        self._joined: dict[str, Workload] = {}
        """Namespace -> who owns the fleet that the options pick there. Decided once."""
        self._specs: dict[Workload, list[Spec]] = {}
        """Each fleet's pod specs as last seen, so that it outlives a moment without pods."""

    def fleets(self) -> tuple[Fleet, ...]:
        if self._seen != self._view.changes:
            self._seen = self._view.changes
            before = {fleet.id: fleet for fleet in self._fleets}
            fresh = tuple(before[f.id] if before.get(f.id) == f else f for f in self._build())
            if fresh != self._fleets:
                self._fleets = fresh
        return self._fleets

    def writers(self, fleet: Fleet) -> list[Writer]:
        """Every controller of a fleet. `Fleet.controller` is the first."""
        self.fleets()
        return self._writers.get(fleet.id, [])

    def serves(self, writer: Writer, service: Key) -> bool:
        """Whether a Service leads to a controller's pods."""
        return bool(writer.spec and self._selects(service, writer.spec, "validation-webhook"))

    def _build(self) -> list[Fleet]:
        ports = {key: port for s in self._view.slices.items.values() for key, port in s.items()}
        groups = self._group(ports)
        self._targets = {k: v for k, v in self._targets.items() if k in self._view.pods.items}
        kics = self._kics()
        fleets = []
        for owner, specs in sorted(self._specs.items()):
            fleet_id = f"{self._api.context.server}/{owner.namespace}/{owner.kind}/{owner.name}"
            writers = self._writers[fleet_id] = self._writers_of(specs, kics)
            locked = any(spec.kong and spec.kong.wants_certificate for spec in specs)
            secrets = (writer.client_secret for writer in writers if locked)
            fleets.append(
                Fleet(
                    id=fleet_id,
                    name=str(owner),
                    targets=tuple(self._target(k, ports.get(k)) for k in sorted(groups[owner])),
                    context=self._api.context.name,
                    namespace=owner.namespace,
                    controller=writers[0].controller if writers else None,
                    client_secret=next(filter(None, secrets), None),
                    stale=self._view.problem,
                )
            )
        return fleets

    def _group(self, ports: dict[Key, int]) -> dict[Workload, set[Key]]:
        pods = self._view.pods.items
        groups: dict[Workload, set[Key]] = defaultdict(set)
        data_planes: dict[Key, set[Key]] = defaultdict(set)
        for key, member in pods.items():
            if member.leaving:
                continue
            kong = member.spec.kong
            if owner := self._owner(key, member, ports):
                groups[owner].add(key)
            if kong and kong.role == "data_plane" and kong.control_plane:
                data_planes[kong.control_plane].add(key)
        self._specs |= {owner: [pods[key].spec for key in keys] for owner, keys in groups.items()}
        for service, keys in data_planes.items():
            owners = [
                o for o, specs in self._specs.items() if self._is_control_plane(service, specs)
            ]
            for owner in owners:
                groups[owner] |= keys
            for owner in [o for o in groups if owners and o not in owners and groups[o] & keys]:
                groups[owner] -= keys
                if not groups[owner]:
                    self._specs.pop(owner, None)
        return groups

    def _owner(self, key: Key, member: Member, ports: dict[Key, int]) -> Workload | None:
        view, namespace = self._view, key[0]
        selector = view.options.selector
        if not (key in ports if view.service else member.spec.kong):
            return None
        if selector and key not in view.selected.items:
            return None
        if not (selector or view.service):
            return member.spec.workload
        # Never across namespaces: staging and production often carry the same labels.
        if namespace not in self._joined:
            specs = [found.spec for found in view.pods.items.values()]
            specs += [found.spec for found in view.deployments.items.values()]
            if view.service:
                service = view.services.items.get(view.service)
                labels = service.selector if service else member.spec.labels
                self._joined[namespace] = service_owner(namespace, view.service[1], labels, specs)
            elif selector:
                self._joined[namespace] = selector_owner(namespace, selector, specs)
        return self._joined[namespace]

    def _target(self, key: Key, port: int | None) -> Target:
        member = self._view.pods.items[key]
        known = self._targets.get(key)
        if known and known[0] is member and known[1] == port:
            return known[2]
        target = target_of(self._api, member, self._view.service if port else None, port)
        if known and known[2] == target:
            target = known[2]
        self._targets[key] = member, port, target
        return target

    def _is_control_plane(self, service: Key, specs: list[Spec]) -> bool:
        return any(
            spec.kong and spec.kong.role != "data_plane" and self._selects(service, spec, "cluster")
            for spec in specs
        )

    def _selects(self, key: Key, spec: Spec, purpose: str) -> bool:
        if key[0] != spec.workload.namespace:
            return False
        if (service := self._view.services.items.get(key)) and service.selector:
            return service.selector.items() <= spec.labels.items()
        # With no selector to go by, trust the name that the chart gives such a Service.
        return key[1] == f"{spec.workload.name}-{purpose}"

    def _kics(self) -> list[tuple[Spec, Writer]]:
        """Controllers run while they have a pod, even a terminating one, or are due to get one."""
        deployed = {d.spec.workload: d for d in self._view.deployments.items.values()}
        live = {
            (member.spec.workload, member.spec.kic): member.spec
            for member in self._view.pods.items.values()
            if member.spec.kic
        }
        due = {(w, d.spec.kic): d.spec for w, d in deployed.items() if d.spec.kic}
        pods: dict[Workload, list[ControllerPod]] = defaultdict(list)
        for _, member in sorted(self._view.pods.items.items()):
            if member.controller and not member.leaving:
                pods[member.spec.workload].append(member.controller)
        found = []
        for (workload, kic), spec in (due | live).items():
            deployment = deployed.get(workload)
            running = (workload, kic) in live or bool(deployment and deployment.replicas)
            if spec.kong:
                controller = Controller("sidecar", kic.container, running)
            else:
                paused_by = deployment.paused_by if deployment else None
                controller = Controller("deployment", str(workload), running, paused_by)
            secret = kic.client_secret and f"{workload.namespace}/{kic.client_secret}"
            changed = deployment.changed if deployment else 0.0
            own = tuple(pods[workload])
            found.append((spec, Writer(controller, workload, secret, spec, own, changed)))
        return found

    def _writers_of(self, specs: list[Spec], kics: list[tuple[Spec, Writer]]) -> list[Writer]:
        workloads = {spec.workload for spec in specs}
        writers = [self._operator(w) for w in sorted(workloads) if w.kind == "dataplane"]
        for source, writer in kics:
            assert source.kic
            beside = source.kic.local and source.workload in workloads
            services = source.kic.services
            if beside or any(
                self._selects(key, spec, "admin") for key in services for spec in specs
            ):
                writers.append(writer)
        return sorted(writers, key=lambda w: (not w.controller.running, not w.controller.paused_by))

    def _operator(self, workload: Workload) -> Writer:
        # The Operator's one CA signs every ControlPlane's certificate, so any of them will do.
        secrets = sorted(k for k in self._view.certificates.items if k[0] == workload.namespace)
        secret = "/".join(secrets[0]) if secrets else None
        return Writer(Controller("operator", "Kong Operator", running=True), workload, secret)
