"""Which overrides are in force, and how a source stands to revisions that have some."""

import json
from collections.abc import Sequence

from msgspec.structs import replace

from engine.config.kinds import kind_of
from engine.config.model import Config, Entity
from engine.config.references import target_of
from engine.history.ledger import Ledger, Override, Revision
from engine.sync.decide.desired import is_bad, known_bad
from engine.sync.views import Alert, OverrideView
from engine.sync.words import count, settings

EDIT = "edit"
"""The origin of a revision that an edit made."""


def in_force(ledger: Ledger) -> Revision | None:
    """The revision whose overrides hold. So a revert ends those that came after its target."""
    current = (ledger.get(number) for number in (ledger.wanted, ledger.last_valid))
    return next((revision for revision in current if revision and not is_bad(revision)), None)


def bad_source(ledger: Ledger, digest: str | None) -> Revision | None:
    """As `known_bad`, whichever overrides were laid over this source when it was pushed.

    A verdict on an edit says nothing of the source under it.
    """
    pushes = [r for r in ledger.revisions if digest and r.source_digest == digest]
    judged = [r for r in pushes if r.outcome != "observed" and r.origin != EDIT]
    if not judged:
        return known_bad(ledger, digest)
    last = max(judged, key=lambda r: r.judged)
    now = in_force(ledger)
    if now and now.source_digest == digest and now.judged > last.judged:
        return None
    return last if is_bad(last) else None


def is_same(one: Revision, other: Revision) -> bool:
    """Whether both have one config, made of the same source and overrides."""

    def facts(revision: Revision) -> object:
        made = [(o.type, o.key, o.paths, o.adds, o.time) for o in revision.overrides]
        return revision.digest, revision.source_digest, made

    return facts(one) == facts(other)


def by_edit(revision: Revision | None) -> dict[object, Override]:
    """Its overrides, under keys that stay the same from one revision to the next."""
    return {(o.type, o.key, o.time): o for o in (revision.overrides if revision else ())}


def ended(before: Ledger, after: Ledger) -> list[Override]:
    """The overrides of entities that had one, and now have none."""
    left = {(o.type, o.key) for o in by_edit(in_force(after)).values()}
    return [o for o in by_edit(in_force(before)).values() if (o.type, o.key) not in left]


def label(override: Override) -> str:
    return f"{kind_of(override.type).singular} {override.name}"


def place_in(source: Config, entity: Entity, field: str | None) -> tuple[str, int] | None:
    """Where a field is written. For an entity that the source lacks, where its parent is."""
    written = source.of(entity.type).get(entity.key)
    for name in reversed(list(kind_of(entity.type).references)) if not written else ():
        written, field = written or target_of(source, entity, name), None
    return (
        (written.origin.file, written.origin.line_of(field)) if written and written.origin else None
    )


def override_views(ledger: Ledger, source: Config | None) -> tuple[OverrideView, ...]:
    revision = in_force(ledger)
    return tuple(_view(placed(o, source)) for o in (revision.overrides if revision else ()))


def placed(override: Override, source: Config | None) -> Override:
    """With its file and line in this source, if it has the entity."""
    entity = Entity(override.type, override.key, json.loads(override.shown))
    place = place_in(source, entity, ".".join(override.paths[0])) if source is not None else None
    return replace(override, file=place[0], line=place[1]) if place else override


def _view(override: Override) -> OverrideView:
    return OverrideView(
        type=override.type,
        name=override.name,
        reference=f"{override.type}/{override.moved_to or override.key}",
        fields=json.loads(override.shown),
        adds=override.adds,
        who=override.who,
        time=override.time,
        why=override.why,
        file=override.file,
        line=override.line,
    )


def override_alerts(overrides: Sequence[OverrideView]) -> list[Alert]:
    if not overrides:
        return []
    last = overrides[-1]
    what = f"{last.label} ({'added' if last.adds else settings(last.fields)}) by {last.who}"
    lead = "Override" if len(overrides) == 1 else f"{count(len(overrides), 'override')}. The newest"
    return [Alert("info", f"{lead}: {what}" + (f": {last.why}" if last.why else ""), "overrides")]
