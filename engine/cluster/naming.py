"""Which workload a fleet is named after when -l or --kong-admin-svc picks its pods."""

import re
from collections.abc import Iterable

from engine.cluster.members import OPERATOR_LABEL, Spec, Workload

_RELEASE_LABEL = "app.kubernetes.io/instance"


def selector_owner(namespace: str, selector: str, specs: Iterable[Spec]) -> Workload:
    """A selector that names an install is that install. Any other is a fleet of its own.

    How many workloads match today cannot decide it: blue alone becomes blue and green, and
    then green alone, and all three must have one history.
    """
    terms = sorted({_tidy(term) for term in re.findall(r"(?:\([^)]*\)|[^,(])+", selector)} - {""})
    pairs = [re.fullmatch(r"([\w./-]+)=([\w.-]*)", term) for term in terms]
    labels = {pair[1]: pair[2] for pair in pairs if pair} if all(pairs) else {}
    matched = _matching(namespace, labels, specs)
    named = [workload for workload in matched if workload.name in labels.values()]
    if not named and labels.keys() & {_RELEASE_LABEL, OPERATOR_LABEL}:
        named = matched
    return named[0] if len(named) == 1 else Workload(namespace, ",".join(terms), "selector")


def service_owner(
    namespace: str, name: str, selector: dict[str, str], specs: Iterable[Spec]
) -> Workload:
    """An install's own Admin Service is that install. Any other is a fleet of its own."""
    named = [
        workload
        for workload in _matching(namespace, selector, specs)
        if name in (workload.name, f"{workload.name}-admin") or OPERATOR_LABEL in selector
    ]
    return named[0] if len(named) == 1 else Workload(namespace, name, "service")


def _matching(namespace: str, labels: dict[str, str], specs: Iterable[Spec]) -> list[Workload]:
    here = (spec for spec in specs if spec.kong and spec.workload.namespace == namespace)
    return list(
        {spec.workload for spec in here if labels and labels.items() <= spec.labels.items()}
    )


def _tidy(term: str) -> str:
    """One spelling for each meaning."""
    if found := re.fullmatch(r"\s*(\S+)\s+(in|notin)\s*\((.*)\)\s*", term):
        values = sorted({value.strip() for value in found[3].split(",")})
        return f"{found[1]} {found[2]} ({','.join(values)})"
    return "".join(term.split()).replace("==", "=")
