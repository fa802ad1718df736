"""Addresses in the Kubernetes API, and the RBAC rule that each one takes."""

import re
from dataclasses import dataclass

from engine.errors import BadInput

_GROUPS = {
    "deployments": "apps",
    "endpointslices": "discovery.k8s.io",
    "leases": "coordination.k8s.io",
    "validatingwebhookconfigurations": "admissionregistration.k8s.io",
}
_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")

OURS = {"app.kubernetes.io/managed-by": "kongtui"}
"""The label on every object that kongtui creates."""


@dataclass(frozen=True)
class Resource:
    plural: str
    namespace: str | None
    """None is all namespaces."""
    name: str | None = None
    part: str | None = None
    group: str = ""
    """For a kind that only a config's tags name."""
    version: str = "v1"

    def __post_init__(self) -> None:
        for name in (self.plural, self.namespace, self.name, self.group or None, self.version):
            if name is not None and not _NAME.fullmatch(name):
                hint = "Such names have only lower-case letters, digits, '-' and '.'."
                raise BadInput(f"{name!r} is not a Kubernetes name.", hint)

    @property
    def path(self) -> str:
        group = self.group or _GROUPS.get(self.plural)
        root = f"/apis/{group}/{self.version}" if group else "/api/v1"
        scope = f"namespaces/{self.namespace}" if self.namespace else None
        return "/".join(filter(None, (root, scope, self.plural, self.name, self.part)))

    @property
    def kind(self) -> str:
        return f"{self.plural}/{self.part}" if self.part else self.plural

    @property
    def scope(self) -> str:
        return f"namespace {self.namespace}" if self.namespace else "all namespaces"

    def rule(self, verb: str) -> str:
        # These verbs are of no use alone, and servers differ in which one port-forward takes.
        verbs = "get, create" if self.part else "list, watch" if verb in ("list", "watch") else verb
        group = self.group or _GROUPS.get(self.plural, "")
        return f'{{apiGroups: ["{group}"], resources: [{self.kind}], verbs: [{verbs}]}}'


def split_name(text: str, option: str) -> tuple[str, str]:
    namespace, _, name = text.partition("/")
    if not (_NAME.fullmatch(namespace) and _NAME.fullmatch(name)):
        hint = f"Write it as in `{option} kong/kong-admin`."
        raise BadInput(f"{option} takes NAMESPACE/NAME, not {text!r}.", hint)
    return namespace, name
