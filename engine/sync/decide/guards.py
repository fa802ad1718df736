"""A source that was half read looks like a wish to delete much."""

from engine.config.finding import Finding
from engine.config.model import Config

HANDFUL = 5


def delete_guard(before: Config, after: Config) -> Finding | None:
    for entity_type in ("routes", "consumers"):
        had = before.of(entity_type)
        count = len(had.keys() - after.of(entity_type).keys())
        if count > HANDFUL and 3 * count > len(had):
            message = f"this would delete {count} of {len(had)} {entity_type}"
            return Finding("error", "mass-delete", message, _GUARD_HINT)
    return None


_GUARD_HINT = (
    "Check that the source is whole. If it is, confirm by typing, or give --allow-deletes."
)
EMPTY_SOURCE = Finding("error", "empty-source", "the source has no entities", _GUARD_HINT)


def last_route_guard(before: Config, after: Config) -> Finding | None:
    """For auto-sync, where nobody has seen the plan."""
    if not before.of("routes") or after.of("routes"):
        return None
    return Finding("error", "mass-delete", "this would leave no route", _GUARD_HINT)
