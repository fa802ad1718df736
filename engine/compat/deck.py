"""A config as a file for decK, in one gateway's spelling.

decK has a fixed list of fields, takes some types only inside their parents, and spells references
in its own way. Whatever it cannot say is left out, and named in a warning.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from engine.compat.quirks import is_legacy
from engine.compat.render import Rendered
from engine.config.export import dump, ordered
from engine.config.finding import Finding
from engine.config.kinds import CHILDREN, KINDS, MEMBERSHIPS, PLUGIN_DEFINITIONS, kind_of
from engine.config.link import identity_key
from engine.config.mask import MASK
from engine.config.model import Config, Entity, Fields
from engine.config.references import as_written, target_of
from engine.config.secrets import Masker
from engine.config.values import texts, without_nulls

_CREDENTIALS = tuple(t for t in CHILDREN["consumers"] if t not in ("plugins", MEMBERSHIPS))
# Type -> the reference to the only parent that decK takes it in.
_ONLY_INSIDE = {"targets": "upstream", "snis": "certificate"} | dict.fromkeys(
    (*_CREDENTIALS, MEMBERSHIPS), "consumer"
)
# Other types go into `custom_entities`.
_LISTS = (*KINDS, *PLUGIN_DEFINITIONS, "licenses", "rbac_roles")
_LOOKED_UP = ("services", "routes", "consumers", "consumer_groups")
_ALWAYS_WITH_ID = ("certificates", "ca_certificates", "mtls_auth_credentials")
_UNKNOWN_FIELDS = {"certificates": ("cert_alt", "key_alt")}
_FREE_FORM = ("config", "filters")
_MASKED = "Secrets are masked, and decK refuses this key. Export with --show-secrets."


@dataclass(frozen=True)
class Exported:
    text: str
    findings: tuple[Finding, ...] = ()


def export_deck(
    rendered: Rendered,
    masker: Masker,
    *,
    tags: tuple[str, ...],
    around: Config,
    workspace: str = "",
) -> Exported:
    """`tags` are those that decK must select. `around` has what others own in the database."""
    file = _File(rendered, masker, around)
    lists = file.lists()
    info = {"select_tags": [*map(masker.text, tags)], "default_lookup_tags": file.lookup_tags()}
    head: Fields = {"_format_version": "1.1" if is_legacy(rendered.profile.build) else "3.0"}
    if workspace:
        head["_workspace"] = workspace
    if info := {name: value for name, value in info.items() if value}:
        head["_info"] = info
    text = dump(head | lists)
    if MASK in text and not masker.show:
        # Without this key, decK would write the masks over the real secrets.
        text = dump({"_comment": _MASKED}) + text
    return Exported(text, tuple(map(masker.finding, file.findings)))


class _File:
    def __init__(self, rendered: Rendered, masker: Masker, around: Config) -> None:
        self._rendered, self._config = rendered, rendered.settled
        self._masker, self._around = masker, around
        self._outside: dict[str, list[tuple[Entity, str]]] = {}
        self._meant_ids = set(_meant_ids(self._config))
        self.findings: list[Finding] = []

    def lists(self) -> Fields:
        top: Fields = {}
        rows = {(entity.type, entity.key): self._row(entity) for entity in self._config}
        for entity in self._config:
            row, name = rows[entity.type, entity.key], _parent_field(self._config, entity)
            if entity.type not in _LISTS:
                wrapped = {"type": entity.type, "id": row.pop("id", entity.id), "fields": row}
                top.setdefault("custom_entities", []).append(wrapped)
            elif name and (parent := target_of(self._config, entity, name)):
                del row[name]
                self._nest(entity, row, rows[parent.type, parent.key])
            elif name:
                self._warn(entity, name, f"It is left out: decK takes it only inside its {name}.")
            else:
                top.setdefault(entity.type, []).append(row)
        return top

    def _nest(self, entity: Entity, row: Fields, parent: Fields) -> None:
        if entity.type == MEMBERSHIPS:
            parent.setdefault("groups", []).append({"name": row["consumer_group"]})
        else:
            parent.setdefault(entity.type, []).append(row)

    def _row(self, entity: Entity) -> Fields:
        row = self._rendered.row(entity)
        schema = self._rendered.profile.schemas.of(entity.type)
        if entity.type in _CREDENTIALS and schema:
            # decK fills in the defaults of most types, but not of these.
            row = {n: f.default for n, f in schema.fields.items() if f.default is not None} | row
        if entity.type == "vaults" and row.get("name") == "env":
            row["config"] = {"prefix": None} | (row.get("config") or {})  # decK compares nulls too.
        if self._needs_id(entity):
            row["id"] = entity.id
        for name in kind_of(entity.type).references.keys() & row.keys():
            row[name] = self._reference(entity, name)
        for name in _UNKNOWN_FIELDS.get(entity.type, ()):
            if row.pop(name, None):
                self._warn(entity, name, f"`{name}` is left out: decK does not know that field.")
        for name in [name for name in row if entity.type in KINDS and name not in _FREE_FORM]:
            if row[name] is None:
                del row[name]
                self._warn(entity, name, f"`{name}` is null, and decK will use its default.")
            elif isinstance(row[name], dict | list):
                row[name] = _without_nulls(row[name])
        if entity.hashed:
            message = "Only the hash of its secret is known. If decK writes it, logins will fail."
            self._warn(entity, None, message, "Put the plain secret into the file.")
        return ordered(self._masker.value(entity, (), row))

    def _needs_id(self, entity: Entity) -> bool:
        """decK finds most entities by name, as a push does, so they need no id."""
        if entity.type in _ALWAYS_WITH_ID or entity.id in self._meant_ids:
            return True
        if entity.named or entity.type == MEMBERSHIPS:
            return False
        return bool(kind_of(entity.type).name) or entity.key != identity_key(
            entity.type, entity.fields
        )

    def _reference(self, entity: Entity, name: str) -> object:
        target, written = (
            target_of(self._config, entity, name),
            as_written(self._config, entity, name),
        )
        if not target and name != _ONLY_INSIDE.get(entity.type):
            parent_type = kind_of(entity.type).references[name]
            self._outside.setdefault(parent_type, []).append((entity, name))
        if entity.type not in ("routes", "upstreams", "keys", "mtls_auth_credentials"):
            return written
        by_id = name.endswith("certificate") or (target and not target.named)
        return {"id" if by_id else "name": written}

    def lookup_tags(self) -> Fields:
        """decK finds others' entities only by tags, which all of one type must share."""
        found = {}
        for parent_type, users in self._outside.items():
            table = self._around.of(parent_type)
            by_id = {entity.id: entity for entity in table.values()}
            keys = [str(entity.fields[name]) for entity, name in users]
            parents = [table.get(key) or by_id.get(key) for key in keys]
            shared = set.intersection(*({*texts(p and p.fields.get("tags"))} for p in parents))
            if parent_type in _LOOKED_UP and shared:
                found[parent_type] = [self._masker.text(tag) for tag in sorted(shared)]
            elif parent_type in _LOOKED_UP:
                entity, name = users[0]
                hint = f"Tag the {parent_type} of others, and add `_info.default_lookup_tags`."
                self._warn(entity, name, f"decK cannot find its {name}, which others own.", hint)
        return found

    def _warn(self, entity: Entity, field: str | None, message: str, hint: str = "") -> None:
        self.findings.append(self._config.finding("warning", "deck", entity, field, message, hint))


def _parent_field(config: Config, entity: Entity) -> str | None:
    """The reference to the entity that this one is written inside, as in a dump of decK."""
    if entity.type in _ONLY_INSIDE:
        return _ONLY_INSIDE[entity.type]
    given = [name for name in kind_of(entity.type).references if name in entity.fields]
    nests = entity.type in ("routes", "plugins", "filter_chains") and len(given) == 1
    if nests and given[0] != "consumer_group" and target_of(config, entity, given[0]):
        return given[0]
    return None


def _meant_ids(config: Config) -> Iterator[str]:
    """The ids that other values depend on, though no reference shows it."""
    for plugin in config.of("plugins").values():
        settings = plugin.fields.get("config")
        if isinstance(settings, dict) and settings.get("anonymous"):
            yield str(settings["anonymous"])
    for credential in config.of("basicauth_credentials").values():
        if credential.hashed and (consumer := target_of(config, credential, "consumer")):
            yield consumer.id


def _without_nulls(value: Fields | list[object]) -> object:
    """An empty list stays, since it overrides a default."""
    if isinstance(value, list):
        return [without_nulls(item) if isinstance(item, dict) else item for item in value]
    return {
        name: _without_nulls(item) if isinstance(item, dict | list) else item
        for name, item in value.items()
        if item is not None
    }
