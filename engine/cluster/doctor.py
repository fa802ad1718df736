"""Checks each step from a kubeconfig to the gateways' pods. Sends only GET."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from dataclasses import dataclass
from urllib.parse import urlsplit

from engine.cluster.api import Api, ApiError
from engine.cluster.discovery import Discovery
from engine.cluster.kubeconfig import Kubeconfig
from engine.cluster.resources import Resource
from engine.cluster.tunnel import forward
from engine.cluster.view import View
from engine.errors import KongtuiError, Unreachable
from engine.fleet import Fleet, Target
from engine.options import ClusterOptions


@dataclass(frozen=True)
class Step:
    name: str
    ok: bool
    detail: str
    hint: str = ""


async def examine(options: ClusterOptions, timeout: float) -> AsyncIterator[Step]:
    """Stops after the first step that fails. A step that passes may still have a hint."""
    async with AsyncExitStack() as stack:
        name = "kubeconfig"
        try:
            kubeconfig = await asyncio.to_thread(Kubeconfig.find, options.kubeconfig)
            yield Step(name, True, str(kubeconfig))
            name = "context"
            context = kubeconfig.choose(options.context)
            api = Api(context, read_only=True, timeout=timeout)
            stack.push_async_callback(api.close)
            yield Step(name, True, f"{context.name}, in namespace {context.namespace}")
            name = "credentials"
            method = (await api.credentials.login()).method
            acting = f", acting as {context.user['as']}" if "as" in context.user else ""
            yield Step(name, True, method + acting)
            name = "server"
            await _check_server(api)
            yield Step(name, True, context.server)
            name = "list pods"
            view = await View.listed(api, options)
            yield Step(name, True, f"in {view.pods.resource.scope}", _missing_rights(view))
            name = "watch pods"
            for watch in view.watches:
                async with watch.open():
                    pass
            yield Step(name, True, f"in {view.pods.resource.scope}")
            name = "gateways"
            fleets = Discovery(api, view).fleets()
            yield Step(name, True, _found(view, fleets))
            name = "port-forward"
            yield Step(name, True, await _try_forwarding(api, fleets))
        except KongtuiError as error:
            yield Step(name, False, error.message, error.hint)


async def _check_server(api: Api) -> None:
    """Even a 403 shows that the server is there and knows who we are."""
    try:
        await api.send(
            "list", Resource("pods", api.context.namespace), query={"limit": 1}, bare=True
        )
    except ApiError as error:
        if error.status != 403:
            raise


def _missing_rights(view: View) -> str:
    unseen = [w.resource for w in (view.services, view.deployments) if w not in view.watches]
    rules = " and ".join(resource.rule("list") for resource in unseen)
    return (
        f"kongtui may miss an Ingress Controller without the RBAC rule {rules}." if unseen else ""
    )


def _found(view: View, fleets: tuple[Fleet, ...]) -> str:
    if not fleets:
        narrowed = view.options.selector or view.options.service
        matching = f" that matches {narrowed}" if narrowed else ""
        hint = "Try another --context or -n, or name the gateways with --kong-admin-url."
        message = f"A search of {view.pods.resource.scope} found no Kong pod{matching}."
        raise Unreachable(message, hint)
    if not any(target.url for fleet in fleets for target in fleet.targets):
        hint = "Set KONG_ADMIN_LISTEN or KONG_STATUS_LISTEN; 127.0.0.1 is enough."
        raise Unreachable("No Kong pod has an Admin API or a Status API that can be reached.", hint)
    return ", ".join(f"{len(fleet.targets)} in {fleet.name}" for fleet in fleets)


async def _try_forwarding(api: Api, fleets: tuple[Fleet, ...]) -> str:
    """RBAC is per namespace, so try one pod in each. A ready pod is preferred."""
    targets = [t for fleet in fleets for t in fleet.targets if t.tunnelled and t.url]
    chosen = {t.name.partition("/")[0]: t for t in sorted(targets, key=_ready)}
    for namespace, target in chosen.items():
        port = urlsplit(target.url or "").port or 0
        socket = await forward(api, namespace, target.name.partition("/")[2], port)
        socket.transport.abort()
    names = ", ".join(target.name for target in chosen.values())
    return f"opened to {names}" if chosen else "not needed: kongtui connects to the pods directly"


def _ready(target: Target) -> bool:
    return bool(target.pod and target.pod.ready)
