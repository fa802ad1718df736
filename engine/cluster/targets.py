"""How to connect to one gateway pod."""

from collections.abc import Iterable
from functools import partial

from engine.cluster.api import Api
from engine.cluster.containers import Kong, Listener
from engine.cluster.members import Member
from engine.cluster.tunnel import Tunnel
from engine.cluster.watch import Key
from engine.fleet import Target

_UNKNOWN = Kong((), (), (), None, None, wants_certificate=False, control_plane=None)


def target_of(api: Api, member: Member, service: Key | None, port: int | None) -> Target:
    """`port` is the Admin API's, where the `service` that found this pod names one."""
    kong = member.spec.kong or _UNKNOWN
    namespace = member.spec.workload.namespace
    admin = kong.admin
    if port and kong.role != "data_plane":
        admin = tuple(found for found in admin if found.port == port) or (Listener(port, tls=True),)
    listeners = admin or kong.status
    direct = api.context.in_cluster and bool(member.ip) and any(x.outside for x in listeners)
    host = "localhost" if not direct else f"[{member.ip}]" if ":" in member.ip else member.ip
    return Target(
        name=f"{namespace}/{member.name}",
        # A tunnel is private already. On the pod network, a config's secrets need TLS.
        url=_url(host, listeners, direct, tls=direct and bool(admin)),
        admin=bool(admin),
        dial=None if direct else partial(Tunnel, api, namespace, member.name),
        tunnelled=not direct,
        server_name=f"pod.{service[1]}.{service[0]}.svc" if service and admin else None,
        proxy_url=_url(host, kong.proxy, direct, tls=False),
        role=kong.role,
        dbmode=kong.dbmode,
        pod=member.pod,
    )


def _url(host: str, listeners: Iterable[Listener], direct: bool, tls: bool) -> str | None:
    """Of the listeners that can be reached, one with the given kind of scheme if there is one."""
    usable = [found for found in listeners if (found.outside if direct else found.inside)]
    best = min(usable, key=lambda found: found.tls != tls, default=None)
    return f"{'https' if best.tls else 'http'}://{host}:{best.port}" if best else None
