"""The watches that discovery needs, over as much of the cluster as we may see."""

import asyncio
from typing import Any

from engine.cluster import objects
from engine.cluster.api import Api, ApiError
from engine.cluster.members import Member, read_deployment, read_pod
from engine.cluster.resources import Resource, split_name
from engine.cluster.watch import Key, Watch
from engine.errors import BadInput
from engine.options import ClusterOptions

_OPERATOR_CERTIFICATES = (
    "gateway-operator.konghq.com/managed-by=controlplane,"
    "gateway-operator.konghq.com/secret-used-by-service=admin"
)


class View:
    """Pods are required. Where other kinds may not be listed, their watches stay empty."""

    def __init__(self, api: Api, options: ClusterOptions, namespace: str | None) -> None:
        self.options = options
        self.service = _service(options)
        self.watches: list[Watch[Any, Any]] = []
        """Those that have been listed."""
        pods = Resource("pods", namespace)
        # Never narrowed by -l, as the controller and the data planes have other labels.
        self.pods = Watch(api, pods, objects.Pod, self._member)
        selector = {"labelSelector": options.selector or ""}
        self.selected = Watch(api, pods, objects.Object, lambda _: True, selector, bare=True)
        self.services = Watch(
            api, Resource("services", namespace), objects.Service, lambda service: service.spec
        )
        self.deployments = Watch(
            api, Resource("deployments", namespace), objects.Deployment, read_deployment
        )
        where, name = self.service or (namespace, "")
        self.slices = Watch(
            api,
            Resource("endpointslices", where),
            objects.EndpointSlice,
            self._admin_ports,
            {"labelSelector": f"kubernetes.io/service-name={name}"},
        )
        # Names only: what is in a Secret is read once the operator agrees.
        self.certificates = Watch(
            api,
            Resource("secrets", namespace),
            objects.Object,
            lambda _: True,
            {"labelSelector": _OPERATOR_CERTIFICATES},
            bare=True,
        )

    @classmethod
    async def listed(cls, api: Api, options: ClusterOptions) -> "View":
        service = _service(options)
        home = service[0] if service else options.namespace or api.context.namespace
        narrow = bool(options.namespace) and not options.all_namespaces
        view = cls(api, options, home if narrow else None)
        try:
            await view.pods.list()
        except ApiError as error:
            if error.status != 403 or narrow or options.all_namespaces:
                raise
            view = await cls._at_home(api, options, home)
        await view._list_the_rest()
        return view

    @classmethod
    async def _at_home(cls, api: Api, options: ClusterOptions, namespace: str) -> "View":
        view = cls(api, options, namespace)
        try:
            await view.pods.list()
        except ApiError as error:
            if error.status == 403 and not options.service:
                error.hint += " If Kong is in another namespace, name it with -n."
            raise
        return view

    @property
    def changes(self) -> int:
        return sum(watch.changes for watch in self.watches)

    @property
    def problem(self) -> str | None:
        return next((watch.problem for watch in self.watches if watch.problem), None)

    async def _list_the_rest(self) -> None:
        needed: list[Watch[Any, Any]] = [self.selected] if self.options.selector else []
        needed += [self.slices] if self.service else []
        helpful: list[Watch[Any, Any]] = [self.services, self.deployments]
        if any(member.spec.workload.kind == "dataplane" for member in self.pods.items.values()):
            helpful.append(self.certificates)
        watches = needed + helpful
        errors = await asyncio.gather(*(watch.list() for watch in watches), return_exceptions=True)
        self.watches = [self.pods]
        for watch, error in zip(watches, errors, strict=True):
            status = error.status if isinstance(error, ApiError) else None
            if error is None:
                self.watches.append(watch)
            elif status == 400 and watch is self.selected:
                hint = "Write it as for kubectl: app=kong,tier!=test or 'colour in (blue,green)'."
                raise BadInput(f"{self.options.selector!r} is not a label selector.", hint)
            elif status != 403 or watch in needed:
                raise error
        if self.service and self.services in self.watches:
            self._check_service(self.service)

    def _check_service(self, key: Key) -> None:
        service = self.services.items.get(key)
        if service is None:
            hint = f"See `kubectl get services -n {key[0]}`, or leave out --kong-admin-svc."
            raise BadInput(f"There is no Service {self.options.service}.", hint)
        names = [port.name or "" for port in service.ports]
        if not set(names) & set(self.options.port_names):
            wanted = " or ".join(self.options.port_names)
            has = ", ".join(filter(None, names)) or "no named port"
            hint = f"It has {has}. Name the Admin API's with --kong-admin-svc-port-names."
            raise BadInput(f"Service {self.options.service} has no port named {wanted}.", hint)

    def _member(self, pod: objects.Pod) -> Member | None:
        # What a Service points at is a gateway, whether or not its spec looks like one.
        behind_service = self.service is not None and self.service[0] == pod.metadata.namespace
        return read_pod(pod, any_pod=behind_service)

    def _admin_ports(self, found: objects.EndpointSlice) -> dict[Key, int] | None:
        """Like the Ingress Controller, take every pod that is not terminating, ready or not."""
        ports = {port.name: port.port for port in found.ports or ()}
        port = next(filter(None, map(ports.get, self.options.port_names)), None)
        if port is None:
            return None
        return {
            (pod.namespace or found.metadata.namespace, pod.name): port
            for endpoint in found.endpoints or ()
            if (pod := endpoint.target_ref) and pod.kind == "Pod"
            if not endpoint.conditions.get("terminating")
        }


def _service(options: ClusterOptions) -> Key | None:
    return split_name(options.service, "--kong-admin-svc") if options.service else None
