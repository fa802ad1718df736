"""What a container's spec says: is it Kong or its controller, and how is it set up."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from engine.cluster.objects import Container, Volume
from engine.cluster.watch import Key

_KONG_SIGNS = {"KONG_ADMIN_LISTEN", "KONG_PROXY_LISTEN", "KONG_DATABASE"}
_CONTROLLER_IMAGES = ("kubernetes-ingress-controller", "kong-ingress-controller")
_PORT_NAMES = {
    "ADMIN": ("admin", "admin-tls", "admin-ssl"),
    "STATUS": ("status", "metrics"),
    "PROXY": ("proxy", "proxy-tls", "proxy-ssl"),
}
_DEFAULTS = {"ADMIN": "127.0.0.1:8001", "STATUS": "127.0.0.1:8007", "PROXY": "0.0.0.0:8000"}
_LOOPBACK = ("127.", "localhost", "[::1]", "::1")
SYNC_PERIOD = 3.0


@dataclass(frozen=True, slots=True)
class Listener:
    port: int
    tls: bool
    inside: bool = True
    """Reached on the pod's localhost, which is what port-forward dials."""
    outside: bool = True
    """Reached on the pod's address."""


@dataclass(frozen=True, slots=True)
class Kong:
    admin: tuple[Listener, ...]
    status: tuple[Listener, ...]
    proxy: tuple[Listener, ...]
    role: str | None
    dbmode: str | None
    wants_certificate: bool
    control_plane: Key | None
    """The Service that a data plane gets its config from."""


@dataclass(frozen=True, slots=True)
class Kic:
    """The settings of a Kong Ingress Controller (KIC)."""

    container: str
    services: tuple[Key, ...]
    """The Services whose gateways it writes to."""
    local: bool
    """It writes to the gateway in its own pod."""
    client_secret: str | None
    metrics_port: int | None
    period: float
    """Seconds between its syncs."""
    falls_back: bool
    """With FallbackConfiguration, it leaves out what Kong refuses and does not try it again."""


def is_kong(container: Container) -> bool:
    named = any(variable.name in _KONG_SIGNS for variable in container.env)
    return named or _image_name(container) in ("kong", "kong-gateway")


def read_kong(container: Container, namespace: str) -> Kong:
    env = _literal_env(container)
    role = env.get("KONG_ROLE")
    # A data plane serves no Admin API, whatever its settings say.
    admin = () if role == "data_plane" else _listeners(container, env, "ADMIN")
    proxy = () if role == "control_plane" else _listeners(container, env, "PROXY")
    return Kong(
        admin=admin,
        status=_listeners(container, env, "STATUS"),
        proxy=proxy,
        role=role,
        dbmode=env.get("KONG_DATABASE"),
        wants_certificate=env.get("KONG_NGINX_ADMIN_SSL_VERIFY_CLIENT") == "on",
        control_plane=_service_at(_host(env.get("KONG_CLUSTER_CONTROL_PLANE", "")), namespace),
    )


def read_kic(container: Container, volumes: list[Volume], namespace: str) -> Kic | None:
    service = _option(container, "kong-admin-svc")
    urls = _option(container, "kong-admin-url")
    # Another image counts by its options, unless it is kongtui, which takes the same ones.
    ours = "run" in (container.command + container.args)[:2] or "kongtui" in _image_name(container)
    if _image_name(container) not in _CONTROLLER_IMAGES and (ours or not (service or urls)):
        return None
    hosts = [] if service else [_host(url) for url in (urls or "localhost").split(",")]
    services = [key for host in hosts if (key := _service_at(host, namespace))]
    if service:
        where, _, name = service.rpartition("/")
        # Kubernetes expands $(POD_NAMESPACE) only when it starts the container.
        services = [(where if where and "$" not in where else namespace, name)]
    local = any(host.startswith(_LOOPBACK) for host in hosts)
    metrics = re.search(r":(\d{1,5})$", _option(container, "metrics-bind-address") or ":10255")
    period = re.fullmatch(r"\d+(\.\d+)?", _option(container, "proxy-sync-seconds"))
    return Kic(
        container.name,
        tuple(services),
        local,
        _client_secret(container, volumes),
        metrics_port=int(metrics[1]) if metrics else None,
        period=float(period[0]) if period else SYNC_PERIOD,
        falls_back="FallbackConfiguration=true" in _option(container, "feature-gates"),
    )


def _listeners(container: Container, env: dict[str, str], kind: str) -> tuple[Listener, ...]:
    value = env.get(f"KONG_{kind}_LISTEN")
    if value is None:  # Unset, or hidden in a ConfigMap or a kong.conf.
        ports = [port for port in container.ports if port.name in _PORT_NAMES[kind]]
        if ports:
            return tuple(Listener(p.container_port, p.name.endswith(("tls", "ssl"))) for p in ports)
        value = _DEFAULTS[kind]
    found = []
    for address, *flags in filter(None, map(str.split, value.split(","))):
        host, _, port = address.rpartition(":")
        # A listener behind the PROXY protocol drops a plain request.
        if (
            re.fullmatch(r"[0-9]{1,5}", port)
            and int(port) < 2**16
            and "proxy_protocol" not in flags
        ):
            loopback = host.startswith(_LOOPBACK)
            inside = loopback or host in ("0.0.0.0", "[::]")
            found.append(Listener(int(port), "ssl" in flags, inside, outside=not loopback))
    return tuple(found)


def _literal_env(container: Container) -> dict[str, str]:
    return {v.name: v.value.strip() for v in container.env if v.value.strip()}


def _option(container: Container, name: str) -> str:
    """A setting of the controller. Its flag wins over its variable."""
    words = " ".join(container.command + container.args)
    if flags := re.findall(rf"--{name}[= ]\s*(\S+)", words):
        return ",".join(flags)
    return _literal_env(container).get(f"CONTROLLER_{name.upper().replace('-', '_')}", "")


def _client_secret(container: Container, volumes: list[Volume]) -> str | None:
    for variable in container.env:
        source = variable.value_from and variable.value_from.secret_key_ref
        if source and variable.name == "CONTROLLER_KONG_ADMIN_TLS_CLIENT_CERT":
            return source.name
    path = _option(container, "kong-admin-tls-client-cert-file") + "/"
    secrets = {volume.name: volume.secret.secret_name for volume in volumes if volume.secret}
    for mount in container.volume_mounts:
        if mount.name in secrets and path.startswith(mount.mount_path.rstrip("/") + "/"):
            return secrets[mount.name]
    return None


def _image_name(container: Container) -> str:
    return container.image.partition("@")[0].rpartition("/")[2].partition(":")[0]


def _host(address: str) -> str:
    try:
        return urlsplit("//" + address.strip().rpartition("://")[2]).hostname or ""
    except ValueError:
        return ""


def _service_at(host: str, namespace: str) -> Key | None:
    """The Service behind a name in the cluster's DNS."""
    match [] if host.startswith(_LOOPBACK) else host.split("."):
        case [name] if name:
            return namespace, name
        case [name, where] | [name, where, "svc", *_]:
            return where, name
    return None
