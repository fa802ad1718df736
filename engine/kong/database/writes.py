"""One change to one row, and the request that makes it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import quote

from engine.compat.shorthands import without_echoes
from engine.config.hashes import HASHED_FIELD
from engine.config.kinds import LONGEST_TTL, MEMBERSHIPS, OPEN_SOURCE
from engine.config.rows import ALL_TAGS
from engine.kong.database.hashes import Hash, hash_in, needs_plain
from engine.kong.database.layout import Layout, Ref, State, parent_id
from engine.kong.database.workspaces import SHARED_TYPE, other_users, tags_to_write
from engine.kong.tables import Row, collection, members_of, targets_of

_SET_BY_KONG = ("updated_at", "cert_digest", "consumers_count", ALL_TAGS)
_NOT_PATCHED = ("id", "created_at", "upstream")


class Request(NamedTuple):
    method: str
    path: str
    body: Row | None


@dataclass(frozen=True, slots=True)
class Write:
    type: str
    id: str
    old: Row | None = field(repr=False)
    new: Row | None = field(repr=False)
    takes: tuple[Ref, ...] = ()
    """The rows that Kong deletes along with this one."""

    @property
    def ref(self) -> Ref:
        return self.type, self.id

    @property
    def row(self) -> Row:
        return self.new or self.old or {}

    @property
    def is_plain_create(self) -> bool:
        """Whether POST and PUT are known to store the same row."""
        return self.old is None and self.type in OPEN_SOURCE and self.row.get("ttl") is None

    @property
    def path(self) -> str:
        own = str(parent_id(self.row, "consumer")) if self.type == MEMBERSHIPS else self.id
        return f"{self._collection}/{quote(own, safe='')}"

    @property
    def _collection(self) -> str:
        if self.type == "targets":
            return targets_of(str(parent_id(self.row, "upstream")))
        if self.type == MEMBERSHIPS:
            return members_of(str(parent_id(self.row, "consumer_group")))
        return collection(self.type)

    def record(self, state: State, row: Row | None) -> None:
        """Note in `state` that the database now holds `row` here."""
        if row is not None:
            state[self.type][self.id] = row
            return
        for entity_type, row_id in (self.ref, *self.takes):
            state[entity_type].pop(row_id, None)

    def request(self, layout: Layout, plain: Mapping[Hash, str]) -> Request:
        if self.type == SHARED_TYPE and (self.new or other_users(layout.workspace, self.old)):
            tags = {"tags": tags_to_write(layout.workspace, self.old, self.new)}
            if self.new is None:
                return Request("PATCH", self.path, tags)
            return Request("PUT", self.path, self._sendable(self.new, layout) | tags)
        if self.new is None:
            return Request("DELETE", self.path, None)
        if self.type == MEMBERSHIPS:
            return Request("POST", self._collection, {"consumer": parent_id(self.new, "consumer")})
        body = self._sendable(self.new, layout)
        if stored := needs_plain(self.type, self.old, self.new):
            body[HASHED_FIELD[self.type]] = plain[stored]
        elif hash_in(self.type, self.new):
            # A PATCH that names neither the secret nor its salt leaves the hash alone.
            salt = "consumer" if self.type == "basicauth_credentials" else "hash_secret"
            return self._patch(layout, body, HASHED_FIELD[self.type], salt)
        # PUT would delete a certificate's SNIs, and does not create a target.
        if self.old and self.type in ("certificates", "targets"):
            return self._patch(layout, body)
        if self.type == "targets":
            return Request("POST", self._collection, body)
        return Request("PUT", self.path, body)

    def _patch(self, layout: Layout, body: Row, *kept: str) -> Request:
        dropped = self._sendable(self.old or {}, layout).keys() - body.keys()
        whole = {name: layout.default(self.type, body, name) for name in dropped} | body
        return Request("PATCH", self.path, _without(whole, *_NOT_PATCHED, *kept))

    def _sendable(self, row: Row, layout: Layout) -> Row:
        schema = layout.schemas.of(self.type, row.get("name"))
        row = without_echoes(schema, row)
        body = _without(row, *_SET_BY_KONG)
        if self.type == "certificates":
            body.pop("snis", None)
        # Kong answers 500 to a null ttl, counts one from `created_at`, and takes 0 as for ever.
        if (left := body.pop("ttl", None)) is not None:
            age = round(layout.read_at - (body.get("created_at") or layout.read_at))
            body["ttl"] = min(max(left + age, 1), LONGEST_TTL)
        return body


def _without(row: Row, *names: str) -> Row:
    return {name: value for name, value in row.items() if name not in names}
