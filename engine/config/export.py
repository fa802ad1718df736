"""A config as a Kong file, which both Kong 3 and the loader read back as the same config."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from engine.config.hashes import HASHED_FIELD, stored_form
from engine.config.header import EXPORT_NOTES
from engine.config.kinds import CHILDREN, KINDS, kind_of
from engine.config.link import identity_key
from engine.config.model import DEFAULT_OWNER, Config, Entity, Fields
from engine.config.partials import PARTIAL_LINKS, links_of, partial_of, take_links
from engine.config.references import readable
from engine.config.rows import holds_hash
from engine.config.scalars import BOOLEANS
from engine.config.secrets import Masker
from engine.config.shapes import Shape
from engine.config.template import OPEN

_MASKED = "# Secrets are masked. To get a file that can be pushed, export with --show-secrets.\n"
# No YAML reader takes text that starts like this for a number or a date.
_SAFE_START = re.compile(r"_?[A-Za-z/]|~/")
_WORDS = {word.lower() for word in BOOLEANS} | {"y", "n", "null"}
_FIRST = ("name", "username", "prefix", "id", "service", "route", "consumer", "upstream")
_NO_FOLDING = 2**30


def export(config: Config, masker: Masker) -> str:
    hashed = any(entity.hashed for entity in config)
    document: Fields = {"_format_version": "3.0"}
    if hashed:
        document["_transform"] = False
    if notes := _notes(config, masker):
        document["_ignore"] = [{EXPORT_NOTES: notes}]
    for entity_type, table in config.tables.items():
        document[entity_type] = [_shown(e, _row(e, config, hashed), masker) for e in table.values()]
    if links := take_links(document.get("plugins", ()), config):
        document[PARTIAL_LINKS] = links
    for consumer in document.get("consumers", ()) if hashed else ():
        if "id" not in consumer and (key := consumer.get("username")) in config.of("consumers"):
            consumer["id"] = config.of("consumers")[key].id  # It is the salt of its passwords.
    text = dump(document)
    return text if masker.show else _MASKED + text


def to_yaml(fields: Fields) -> str:
    return _emit(ordered(fields))


def _notes(config: Config, masker: Masker) -> Fields:
    elsewhere = {
        target
        for entity in config
        for name, target in kind_of(entity.type).references.items()
        if name in entity.fields and entity.fields[name] not in config.of(target)
    }
    links = (link for plugin in config.of("plugins").values() for link in links_of(plugin.fields))
    if not all(partial_of(link, config) for link in links):
        elsewhere.add("partials")
    owner = [masker.text(tag) for tag in config.owner] if config.owner != DEFAULT_OWNER else []
    return {k: v for k, v in {"owner": owner, "elsewhere": sorted(elsewhere)}.items() if v}


def _row(entity: Entity, config: Config, hashed: bool) -> Fields:
    fields = readable(config, entity).fields
    if entity.type in KINDS and not entity.named and _needs_id(entity):
        fields["id"] = entity.id
    # `_transform: false` covers the whole file, so with one hash in it, all must be hashes.
    if hashed and not entity.hashed and holds_hash(entity.type, fields):
        name = HASHED_FIELD[entity.type]
        fields[name] = stored_form(str(fields[name]), entity, config)
    return fields


def _shown(entity: Entity, row: Fields, masker: Masker) -> Fields:
    row = masker.value(entity, (), row)
    if entity.type == "plugins":
        row = _with_shorthands(row, masker.shapes.of("plugins", entity.fields.get("name")))
    return ordered(row)


def _with_shorthands(record: Any, shape: Shape) -> Any:
    """Every Kong 3 takes `redis_host`, and only the later ones take `redis.host`."""
    if not isinstance(record, dict) or not shape.fields:
        return record
    record = {name: _with_shorthands(value, shape.child(name)) for name, value in record.items()}
    for old, path in shape.moves.items():
        for value in _take(record, path):
            record[old] = value
    return record


def _take(record: Any, path: tuple[str, ...]) -> list[Any]:
    """Removes the value at a path if there is one, and the records that this leaves empty."""
    name, *rest = path
    if not isinstance(record, dict) or name not in record:
        return []
    if not rest:
        return [record.pop(name)]
    taken = _take(record[name], tuple(rest))
    if taken and not record[name]:
        del record[name]
    return taken


def _needs_id(entity: Entity) -> bool:
    """Whether others may refer to it, or only its id distinguishes it from an equal entity."""
    if CHILDREN[entity.type] or entity.type == "partials" or "partials" in entity.fields:
        return True
    return entity.key != identity_key(entity.type, entity.fields)


def ordered(fields: Fields) -> Fields:
    first = {name: fields[name] for name in _FIRST if name in fields}
    return first | {name: _sorted(fields[name]) for name in sorted(fields) if name not in first}


def _sorted(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _sorted(value[name]) for name in sorted(value)}
    return [_sorted(item) for item in value] if isinstance(value, list) else value


def dump(document: Fields) -> str:
    """As a file. With an escape, `${{` is not taken for a variable when the file is loaded."""
    return _emit(document).replace(OPEN, "\\x24" + OPEN[1:])


def _emit(document: Fields) -> str:
    """Emitting events is several times faster than `yaml.dump`, and sets the quoting exactly."""

    def stream() -> Iterator[yaml.Event]:
        yield from (yaml.StreamStartEvent(), yaml.DocumentStartEvent())
        yield from _events(document)
        yield from (yaml.DocumentEndEvent(), yaml.StreamEndEvent())

    return str(yaml.emit(stream(), Dumper=yaml.CSafeDumper, allow_unicode=True, width=_NO_FOLDING))


def _events(value: Any) -> Iterator[yaml.Event]:
    if isinstance(value, Mapping):
        yield yaml.MappingStartEvent(None, None, True)
        for name, item in value.items():
            yield _scalar(name)
            if isinstance(item, dict | list):
                yield from _events(item)
            else:
                yield _scalar(item)
        yield yaml.MappingEndEvent()
    elif isinstance(value, list):
        yield yaml.SequenceStartEvent(None, None, True)
        for item in value:
            yield from _events(item)
        yield yaml.SequenceEndEvent()
    else:
        yield _scalar(value)


def _scalar(value: Any) -> yaml.ScalarEvent:
    if not isinstance(value, str):
        text = "null" if value is None else repr(value).lower()
        return yaml.ScalarEvent(None, None, (True, False), text)
    if OPEN in value or not value.replace("\n", "").isprintable():
        style = '"'
    elif "\n" in value:
        style = "|"
    elif _SAFE_START.match(value) and value.lower() not in _WORDS:
        style = None
    else:
        style = "'" if "\\" in value else '"'
    return yaml.ScalarEvent(None, None, (True, True), value, style=style)
