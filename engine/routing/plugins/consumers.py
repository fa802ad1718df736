"""A config's consumers, with their credentials and groups."""

from functools import cached_property

from engine.config.hashes import HASHED_FIELD, stored_form
from engine.config.kinds import MEMBERSHIPS
from engine.config.model import Config, Entity
from engine.routing.plugins.catalog import CREDENTIALS

_LOGIN = {"basicauth_credentials": "username", "hmacauth_credentials": "username"}
_LOGIN |= {"oauth2_credentials": "client_id"}
_PROOF = ("secret", "rsa_public_key", "algorithm")


def login_of(credential: Entity) -> str:
    """The key, username or client id by which a request names a credential."""
    return str(credential.fields.get(_LOGIN.get(credential.type, "key")))


class Consumers:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._logins: dict[str, dict[str, Entity]] = {}

    def find(self, name: str) -> Entity | None:
        """By username, id or custom_id."""
        return self._config.of("consumers").get(name) or self._by_id.get(name)

    @cached_property
    def _by_id(self) -> dict[str, Entity]:
        everyone = self._config.of("consumers").values()
        custom = {str(c.fields["custom_id"]): c for c in everyone if "custom_id" in c.fields}
        return custom | {consumer.id: consumer for consumer in everyone}

    def logins(self, credential_type: str) -> dict[str, Entity]:
        if credential_type not in self._logins:
            rows = self._config.of(credential_type).values()
            self._logins[credential_type] = {login_of(row): row for row in rows}
        return self._logins[credential_type]

    def key_of(self, row: Entity) -> str:
        """The consumer that a credential or a membership belongs to."""
        given = str(row.fields.get("consumer"))
        consumer = self.find(given)
        return consumer.key if consumer else given

    @cached_property
    def credentials(self) -> dict[str, list[Entity]]:
        """By the consumer's key."""
        found: dict[str, list[Entity]] = {}
        for credential_type in CREDENTIALS.values():
            for row in self._config.of(credential_type).values():
                found.setdefault(self.key_of(row), []).append(row)
        return found

    @cached_property
    def acl_groups(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for row in self._config.of("acls").values():
            found.setdefault(self.key_of(row), set()).add(str(row.fields.get("group")))
        return found

    @cached_property
    def consumer_groups(self) -> dict[str, set[str]]:
        """The consumer groups of Kong Enterprise, by the consumer's key."""
        found: dict[str, set[str]] = {}
        for row in self._config.of(MEMBERSHIPS).values():
            found.setdefault(self.key_of(row), set()).add(str(row.fields.get("consumer_group")))
        return found

    def has_password(self, credential: Entity, password: str) -> bool:
        stored = credential.fields.get(HASHED_FIELD[credential.type])
        if credential.hashed:
            return stored == stored_form(password, credential, self._config)
        return stored == password

    def accepting(self, held: Entity) -> Entity | None:
        """The credential of this config that accepts `held`, a credential of another config."""
        own = self.logins(held.type).get(login_of(held))
        if own is None or any(own.fields.get(n) != held.fields.get(n) for n in _PROOF):
            return None
        name = HASHED_FIELD.get(held.type, "")
        if own.hashed == held.hashed:
            return own if own.fields.get(name) == held.fields.get(name) else None
        if held.hashed:
            return own if self.has_password(held, str(own.fields.get(name))) else None
        return own if self.has_password(own, str(held.fields.get(name))) else None
