"""One Kubernetes cluster, as the rest of the engine uses it."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from typing import Literal

from engine.cluster import objects
from engine.cluster.api import Api, ApiError
from engine.cluster.controller.changed import last_changed
from engine.cluster.controller.monitor import Monitor
from engine.cluster.controller.scale import check_pausable, scale
from engine.cluster.controller.webhooks import StrictWebhook, strict_webhooks
from engine.cluster.discovery import Discovery, Writer
from engine.cluster.kubeconfig import Kubeconfig
from engine.cluster.lease import Claim, election
from engine.cluster.resources import Resource
from engine.cluster.store import ClusterStore, state_name
from engine.cluster.view import View
from engine.config.k8s import KubernetesObject
from engine.errors import BadInput, KongtuiError, Refused
from engine.fleet import Fleet
from engine.history.store import Store
from engine.options import ClusterOptions

STOP_WAIT = 45.0
"""How long to wait for a controller's pods to go. The chart gives them 30 s."""


class Cluster:
    def __init__(self, api: Api, view: View) -> None:
        self.context = api.context.name
        self._api = api
        self._view = view
        self._discovery = Discovery(api, view)
        self._tasks = [asyncio.create_task(watch.follow()) for watch in view.watches]
        self.fleets()

    @classmethod
    async def connect(
        cls, options: ClusterOptions, *, read_only: bool, timeout: float
    ) -> "Cluster":
        """Returns after the first listing, and keeps watching until `close`."""
        kubeconfig = await asyncio.to_thread(Kubeconfig.find, options.kubeconfig)
        api = Api(kubeconfig.choose(options.context), read_only=read_only, timeout=timeout)
        try:
            return cls(api, await View.listed(api, options))
        except BaseException:
            await api.close()
            raise

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.wait(self._tasks)
        await self._api.close()

    def fleets(self) -> tuple[Fleet, ...]:
        """The same tuple, fleets and targets for as long as each is unchanged."""
        return self._discovery.fleets()

    async def read_data(
        self, kind: Literal["configmap", "secret"], namespace: str, name: str
    ) -> dict[str, bytes]:
        resource = Resource(f"{kind}s", namespace, name)
        if kind == "secret":
            if secret := await self._api.get(resource, objects.Secret):
                return secret.data
        elif found := await self._api.get(resource, objects.ConfigMap):
            return {key: text.encode() for key, text in found.data.items()} | found.binary_data
        hint = f"See `kubectl get {kind}s -n {namespace}`."
        raise BadInput(f"There is no {kind} {namespace}/{name} in {self.context}.", hint)

    def monitor(self, fleet: Fleet) -> Monitor:
        """Whoever asks for it closes it."""
        return Monitor(self._api, lambda: self._discovery.writers(fleet))

    async def last_changed(self, source: KubernetesObject) -> float | None:
        """By this machine's clock. None if there is no such object."""
        changed = await last_changed(self._api, source)
        return changed and changed + round(time.time() - self._api.now())

    async def strict_webhooks(self, fleet: Fleet) -> list[StrictWebhook]:
        """The controller's webhooks that refuse changes while it is stopped."""
        discovery, writers = self._discovery, self._discovery.writers(fleet)
        return await strict_webhooks(
            self._api, lambda service: any(discovery.serves(w, service) for w in writers)
        )

    async def pause_controller(self, fleet: Fleet, who: str) -> None:
        writers = self._discovery.writers(fleet)
        if not writers:
            raise Refused(f"No controller manages {fleet.name}.", "Pause it without --controller.")
        for writer in writers:
            check_pausable(writer)
        deployments = self._view.deployments
        if deployments not in self._view.watches:  # Once it had no pods, we could not resume it.
            error = self._api.refusal(403, b"", "list", deployments.resource)
            raise Refused(error.message, error.hint)
        for workload in {writer.workload for writer in writers}:
            await scale(self._api, workload, who)
        if not await self._wait(fleet, lambda writer: not writer.controller.running, STOP_WAIT):
            name = writers[0].workload
            raise KongtuiError(
                f"{name} was scaled to zero, but still runs after {STOP_WAIT:g} s, and may write.",
                f"See `kubectl get pods -n {name.namespace}`. A GitOps tool may have undone it.",
            )

    async def resume_controller(self, fleet: Fleet) -> None:
        """Restore the replicas from before the pause. If it runs, only drop the annotation."""
        writers = [w for w in self._discovery.writers(fleet) if w.controller.kind == "deployment"]
        paused = [writer for writer in writers if writer.controller.paused_by]
        for workload in {writer.workload for writer in paused or writers}:
            if workload.kind == "deployment":
                await scale(self._api, workload, None)
        await self._wait(fleet, lambda writer: not writer.controller.paused_by, self._api.timeout)

    async def _wait(self, fleet: Fleet, done: Callable[[Writer], bool], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not all(map(done, self._discovery.writers(fleet))):
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(0.05)
        return True

    async def has_state(self, fleet: Fleet) -> bool | None:
        """None if Secrets may not be read."""
        try:
            secret = Resource("secrets", *self._state(fleet))
            return await self._api.get(secret, objects.Object, bare=True) is not None
        except ApiError as error:
            if error.status == 403:
                return None
            raise

    async def inherits_state(self, fleet: Fleet) -> bool:
        """Whether a named history is the unnamed one that an earlier kongtui kept for all names."""
        unnamed = replace(fleet, history_name=None)
        if not fleet.history_name or not await self.has_state(unnamed):
            return False
        owner = await ClusterStore(self._api, *self._state(unnamed)).owner()
        return owner in (None, fleet.history_name)

    async def start_state(self, fleet: Fleet) -> None:
        """Before a history is first stored: no name may inherit a new one."""
        if not fleet.history_name:
            await ClusterStore(self._api, *self._state(fleet)).claim("")

    def store(self, fleet: Fleet, *, inherited: bool = False) -> Store:
        if not inherited:
            return ClusterStore(self._api, *self._state(fleet))
        unnamed = replace(fleet, history_name=None)
        return ClusterStore(self._api, *self._state(unnamed), heir=fleet.history_name)

    def leadership(self, fleet: Fleet, identity: str) -> AbstractAsyncContextManager[Claim]:
        """Take part in the leader election until exit. Read `leading` before each write."""
        namespace, name = self._state(fleet)
        return election(Claim(self._api, namespace, f"{name}-leader", identity))

    def _state(self, fleet: Fleet) -> tuple[str, str]:
        """Leaves out the server's address, which differs inside and outside the cluster."""
        place = fleet.id.removeprefix(f"{self._api.context.server}/")
        namespace, _, workload = place.partition("/")
        own = f" fleet {fleet.history_name}" if fleet.history_name else ""
        return namespace, state_name(workload + fleet.state_suffix + own)
