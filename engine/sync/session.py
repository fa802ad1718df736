"""Finding fleets, by URL or in a cluster, and opening an engine on one."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from engine.errors import BadInput, Unreachable
from engine.fleet import Fleet
from engine.history.addresses import fleet_of
from engine.kong.urls import url_targets
from engine.options import Options
from engine.sync import binding
from engine.sync.engine import Engine
from engine.sync.places import find_history
from engine.sync.planning.offline import check_offline, check_running_offline
from engine.sync.planning.preview import Preview
from engine.sync.source import Source

if TYPE_CHECKING:
    from engine.cluster.cluster import Cluster

__all__ = ["Ambiguous", "Session", "check_offline", "check_running_offline"]


class Ambiguous(BadInput):
    """There are several fleets, and kongtui does not guess."""


class Session:
    def __init__(self, options: Options) -> None:
        self.options = options
        self._given = options
        self._cluster: Cluster | None = None
        self._by_url: Fleet | None = None
        self._engines: list[Engine] = []
        self._connecting = asyncio.Lock()
        self.source = self._source_of(options)
        self._home: str | None = None
        """The id of the fleet that the source and the write options were given for."""
        self._first_context: str | None = None
        self._agreed_secret: str | None = None
        self.shares_state = False

    async def connect(self, context: str | None = None) -> None:
        await self.close()
        self.options = options = self._given
        if options.urls:
            if options.state == "cluster":
                hint = "Find the gateways through a kubeconfig, or use --state local."
                raise BadInput("--state cluster needs a fleet in Kubernetes.", hint)
            targets = options.targets or url_targets(options.urls)
            names = [target.name for target in targets]
            name = await asyncio.to_thread(fleet_of, options.state_dir, names, options.fleet)
            self._by_url = Fleet(name, name, targets)
            return
        if context:
            self.options = replace(options, cluster=replace(options.cluster, context=context))
        cluster = await self._connect_cluster()
        self._first_context = self._first_context or cluster.context

    def fleets(self) -> tuple[Fleet, ...]:
        if self._by_url:
            return (self._by_url,)
        return self._cluster.fleets() if self._cluster else ()

    async def contexts(self) -> list[str]:
        if self.options.urls:
            return []
        from engine.cluster.kubeconfig import contexts

        return await asyncio.to_thread(contexts, self.options.cluster.kubeconfig)

    @property
    def unbound(self) -> bool:
        """The next fleet that is opened gets the source and the write options."""
        elsewhere = self._cluster and self._first_context not in (None, self._cluster.context)
        return self._home is None and not elsewhere

    def choose(self) -> Fleet:
        fleets, name = self.fleets(), self.options.fleet
        if not fleets:
            context = self._cluster.context if self._cluster else "this cluster"
            raise Unreachable(
                f"No Kong gateway was found in {context}.",
                "Try -n, -A or --context, give --kong-admin-url, or run `kongtui doctor`.",
            )
        named = [fleet for fleet in fleets if binding.picks(name, fleet)]
        if len(named or fleets) == 1:
            return (named or fleets)[0]
        problem = (
            f"No fleet is named {name!r}" if name and not named else "There are several fleets"
        )
        choices = ", ".join(f"--fleet {fleet.name}" for fleet in named or fleets)
        raise Ambiguous(f"{problem}.", f"Choose one: {choices}.")

    async def use_client_secret(self, reference: str) -> None:
        """Let the fleet that names this Secret use it. Only for an operator who has agreed."""
        await self._with_client_secret(self.options, reference, None)
        self._agreed_secret = reference

    async def open(self, fleet: Fleet) -> Engine:
        await self._close_engines()
        return await self.open_beside(fleet)

    async def open_beside(self, fleet: Fleet) -> Engine:
        """The fleets that are open stay open, and all share one view of the cluster."""
        options = await self._options_for(replace(fleet, workspace=self.options.admin.workspace))
        # In a cluster, a name that picks no fleet is the operator's own name for the only one.
        named = (
            fleet.context and len(self.fleets()) == 1 and not binding.picks(options.fleet, fleet)
        )
        history_name = options.fleet if named else None

        def labelled(found: Fleet) -> Fleet:
            label, workspace = options.name or history_name, options.admin.workspace
            return replace(found, workspace=workspace, label=label, history_name=history_name)

        last = fleet = labelled(fleet)
        listed = self.fleets()

        def find() -> Fleet:
            nonlocal last, listed
            if (fleets := self.fleets()) is not listed:
                found = next((f for f in fleets if f.id == fleet.id), replace(last, targets=()))
                now, listed = labelled(found), fleets
                last = last if now == last else now
            return last

        cluster = None if self._by_url else self._cluster
        place = await find_history(options, fleet, cluster)
        self.shares_state = place.shared
        source = self.source if fleet.id == self._home else self._source_of(options)
        engine = Engine(options, find, place.store, source, cluster)
        self._engines.append(engine)
        engine.caution, engine.shares_history = place.caution, place.shared
        await engine.open()
        if place.moved:
            engine.watch_for_move(place.moved)
        return engine

    async def _options_for(self, fleet: Fleet) -> Options:
        if self.unbound or fleet.id == self._home:
            options = binding.for_own_fleet(self.options, fleet, self.fleets())
            self._home = fleet.id
        else:
            options = binding.for_other_fleet(self.options, fleet, self.fleets())
        agreed = self._agreed_secret if fleet.client_secret == self._agreed_secret else None
        if fleet.context and (reference := agreed or options.cluster.tls_secret):
            return await self._with_client_secret(options, reference, fleet.namespace)
        return options

    async def _with_client_secret(
        self, options: Options, reference: str, own_namespace: str | None
    ) -> Options:
        namespace, _, name = reference.rpartition("/")
        namespace = namespace or own_namespace or "default"
        data = await self._read_data("secret", namespace, name)
        if not data.keys() >= {"tls.crt", "tls.key"}:
            message = f"Secret {namespace}/{name} has no tls.crt and tls.key."
            raise BadInput(message, "Name the Secret that holds the controller's client pair.")
        cert, key = (data[part].decode("ascii", "replace") for part in ("tls.crt", "tls.key"))
        return replace(options, admin=replace(options.admin, client_cert=cert, client_key=key))

    def _source_of(self, options: Options) -> Source | None:
        sources, workspace = options.sources, options.admin.workspace
        if not sources:
            return None
        return Source(sources, self._read_data, workspace, stand_ins=options.stand_ins)

    def preview(self, profiles: Sequence[str]) -> Preview:
        return Preview(profiles, show_secrets=self.options.show_secrets)

    def other_source(self, specs: Sequence[str]) -> Source | None:
        return self._source_of(replace(self.options, sources=tuple(specs)))

    async def close(self) -> None:
        await self._close_engines()
        if cluster := self._cluster:
            self._cluster = None
            await cluster.close()

    async def _close_engines(self) -> None:
        engines, self._engines = self._engines, []
        await asyncio.gather(*(engine.close() for engine in engines))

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
