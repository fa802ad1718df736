"""Checks of a source that need no gateway: references, duplicates and likely mistakes."""

import re
from bisect import bisect_left
from collections.abc import Collection, Hashable, Iterable, Iterator
from functools import cache
from typing import Any

from engine.config.hashes import PASSWORD_HASH
from engine.config.kinds import KINDS, kind_of
from engine.config.link import Linker
from engine.config.mask import is_secret_header, is_secret_name
from engine.config.model import Config, canonical_json
from engine.config.remarks import PLACEHOLDER, Remark, placeholder_in
from engine.config.rows import Row
from engine.config.typos import did_you_mean

_SUGGESTIONS = 50
_NEIGHBOURS = 100
_ADDRESS_NAME = re.compile(r"(hosts?|host_header|ur[il]s?|endpoint|target|snis)$")
_ADDRESS_FIELDS = {("services", "path"), ("upstreams", "name"), ("snis", "name")}


def references(linker: Linker, elsewhere: Collection[str]) -> Iterator[Remark]:
    names = cache(lambda target: sorted(linker.names[target]))
    suggested: dict[tuple[str, str], str] = {}
    for miss in linker.misses:
        row, given, target = miss.row, miss.given, miss.target
        singular = KINDS[target].singular
        if row.parent and row.parent.type == target:
            message = f"It is written inside one {singular}, but names another, `{given}`."
            hint = f"Remove `{miss.field}`, or move the entity."
            yield Remark("error", "ambiguous", row, miss.field, message, hint)
        elif target not in elsewhere:
            # Comparing with every name would take seconds in a large config.
            if (target, given) not in suggested and len(suggested) < _SUGGESTIONS:
                at = bisect_left(names(target), given)
                near = names(target)[max(at - _NEIGHBOURS, 0) : at + _NEIGHBOURS]
                suggested[target, given] = did_you_mean(given, near)
            hint = suggested.get((target, given)) or (
                f"Add it, or list `{target}` in `_info.default_lookup_tags` if others own it."
            )
            message = f"There is no {singular} `{given}` in this config."
            yield Remark("error", "reference", row, miss.field, message, hint)
    # Kong takes these as plain text, and looks them up only when a request comes.
    if "ca_certificates" not in elsewhere:
        yield from _unknown_cas(linker)
    if "consumers" not in elsewhere:
        yield from _unknown_anonymous(linker)


def _unknown_anonymous(linker: Linker) -> Iterator[Remark]:
    for row in linker.tables["plugins"]:
        config = row.fields.get("config")
        given = config.get("anonymous") if isinstance(config, dict) else None
        if not given or not isinstance(given, str) or given in linker.names["consumers"]:
            continue
        if given.lower() not in linker.ids("consumers"):
            message = f"There is no consumer `{given}` in this config."
            hint = "Add it, unless the gateway has it. Without it, anonymous requests get a 500."
            yield Remark("warning", "reference", row, "config.anonymous", message, hint)


def _unknown_cas(linker: Linker) -> Iterator[Remark]:
    for row in linker.tables["services"]:
        if isinstance(ids := row.fields.get("ca_certificates"), list):
            for missing in (i for i in ids if str(i).lower() not in linker.ids("ca_certificates")):
                message = f"There is no ca_certificate with the id `{missing}` in this config."
                hint = "Add it with that `id`, unless the gateway has it already."
                yield Remark("warning", "reference", row, "ca_certificates", message, hint)


def duplicates(linker: Linker, config: Config) -> Iterator[Remark]:
    for row, kept in linker.repeats:
        place = f"{row.origin.file}:{row.origin.line_of('name')}" if row.origin else ""
        message = f"It is written again at {place}, with the same settings. It counts once."
        yield Remark("warning", "duplicate", kept, "name", message, "Remove one of the two.")
    for entity_type, rows in linker.tables.items():
        reported: set[Row] = set()
        groups = [(g, _values(rows, g)) for g in kind_of(entity_type).unique]
        if any("id" in row.fields for row in rows) or len(config.of(entity_type)) < len(rows):
            groups.append((("id",), ((row, row.entity().id.lower()) for row in rows)))
        for group, values in groups:
            seen: dict[Hashable, Row] = {}
            for row, value in values:
                first = seen.setdefault(value, row)
                if first is not row and row not in reported:
                    reported.add(row)
                    yield _duplicate(row, first, group, config)


def _values(rows: Iterable[Row], group: tuple[str, ...]) -> Iterator[tuple[Row, Hashable]]:
    for row in rows:
        values = tuple(map(row.fields.get, group))
        if any(values):
            simple = not any(isinstance(value, dict | list) for value in values)
            yield row, values if simple else canonical_json(values)


def _duplicate(row: Row, first: Row, group: tuple[str, ...], config: Config) -> Remark:
    """Names the fields and not their values, which may be a credential's key."""
    references = kind_of(row.type).references
    field = next((name for name in group if name not in references), group[0])
    what = "`name` and scope" if group == KINDS["plugins"].identity else f"`{field}`"
    place = f"{first.origin.file}:{first.origin.line_of(field)}" if first.origin else ""
    own, other = config.label(row.entity()), config.label(first.entity())
    if kind_of(row.type).name == field or own == other:
        message = f"{other} is defined twice, first at {place}."
    else:
        message = f"{own} has the same {what} as {other}, at {place}."
    return Remark("error", "duplicate", row, field, message, "Remove or change one of the two.")


def passwords(rows: Iterable[Row], without_id: Collection[str]) -> Iterator[Remark]:
    """Kong accepts each of these mistakes, and then refuses every login.

    `without_id` has the keys of the consumers whose id the source does not state.
    """
    for row in rows:
        if not isinstance(password := row.fields.get("password"), str):
            continue
        no_salt = row.fields.get("consumer") in without_id
        if row.hashed and not PASSWORD_HASH.fullmatch(password):
            message = "The file says that passwords are hashed, but this one is not a hash."
            hint = "Move the credential to a file without `_transform: false`."
        elif no_salt and PASSWORD_HASH.fullmatch(password):
            message = (
                "The password looks like a hash, and its consumer has no `id`. "
                "A hash works only with the id that it was made for."
            )
            hint = (
                "Dump again with `deck gateway dump --with-id`, and add `_transform: false`. "
                "Without the ids, logins fail on any gateway except the one that was dumped."
            )
        elif not row.hashed and PASSWORD_HASH.fullmatch(password):
            message = "The password looks like a hash from a dump, and would be hashed again."
            hint = "If it is one, add `_transform: false` to the file. Keep the consumer's id."
        else:
            continue
        yield Remark("warning", "password-hash", row, "password", message, hint)


def placeholders(rows: Iterable[Row]) -> Iterator[Remark]:
    for row in rows:
        is_credential = row.type != "plugins" and "consumer" in kind_of(row.type).references
        for path, name, text in _texts(row.fields, "", ""):
            if PLACEHOLDER.search(text) and (
                (is_credential and name not in ("consumer", "tags"))
                or (row.type, path) in _ADDRESS_FIELDS
                or _ADDRESS_NAME.search(name)
                or "://" in text
                or is_secret_name(name)
                or is_secret_header(text.partition(":")[0])
            ):
                yield placeholder_in(row, path)


def _texts(value: Any, path: str, name: str) -> Iterator[tuple[str, str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _texts(item, f"{path}.{key}" if path else key, key)
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, path, name)
    elif isinstance(value, str) and "{" in value:
        yield path, name, value
