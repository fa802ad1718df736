"""Decides what to write to a database, and what blocks that. It sends nothing."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

from engine.compat.profile import Profile
from engine.compat.render import Rendered
from engine.config.diff import Change, diff
from engine.config.finding import Finding, worst_first
from engine.config.hashes import HASHED_FIELD, basic_auth_hash
from engine.config.model import Config, Entity
from engine.config.owners import tagged, with_tags
from engine.config.secrets import Masker
from engine.config.shapes import Shapes
from engine.errors import Refused
from engine.kong.database.desired import DesiredRows
from engine.kong.database.findings import Findings, label_of
from engine.kong.database.hashes import Hash, Keyring, hash_in, sealed
from engine.kong.database.layout import Layout, Ref, State, parent_id
from engine.kong.database.matching import Matcher
from engine.kong.database.order import order_writes
from engine.kong.database.read import Converted, Live, as_config, config_of
from engine.kong.database.script import Stage
from engine.kong.database.writes import Write
from engine.kong.tables import Row, Tables


@dataclass(frozen=True, eq=False, repr=False)
class SyncPlan:
    findings: tuple[Finding, ...]
    before: Config
    """What is owned now, and what the config would take over. Syncing it later undoes this plan."""
    after: Config
    stages: tuple[Stage, ...]
    start: State
    layout: Layout
    plain: Mapping[Hash, str]
    """The secrets that an undo can write again."""
    wanted: Config
    sources: Mapping[Ref, Entity]
    """The wanted entity behind each row that is written."""
    desired: State
    adopted: frozenset[Ref]
    """The rows of others that the config takes over, or would with `adopt`."""
    _as_whole: Callable[[State, Converted | None], Config]

    @cached_property
    def writes(self) -> tuple[Write, ...]:
        """Empty if the database has the config."""
        return tuple(write for stage in self.stages for write in stage.writes)

    @cached_property
    def whole_before(self) -> Config:
        """All that the database holds, whoever owns it."""
        return with_tags(self.before) if self._all_ours else self._as_whole(self.start, None)

    @cached_property
    def whole_after(self) -> Config:
        if not self.stages:
            return self.whole_before
        if self._all_ours:
            return with_tags(self.after)
        return self._as_whole(self.desired, Converted(_stored(self.start), self.whole_before))

    @cached_property
    def _all_ours(self) -> bool:
        return all(self.layout.owns(row) for rows in self.start.values() for row in rows.values())

    def changes(self, masker: Masker) -> list[Change]:
        """What the writes change. Adopting an entity changes its tags."""
        if not self.stages:
            return []
        after = self.after
        if self.adopted:
            after = after.with_entities(
                tagged(e, after.owner) if (e.type, e.id) in self.adopted else e for e in after
            )
        return diff(self.before, after, masker, every_id=True)

    def label(self, ref: Ref, row: Row) -> str:
        entity = self.sources.get(ref)
        return self.wanted.label(entity) if entity else label_of(ref[0], row, self.start)


def plan_sync(
    rendered: Rendered,
    live: Live,
    profile: Profile,
    shapes: Shapes,
    *,
    adopt: bool,
    now: float,
    passwords: Iterable[Config] = (),
) -> SyncPlan:
    """`passwords` are earlier configs. They are read only if a secret must be found by its hash."""
    if not rendered.settled.owner:
        message = "This is a record of a whole database, with entities that others own."
        raise Refused(message, "kongtui never writes those. Pick another revision.")
    draft = _Draft(rendered, live, profile, shapes, now, passwords)
    wanted, start, desired, matches = (
        rendered.settled,
        draft.start,
        draft.desired,
        draft.matcher.matches,
    )
    order = order_writes(start, desired, draft.layout)
    found = Findings(wanted, draft.matcher, start, desired, draft.layout)
    findings = worst_first(
        [
            *found.ownership(adopt=adopt),
            *found.cascades(),
            *found.exposures(order.exposed),
            *found.hashes(draft.keys),
        ]
    )
    before = draft.held
    sources = {}
    for write in (write for stage in order.stages for write in stage.writes):
        row_id = order.aliases.get(write.id, write.id) if write.type == "plugins" else write.id
        if match := matches[write.type].get(row_id):
            sources[write.ref] = match.entity
    after = draft.after() if order.stages else before
    return SyncPlan(
        findings,
        before,
        after,
        order.stages,
        start,
        draft.layout,
        draft.keys.found,
        wanted,
        sources,
        desired,
        frozenset((c.entity.type, c.theirs["id"]) for c in draft.matcher.clashes if c.adoptable),
        partial(_whole, profile, shapes, now),
    )


def holds(
    rendered: Rendered,
    live: Live,
    profile: Profile,
    shapes: Shapes,
    now: float,
    passwords: Iterable[Config] = (),
) -> bool:
    """Whether a plan would be empty, judged from rows that were read earlier."""
    draft = _Draft(rendered, live, profile, shapes, now, passwords)
    return draft.desired == draft.start


class _Draft:
    """The rows that the database has, and those that it would have if every clash were adopted."""

    def __init__(
        self,
        rendered: Rendered,
        live: Live,
        profile: Profile,
        shapes: Shapes,
        now: float,
        passwords: Iterable[Config],
    ) -> None:
        wanted, tables = rendered.settled, live.tables
        self._tables, self._profile, self._shapes, self._now = tables, profile, shapes, now
        self._from_env = wanted.from_env
        self.layout = layout = Layout(
            profile, [*tables, *wanted.tables], wanted.owner, live.workspace, now
        )
        self.keys = Keyring(wanted, passwords)
        rows = {t: {r["id"]: r for r in tables.get(t, ()) if "id" in r} for t in layout.types}
        self.start: State = rows | {
            t: {row_id: sealed(t, row) for row_id, row in rows[t].items()} for t in HASHED_FIELD
        }

        mine = {t: {i: r for i, r in table.items() if layout.owns(r)} for t, table in rows.items()}
        self.owned = self.held = self._config(mine, live.earlier)
        self._earlier = Converted(tables, self.owned)
        self.matcher = Matcher(rendered, self.start, self.owned, layout, now)
        if adopted := [clash for clash in self.matcher.clashes if clash.adoptable]:
            for clash in adopted:
                entity_type, row_id = clash.entity.type, clash.theirs["id"]
                mine[entity_type][row_id] = rows[entity_type][row_id]
            self.held = self._config(mine, self._earlier)

        desired = DesiredRows(wanted, self.start, self.held, layout, self.keys, now)
        self.desired: State = {
            t: {i: row for i, row in table.items() if i not in mine[t]}
            | {i: desired.row_for(match) for i, match in self.matcher.matches[t].items()}
            for t, table in self.start.items()
        }

    def _config(self, state: State, earlier: Converted | None) -> Config:
        chosen = {entity_type: list(table.values()) for entity_type, table in state.items()}
        owner = self.layout.owner
        facts = self._profile, self._shapes, owner, self._now
        config = config_of(chosen, self._tables, *facts, earlier)
        config.from_env = self._from_env  # The database holds those values too.
        return config

    def after(self) -> Config:
        matches = self.matcher.matches
        rows = {t: {i: _as_stored(t, self.desired[t][i]) for i in matches[t]} for t in self.desired}
        config = self._config(rows, self._earlier)
        # Kong will pick a salt for these, so their hashes cannot be predicted.
        unsalted = {
            entity.key
            for entity in config.of("oauth2_credentials").values()
            if entity.hashed and not hash_in(entity.type, self.desired[entity.type][entity.id])
        }
        if not unsalted:
            return config
        return config.with_entities(
            replace(e, hashed=False) if e.type == "oauth2_credentials" and e.key in unsalted else e
            for e in config
        )


def _whole(
    profile: Profile, shapes: Shapes, now: float, state: State, earlier: Converted | None
) -> Config:
    return as_config(_stored(state), profile, shapes, (), now, earlier)


def _stored(state: State) -> Tables:
    return {t: [_as_stored(t, row) for row in table.values()] for t, table in state.items()}


def _as_stored(entity_type: str, row: Row) -> Row:
    if stored := hash_in(entity_type, row):
        return {**row, HASHED_FIELD[entity_type]: stored.text}
    if entity_type == "basicauth_credentials" and isinstance(plain := row.get("password"), str):
        return {**row, "password": basic_auth_hash(plain, str(parent_id(row, "consumer")))}
    return row
