"""The Events that the Ingress Controller writes on each sync."""

import asyncio
import re
from collections.abc import Iterator
from dataclasses import dataclass

from engine.cluster import objects
from engine.cluster.api import Api, ApiError
from engine.cluster.resources import Resource
from engine.cluster.watch import Watch
from engine.config.k8s import KubernetesObject

APPLY_FAILED = "KongConfigurationApplyFailed"
TRANSLATION_FAILED = "KongConfigurationTranslationFailed"
SUCCEEDED = "KongConfigurationSucceeded"
_INSTANCE = "konghq.com/instance-id"
_GATEWAY = re.compile(r"Kong configuration to (\S+?)(?::\s|$)")


@dataclass(frozen=True, slots=True)
class Report:
    """One Event. The controller updates it each time the same thing happens again."""

    reason: str
    kind: str
    namespace: str
    name: str
    message: str
    first: float
    last: float
    count: int = 1
    instance: str = ""
    """The id of the controller process that wrote it, if it says."""

    @property
    def object(self) -> str:
        return str(KubernetesObject(self.kind, self.namespace, self.name))

    @property
    def gateway(self) -> str:
        """The Admin API that an Event on the controller's own pod is about."""
        return found[1] if (found := _GATEWAY.search(self.message)) else ""


class Events:
    """Watches all namespaces if the Role allows it: an Event is in its object's namespace."""

    def __init__(self, api: Api, namespace: str) -> None:
        self._api = api
        self._namespace = namespace
        self._watches: list[Watch[objects.Event, Report]] = []
        self._tasks: list[asyncio.Task[None]] = []
        self._opened = False
        self.hidden = ""
        """Which Events may not be read, and the RBAC rule for them."""

    @property
    def visible(self) -> bool:
        return bool(self._watches)

    def __iter__(self) -> Iterator[Report]:
        return (report for watch in self._watches for report in watch.items.values())

    async def open(self) -> None:
        """Does nothing after the first time that the server answers."""
        if self._opened:
            return
        for namespace in (None, self._namespace):
            resource = Resource("events", namespace)
            watches = [
                Watch(self._api, resource, objects.Event, _report, {"fieldSelector": selector})
                for selector in ("type=Warning", f"reason={SUCCEEDED}")
            ]
            try:
                for watch in watches:
                    await watch.list()
            except ApiError as error:
                if error.status != 403:
                    raise
                where = f"in {resource.scope}" if namespace else f"outside {self._namespace}"
                self.hidden = (
                    f"Your Role hides the Events {where}. "
                    f"Ask for the RBAC rule {resource.rule('list')} in all namespaces."
                )
            else:
                self._watches = watches
                self._tasks = [asyncio.create_task(watch.follow()) for watch in watches]
                break
        self._opened = True

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)


def _report(event: objects.Event) -> Report | None:
    if not event.reason.endswith((APPLY_FAILED, TRANSLATION_FAILED, SUCCEEDED)):
        return None
    subject, series = event.involved_object, event.series
    first = event.first_timestamp or event.event_time
    last = (series and series.last_observed_time) or event.last_timestamp or first
    last = last or event.metadata.creation_timestamp
    latest = last.timestamp() if last else 0.0
    return Report(
        reason=event.reason,
        kind=subject.kind,
        namespace=subject.namespace,
        name=subject.name,
        message=event.message.removeprefix("(combined from similar events): "),
        first=first.timestamp() if first else latest,
        last=latest,
        count=series.count if series else event.count,
        instance=event.metadata.annotations.get(_INSTANCE, ""),
    )
