"""Finding fleets, by URL or in a cluster, and opening an engine on one."""

import asyncio
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from engine.errors import BadInput, Unreachable
from engine.fleet import Fleet
from engine.history.addresses import fleet_of
from engine.history.local import LocalStore
from engine.history.overlay import Overlay
from engine.history.store import Store, carry
from engine.kong.urls import url_targets
from engine.options import Options
from engine.sync.engine import Engine
from engine.sync.planning.offline import rehearse
from engine.sync.source import Source

if TYPE_CHECKING:
    from engine.cluster.cluster import Cluster

_UNSEEN_STATE = (
    "You may not read Secrets here, so this uses local history. If a team shares one for this "
    "fleet, its pauses are unseen, and yours stop nobody."
)


__all__ = ["Ambiguous", "Session", "rehearse"]


class Ambiguous(BadInput):
    """There are several fleets, and kongtui does not guess."""


class Session:
    def __init__(self, options: Options) -> None:
        self.options = options
        self._given = options
        self._cluster: Cluster | None = None
        self._by_url: Fleet | None = None
        self._engine: Engine | None = None
        self._connecting = asyncio.Lock()
        self.source = None
        if options.sources:
            self.source = Source(options.sources, self._read_data, options.admin.workspace)
        self.shares_state = False

    async def connect(self, context: str | None = None) -> None:
        await self.close()
        self.options = options = self._given
        if options.urls:
            if options.state == "cluster":
                hint = "Find the gateways through a kubeconfig, or use --state local."
                raise BadInput("--state cluster needs a fleet in Kubernetes.", hint)
            targets = url_targets(options.urls)
            names = [target.name for target in targets]
            name = await asyncio.to_thread(fleet_of, options.state_dir, names, options.fleet)
            self._by_url = Fleet(name, name, targets)
            return
        if context:
            self.options = replace(options, cluster=replace(options.cluster, context=context))
        await self._connect_cluster()
        if options.cluster.tls_secret:
            await self.use_client_secret(options.cluster.tls_secret)

    def fleets(self) -> tuple[Fleet, ...]:
        if self._by_url:
            return (self._by_url,)
        return self._cluster.fleets() if self._cluster else ()

    async def contexts(self) -> list[str]:
        if self.options.urls:
            return []
        from engine.cluster.kubeconfig import contexts

        return await asyncio.to_thread(contexts, self.options.cluster.kubeconfig)

    def choose(self) -> Fleet:
        fleets, name = self.fleets(), self.options.fleet
        if not fleets:
            context = self._cluster.context if self._cluster else "this cluster"
            raise Unreachable(
                f"No Kong gateway was found in {context}.",
                "Try -n, -A or --context, give --kong-admin-url, or run `kongtui doctor`.",
            )
        named = _named(fleets, name)
        if len(named or fleets) == 1:
            return (named or fleets)[0]
        problem = (
            f"No fleet is named {name!r}" if name and not named else "There are several fleets"
        )
        choices = ", ".join(f"--fleet {fleet.name}" for fleet in named or fleets)
        raise Ambiguous(f"{problem}.", f"Choose one: {choices}.")

    async def use_client_secret(self, reference: str) -> None:
        """Read the Admin API's client certificate. Only for an operator who has agreed."""
        namespace, _, name = reference.rpartition("/")
        namespace = namespace or self.choose().namespace or "default"
        data = await self._read_data("secret", namespace, name)
        if not data.keys() >= {"tls.crt", "tls.key"}:
            message = f"Secret {namespace}/{name} has no tls.crt and tls.key."
            raise BadInput(message, "Name the Secret that holds the controller's client pair.")
        cert, key = (data[part].decode("ascii", "replace") for part in ("tls.crt", "tls.key"))
        admin = replace(self.options.admin, client_cert=cert, client_key=key)
        self.options = replace(self.options, admin=admin)

    async def open(self, fleet: Fleet) -> Engine:
        await self._close_engine()
        workspace = self.options.admin.workspace
        fleet = replace(fleet, workspace=workspace)
        last, listed = fleet, self.fleets()

        def find() -> Fleet:
            nonlocal last, listed
            if (fleets := self.fleets()) is not listed:
                found = next((f for f in fleets if f.id == fleet.id), replace(last, targets=()))
                now, listed = replace(found, workspace=workspace), fleets
                last = last if now == last else now
            return last

        cluster = None if self._by_url else self._cluster
        store, caution = await self._store(fleet)
        self._engine = Engine(self.options, find, store, self.source, cluster)
        self._engine.caution = caution
        await self._engine.open()
        if self.options.state == "auto" and not self.shares_state:
            self._engine.watch_for_shared_state()
        return self._engine

    async def close(self) -> None:
        await self._close_engine()
        if cluster := self._cluster:
            self._cluster = None
            await cluster.close()

    async def _close_engine(self) -> None:
        if engine := self._engine:
            self._engine = None
            await engine.close()

    async def _connect_cluster(self) -> "Cluster":
        from engine.cluster.cluster import Cluster
        from engine.cluster.kubeconfig import Kubeconfig

        async with self._connecting:
            options = self.options
            if not self._cluster and options.read_only_contexts and not options.urls:
                kubeconfig = await asyncio.to_thread(Kubeconfig.find, options.cluster.kubeconfig)
                if kubeconfig.choose(options.cluster.context).name in options.read_only_contexts:
                    self.options = options = replace(options, read_only=True)
            self._cluster = self._cluster or await Cluster.connect(
                options.cluster, read_only=options.read_only, timeout=options.timeout
            )
            return self._cluster

    async def _read_data(
        self, kind: Literal["configmap", "secret"], namespace: str, name: str
    ) -> dict[str, bytes]:
        return await (await self._connect_cluster()).read_data(kind, namespace, name)

    async def _store(self, fleet: Fleet) -> tuple[Store, str | None]:
        """Where its history is kept, and a caution if that may be the wrong place."""
        options, cluster = self.options, None if self._by_url else self._cluster
        # In a cluster, a name that picks no fleet is the operator's own name for the only one.
        renamed = (
            options.fleet
            if len(self.fleets()) == 1 and not _named((fleet,), options.fleet)
            else None
        )
        local = LocalStore(options.state_dir, (renamed or fleet.id) + fleet.state_suffix)
        self.shares_state = False
        if not cluster or options.state == "local":
            return local, None
        found = await cluster.has_state(fleet)
        if not found and (options.state == "auto" or options.read_only):
            return local, _UNSEEN_STATE if found is None else None
        shared, self.shares_state = cluster.store(fleet), True
        if not found:
            await carry(local, shared)
        await local.close()
        return (Overlay(shared) if options.read_only else shared), None


def _named(fleets: tuple[Fleet, ...], name: str | None) -> list[Fleet]:
    return [fleet for fleet in fleets if name in (fleet.name, fleet.name.partition("/")[2])]
