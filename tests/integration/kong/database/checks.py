"""What must be true of a database, worked out from its rows alone."""

import hashlib

from engine.config.kinds import KINDS
from tests.integration.kong.database.rig import OWNED

_FORM = ("protocols", "paths", "hosts", "sources", "destinations", "expression", "service")


def assert_has(rows, tables):
    """The rows that are ours are exactly the entities of a flat config."""
    for entity_type in KINDS:
        left = [row for row in rows[entity_type].values() if OWNED[0] in (row["tags"] or ())]
        wanted = sorted(tables.get(entity_type, ()), key=lambda e: ("id" not in e, -len(e)))
        for entity in wanted:
            found = next((row for row in left if _is(entity_type, entity, row, rows)), None)
            assert found, f"{entity} is not among {left}"
            left.remove(found)
        assert left == []


def _is(entity_type, entity, row, rows):
    entity, row = dict(entity), dict(row)
    if set(entity.pop("tags", ())) | set(OWNED) != set(row["tags"]):
        return False
    entity.setdefault(KINDS[entity_type].name, None)
    if "password" in entity:
        salted = entity["password"] + row["consumer"]["id"]
        entity["password"] = hashlib.sha1(salted.encode()).hexdigest()
    for name, parent_type in KINDS[entity_type].references.items():
        parent = rows[parent_type][row[name]["id"]] if row.get(name) else {}
        row[name] = parent.get(KINDS[parent_type].name) or parent.get("id")
        entity.setdefault(name, None)
    return _within(entity, row)


def _within(given, held):
    if isinstance(given, dict):
        return all(_within(value, held.get(name)) for name, value in given.items())
    return given == held


def is_parked(route):
    return "kongtui.invalid" in str(route) or "255.255.255.255" in str(route["sources"])


def guards_of(route, state):
    return {
        (plugin["name"], str(plugin["consumer"]), protocol)
        for plugin in state["plugins"].values()
        if plugin["enabled"]
        and plugin["route"] in (None, {"id": route["id"]})
        and plugin["service"] in (None, route["service"])
        for protocol in set(plugin["protocols"]) & set(route["protocols"])
    }


def assert_never_open(moments, *ends):
    """At each moment, a route that can match is as in one of `ends`, with its plugins there."""
    for number, moment in enumerate(moments):
        for route in moment["routes"].values():
            assert is_parked(route) or any(
                (there := end["routes"].get(route["id"]))
                and all(there.get(name) == route.get(name) for name in _FORM)
                and guards_of(there, end) <= guards_of(route, moment)
                for end in ends
            ), f"open after write {number}: {route}"
