"""What an operator must know before a database is written to."""

from collections.abc import Iterator, Mapping

from engine.config.finding import Finding, Severity
from engine.config.hashes import HASHED_FIELD
from engine.config.kinds import MEMBERSHIPS, kind_of
from engine.config.model import Config, Entity
from engine.kong.database.hashes import Keyring, hash_in, needs_plain
from engine.kong.database.layout import PLACE, Layout, State, parent_id, values_of
from engine.kong.database.matching import Clash, Matcher
from engine.kong.database.workspaces import SHARED_TYPE, other_users
from engine.kong.tables import Row

_DELETED_ALONG = ("snis",)


def label_of(entity_type: str, row: Row, *states: State) -> str:
    """What a person calls a row, with its parents looked up in `states`."""
    fields = {name: value for name, value in row.items() if value is not None}
    family = []
    for name, parent_type in kind_of(entity_type).references.items():
        if parent := parent_id(row, name):
            found = next((s[parent_type][parent] for s in states if parent in s[parent_type]), {})
            family.append(_entity(parent_type, {**found, "id": parent}))
            fields[name] = family[-1].key
    entity = _entity(entity_type, fields)
    return Config(family).label(entity)


def _entity(entity_type: str, row: Row) -> Entity:
    fields = {name: value for name, value in row.items() if value is not None}
    return Entity(
        entity_type, str(fields.get(kind_of(entity_type).name or "") or row["id"]), fields
    )


class Findings:
    def __init__(
        self, wanted: Config, matcher: Matcher, start: State, desired: State, layout: Layout
    ) -> None:
        self._wanted = wanted
        self._matcher = matcher
        self._start = start
        self._desired = desired
        self._layout = layout
        tags = ", ".join(layout.owner)
        self._untagged = f"does not have the tag{'s' * (len(layout.owner) > 1)} {tags}"

    def _label(self, entity_type: str, row: Row) -> str:
        return label_of(entity_type, row, self._start)

    def ownership(self, *, adopt: bool) -> Iterator[Finding]:
        about = self._wanted.finding
        yield from (self._clash(clash, adopt) for clash in self._matcher.clashes)
        for entity, name, parent_type, given in self._matcher.dangling:
            parent = kind_of(parent_type).singular
            message = f"No {parent} `{given}` is in this config or owned by others."
            yield about("error", "reference", entity, name, message, "Add it, or sync it first.")
        upstreams = self._matcher.matches["upstreams"]
        for match in self._matcher.matches["targets"].values():
            upstream = str(parent_id(match.row, "upstream"))
            if upstream not in upstreams and upstream in self._start["upstreams"]:
                message = f"Its upstream {self._untagged}, and a target would change its traffic."
                hint = "Add the upstream to the config, and push with --adopt."
                yield about("error", "not-owned", match.entity, "upstream", message, hint)
        yield from self._members_of_others()
        yield from self._shared_authorities()
        for entity_type, table in self._wanted.tables.items():
            schema = self._layout.schemas.of(entity_type)
            if schema and "tags" not in schema.fields and entity_type != MEMBERSHIPS:
                message = (
                    f"`{entity_type}` take no tags, so kongtui cannot mark which ones it owns."
                )
                hint = "Remove them from the config, and write them through the Admin API."
                yield about("error", "not-owned", next(iter(table.values())), None, message, hint)

    def _members_of_others(self) -> Iterator[Finding]:
        ours = self._matcher.matches["consumers"]
        for match in self._matcher.matches[MEMBERSHIPS].values():
            consumer = str(parent_id(match.row, "consumer"))
            if consumer not in ours and consumer in self._start["consumers"]:
                message = f"Its consumer {self._untagged}. Only its owner may set its groups."
                hint = "List the group under `groups` in the config that has the consumer."
                yield self._wanted.finding("error", "not-owned", match.entity, None, message, hint)

    def _shared_authorities(self) -> Iterator[Finding]:
        """A CA that another workspace has must keep its id and its certificate."""
        for row_id, row in self._start[SHARED_TYPE].items():
            users, cert = other_users(self._layout.workspace, row), values_of(row, ("cert",))
            for match in self._matcher.matches[SHARED_TYPE].values() if users else ():
                if (match.id == row_id) != (values_of(match.row, ("cert",)) == cert):
                    message = f"It would replace a CA that workspace {users[0]} has too."
                    hint = f"Give that certificate the id {row_id}, and any other one a new id."
                    yield self._wanted.finding(
                        "error", "not-owned", match.entity, "id", message, hint
                    )

    def _clash(self, clash: Clash, adopt: bool) -> Finding:
        entity, theirs = clash.entity, self._label(clash.entity.type, clash.theirs)
        shared = "name and scope" if clash.fields == PLACE else " and ".join(clash.fields)
        severity: Severity = "error"
        message = f"The database has {theirs} with the same {shared}, and it {self._untagged}."
        if not clash.adoptable:
            hint = f"Change the {shared} of one of the two."
        elif not adopt:
            hint = "Push with --adopt to take it over, or remove it from the config."
        else:
            severity, hint = "note", ""
            message = f"It takes over {theirs}, which {self._untagged}."
        return self._wanted.finding(severity, "not-owned", entity, clash.fields[0], message, hint)

    def cascades(self) -> Iterator[Finding]:
        """Rows of other owners that depend on a row that would be deleted."""
        deleted = {
            (t, i) for t, rows in self._start.items() for i in rows.keys() - self._desired[t]
        }
        for entity_type, table in self._desired.items() if deleted else ():
            for row in table.values():
                if self._layout.owns(row):
                    continue
                for parent_type, parent in deleted & {*self._layout.parents(entity_type, row)}:
                    theirs = f"{self._label(entity_type, row)}, which {self._untagged},"
                    goes = self._goes_with(entity_type, parent_type)
                    effect = f"{theirs} would go with it" if goes else f"{theirs} needs it"
                    yield Finding(
                        "error",
                        "cascade",
                        f"It would be deleted, but {effect}.",
                        f"Keep it, or ask the owner to delete or move the entity {row['id']}.",
                        entity=self._label(parent_type, self._start[parent_type][parent]),
                    )

    def _goes_with(self, entity_type: str, parent_type: str) -> bool:
        schema = self._layout.schemas.of(entity_type)
        rules = (field.rules for field in schema.fields.values()) if schema else ()
        return entity_type in _DELETED_ALONG or any(
            r.get("reference") == parent_type and r.get("on_delete") == "cascade" for r in rules
        )

    def exposures(self, exposed: Mapping[str, Row]) -> Iterator[Finding]:
        for plugin_id, route in exposed.items():
            entity = self._matcher.matches["plugins"][plugin_id].entity
            theirs = self._label("routes", route)
            message = f"Changing its id would leave {theirs}, which {self._untagged}, without it."
            yield self._wanted.finding("error", "cascade", entity, "id", message, "Remove the id.")

    def hashes(self, keys: Keyring) -> Iterator[Finding]:
        """Also looks up each secret that an undo would have to write."""
        for entity_type, name in HASHED_FIELD.items():
            start, desired = self._start[entity_type], self._desired[entity_type]
            for row_id, match in self._matcher.matches[entity_type].items():
                if needs_plain(entity_type, start.get(row_id), desired[row_id]):
                    message = f"Only a hash of its {name} is known, and Kong would hash it again."
                    hint = f"Push a config with the plain {name}, or without this credential."
                    yield self._wanted.finding(
                        "error", "hash-only", match.entity, name, message, hint
                    )
            for row_id, row in start.items():
                lost = needs_plain(entity_type, desired.get(row_id), row)
                if lost and not keys.recover(entity_type, row, lost):
                    yield self._lost(entity_type, row, name, deleted=row_id not in desired)

    def _lost(self, entity_type: str, row: Row, name: str, *, deleted: bool) -> Finding:
        stored = hash_in(entity_type, row)
        message = (
            f"It is {'deleted' if deleted else 'overwritten'}, and only a hash of its {name} is"
            " known, so neither an undo nor a revert can restore it."
        )
        hint = f"Make sure that you have the old {name}, if it may be needed again."
        if stored and not stored.checkable and not deleted:
            message = f"Its {name} has a hash that kongtui cannot check, so each push writes it."
            hint = "Turn `hash_secret` off, or leave the secret out to keep the stored one."
        label = self._label(entity_type, row)
        return Finding("warning", "hash-only", message, hint, entity=label, field=name)
