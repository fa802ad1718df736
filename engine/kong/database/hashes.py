"""Secrets that Kong stores as hashes. It hashes whatever it is sent, so one cannot be put back."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

from engine.config.hashes import HASHED_FIELD, basic_auth_hash, stored_form
from engine.config.model import Config, Entity
from engine.kong.database.layout import parent_id
from engine.kong.tables import Row

_LOGIN_FIELDS = {"basicauth_credentials": "username", "oauth2_credentials": "client_id"}
_CHECKABLE = "$pbkdf2-sha512$i=10000,l=32$"


@dataclass(frozen=True, slots=True)
class Hash:
    """A secret as Kong stores it. In a row, it takes the place of the secret's text."""

    text: str = field(repr=False)
    consumer: str | None
    """The id that a basic-auth password is salted with."""

    def matches(self, plain: str) -> bool:
        if self.consumer:
            return basic_auth_hash(plain, self.consumer, like=self.text) == self.text
        credential = Entity("oauth2_credentials", "", {"client_secret": self.text})
        return stored_form(plain, credential, Config()) == self.text

    @property
    def checkable(self) -> bool:
        return bool(self.consumer) or self.text.startswith(_CHECKABLE)


def is_hashed(entity_type: str, row: Row) -> bool:
    """Whether Kong hashes this row's secret."""
    if entity_type == "oauth2_credentials":
        return bool(row.get("hash_secret"))
    return entity_type == "basicauth_credentials"


def sealed(entity_type: str, row: Row) -> Row:
    """A row as read from Kong, with its hash marked as one."""
    if not is_hashed(entity_type, row):
        return row
    name = HASHED_FIELD[entity_type]
    salt = parent_id(row, "consumer") if entity_type == "basicauth_credentials" else None
    return {**row, name: Hash(str(row.get(name)), salt)}


def hash_in(entity_type: str, row: Row | None) -> Hash | None:
    secret = row.get(HASHED_FIELD[entity_type]) if row and entity_type in HASHED_FIELD else None
    return secret if isinstance(secret, Hash) else None


def needs_plain(entity_type: str, old: Row | None, new: Row | None) -> Hash | None:
    """The hash in `new`, unless a write from `old` can leave it where it is."""
    wanted = hash_in(entity_type, new)
    if wanted is None or new is None or wanted != hash_in(entity_type, old):
        return wanted
    return wanted if wanted.consumer not in (None, parent_id(new, "consumer")) else None


class Keyring:
    """Finds the plain secret behind a hash, in configs that are read only if one is asked for."""

    def __init__(self, wanted: Config, earlier: Iterable[Config]) -> None:
        self._configs = chain([wanted], earlier)
        self.found: dict[Hash, str] = {}

    @cached_property
    def _by_login(self) -> dict[tuple[str, object], set[str]]:
        candidates: dict[tuple[str, object], set[str]] = {}
        for config in self._configs:
            for entity_type, name in HASHED_FIELD.items():
                for entity in config.of(entity_type).values():
                    if not entity.hashed and isinstance(plain := entity.fields.get(name), str):
                        login = entity.fields.get(_LOGIN_FIELDS[entity_type])
                        candidates.setdefault((entity_type, login), set()).add(plain)
        return candidates

    def recover(self, entity_type: str, row: Row, stored: Hash) -> str | None:
        if stored not in self.found:
            login = row.get(_LOGIN_FIELDS[entity_type])
            for plain in self._by_login.get((entity_type, login), ()):
                if stored.matches(plain):
                    self.found[stored] = plain
        return self.found.get(stored)
