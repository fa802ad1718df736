"""The fields of Kubernetes objects that are used. Decoding skips the rest, which is most."""

from datetime import datetime
from typing import Any, Generic, TypeVar

from msgspec import Raw, Struct, field

T = TypeVar("T")


class _Shape(Struct, rename="camel", kw_only=True):
    pass


class Reference(_Shape):
    kind: str = ""
    name: str = ""
    namespace: str = ""
    controller: bool = False


class FieldOwner(_Shape):
    manager: str = ""
    subresource: str = ""
    time: datetime | None = None
    fields: Raw = field(default=Raw(b"{}"), name="fieldsV1")


class Meta(_Shape):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: list[Reference] = []
    managed_fields: list[FieldOwner] = []
    next_page: str = field(default="", name="continue")


class Object(_Shape):
    metadata: Meta = field(default_factory=Meta)


class Page(Object, Generic[T]):
    items: list[T] | None = None


class Status(_Shape):
    code: int = 0
    message: str = ""


class ValueSource(_Shape):
    secret_key_ref: Reference | None = None


class Variable(_Shape):
    name: str
    value: str = ""
    value_from: ValueSource | None = None


class ContainerPort(_Shape):
    container_port: int
    name: str = ""


class Mount(_Shape):
    name: str
    mount_path: str


class Container(_Shape):
    name: str
    image: str = ""
    command: list[str] = []
    args: list[str] = []
    env: list[Variable] = []
    ports: list[ContainerPort] = []
    volume_mounts: list[Mount] = []
    restart_policy: str = ""


class SecretVolume(_Shape):
    secret_name: str = ""


class Volume(_Shape):
    name: str
    secret: SecretVolume | None = None


class PodSpec(_Shape):
    containers: list[Container] = []
    init_containers: list[Container] = []
    volumes: list[Volume] = []
    node_name: str = ""


class Condition(_Shape):
    type: str
    status: str
    last_transition_time: datetime | None = None


class StateDetail(_Shape):
    reason: str = ""
    exit_code: int = 0


class ContainerState(_Shape):
    waiting: StateDetail | None = None
    terminated: StateDetail | None = None


class ContainerStatus(_Shape):
    name: str
    restart_count: int = 0
    ready: bool = False
    state: ContainerState = field(default_factory=ContainerState)
    last_state: ContainerState = field(default_factory=ContainerState)


class PodStatus(_Shape):
    phase: str = ""
    ip: str = field(default="", name="podIP")
    conditions: list[Condition] = []
    container_statuses: list[ContainerStatus] = []
    init_container_statuses: list[ContainerStatus] = []


class Pod(Object):
    spec: PodSpec = field(default_factory=PodSpec)
    status: PodStatus = field(default_factory=PodStatus)


class DeploymentSpec(_Shape):
    replicas: int = 1
    template: Pod = field(default_factory=Pod)


class Deployment(Object):
    spec: DeploymentSpec = field(default_factory=DeploymentSpec)


class Port(_Shape):
    name: str | None = None
    port: int | None = None


class ServiceSpec(_Shape):
    selector: dict[str, str] = {}
    ports: list[Port] = []


class Service(Object):
    spec: ServiceSpec = field(default_factory=ServiceSpec)


class Endpoint(_Shape):
    conditions: dict[str, Any] = {}
    target_ref: Reference | None = None


class EndpointSlice(Object):
    endpoints: list[Endpoint] | None = None
    ports: list[Port] | None = None


class Series(_Shape):
    count: int = 1
    last_observed_time: datetime | None = None


class Event(Object):
    involved_object: Reference = field(default_factory=Reference)
    reason: str = ""
    message: str = ""
    count: int = 1
    first_timestamp: datetime | None = None
    last_timestamp: datetime | None = None
    event_time: datetime | None = None
    series: Series | None = None


class Requirement(_Shape):
    key: str
    operator: str
    values: list[str] = []


class Selector(_Shape):
    match_labels: dict[str, str] = {}
    match_expressions: list[Requirement] = []


class WebhookClient(_Shape):
    service: Reference | None = None


class WebhookRule(_Shape):
    resources: list[str] = []


class Webhook(_Shape):
    client_config: WebhookClient
    failure_policy: str = "Fail"
    rules: list[WebhookRule] = []
    namespace_selector: Selector = field(default_factory=Selector)
    object_selector: Selector = field(default_factory=Selector)


class WebhookConfiguration(Object):
    webhooks: list[Webhook] = []


class Secret(Object):
    data: dict[str, bytes] = {}


class ConfigMap(Object):
    data: dict[str, str] = {}
    binary_data: dict[str, bytes] = {}


class LeaseSpec(_Shape):
    holder_identity: str = ""
    lease_duration_seconds: int = 0


class Lease(Object):
    spec: LeaseSpec = field(default_factory=LeaseSpec)
