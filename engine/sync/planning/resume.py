"""Before the controller starts again: which objects would bring a reverted config back."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from engine.config.by_object import by_object, what_changed
from engine.config.diff import Change, diff
from engine.config.k8s import KubernetesObject, source_of
from engine.config.kinds import kind_of
from engine.config.model import Config
from engine.config.references import target_of
from engine.errors import KongtuiError
from engine.fleet import Culprit, CulpritState, Returning
from engine.history.journal import Journal
from engine.sync.decide.controller import undone
from engine.sync.live.secrets import Secrets

LastChanged = Callable[[KubernetesObject], Awaitable[float | None]]
_LOOKED_UP = 50


class ResumePlanner:
    def __init__(
        self, journal: Journal, secrets: Secrets, last_changed: LastChanged | None
    ) -> None:
        self._journal = journal
        self._secrets = secrets
        self._last_changed = last_changed

    async def returning(self) -> Returning | None:
        """None unless the controller's last config was reverted."""
        ledger = await self._journal.refresh()
        if not (found := undone(ledger)):
            return None
        bad, good = [await self._journal.config_of(revision) for revision in found]
        reverted = ledger.get(found[0].head) or found[0]
        changes = await asyncio.to_thread(diff, good, bad, self._secrets.masker(good, bad))
        groups = await asyncio.to_thread(by_object, changes)
        culprits = []
        for index, (name, group) in enumerate(groups.items()):
            state: CulpritState = "unknown"
            if index < _LOOKED_UP:
                state = await self._state(_sources(group, good, bad), reverted.time)
            culprits.append(Culprit(name, what_changed(group), state))
        return Returning(reverted.number, tuple(culprits))

    async def _state(self, sources: dict[KubernetesObject, bool], seen: float) -> CulpritState:
        """`sources` says of each object whether the reverted config shows that it existed."""
        if not (sources and self._last_changed):
            return "unknown"
        state: CulpritState = "unchanged"
        for source, existed in sources.items():
            try:
                changed = await self._last_changed(source)
            except KongtuiError:
                state = "unknown"
                continue
            if existed if changed is None else changed > seen:
                return "changed"
        return state


def _sources(changes: Sequence[Change], good: Config, bad: Config) -> dict[KubernetesObject, bool]:
    """An entity also comes and goes with an annotation on the object of its parent."""
    change, found = changes[0], {}
    config, entity = (bad, change.after) if change.after else (good, change.before)
    assert entity
    if source := source_of(config, entity):
        found[source] = change.after is not None
    for field in kind_of(entity.type).references if entity.type == "plugins" else ():
        parent = target_of(config, entity, field) if change.action != "update" else None
        if parent and (source := source_of(config, parent)):
            found[source] = parent.key in bad.of(parent.type)
    return found
