"""Admission webhooks that the controller serves, and that refuse changes while it is stopped."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from engine.cluster import objects
from engine.cluster.api import Api, ApiError
from engine.cluster.resources import OURS, Resource
from engine.cluster.watch import Key


@dataclass(frozen=True)
class StrictWebhook:
    """One with `failurePolicy: Fail`."""

    configuration: str
    resources: tuple[str, ...]
    covers_history: bool
    """It is asked about every write to the Secrets of a shared history."""


async def strict_webhooks(api: Api, serves: Callable[[Key], bool]) -> list[StrictWebhook]:
    """Those behind a Service that the controller `serves`. Empty if they may not be listed."""
    resource = Resource("validatingwebhookconfigurations", None)
    try:
        pages = [page async for page in api.pages(resource, objects.WebhookConfiguration, {})]
    except ApiError as error:
        if error.status != 403:
            raise
        return []
    found = []
    for configuration in (item for page in pages for item in page.items or ()):
        for hook in configuration.webhooks:
            service = hook.client_config.service
            if hook.failure_policy != "Fail" or not service:
                continue
            if serves((service.namespace, service.name)):
                resources = tuple(sorted({name for rule in hook.rules for name in rule.resources}))
                # Which namespaces a selector picks is not known here. The write itself will show.
                everywhere = hook.namespace_selector == objects.Selector()
                ours = everywhere and "secrets" in resources and _picks(hook.object_selector, OURS)
                found.append(StrictWebhook(configuration.metadata.name, resources, ours))
    return found


def _picks(selector: objects.Selector, labels: Mapping[str, str]) -> bool:
    def holds(term: objects.Requirement) -> bool:
        present = labels.get(term.key) in term.values if term.values else term.key in labels
        return present == (term.operator in ("In", "Exists"))

    named = selector.match_labels.items() <= labels.items()
    return named and all(map(holds, selector.match_expressions))
