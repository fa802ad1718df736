"""A plugin together with its partials. Kong puts each one's config into the plugin's, at a path.

A path that ends in `[]` adds the config to a list. Any other path replaces what is there.
"""

from collections.abc import Iterator
from typing import Any

from engine.compat.defaults import OMIT, field_at, filled, is_empty, value_at
from engine.compat.lineage import Path
from engine.compat.problem import Problem, error, listed, warning
from engine.compat.renames import has_room, with_value, without_value
from engine.config.model import Config, Entity, Fields, canonical_json
from engine.config.partials import links_of, named_in, partial_of
from engine.config.schema import Field
from engine.config.values import equal


def settled(plugin: Fields, config: Config, schema: Field | None, found: list[Problem]) -> Fields:
    """The plugin without the settings that its partials supply, and without their default paths."""
    usual = [paths[0] for paths in _supported(schema).values() if len(paths) == 1]
    for link, partial, path in _places(plugin, config, schema):
        if path:
            plugin = _without_supplied(plugin, partial, path, schema, found)
        if partial and _supported(schema) and _type(partial) not in _supported(schema):
            text = f"names {named_in(link)}, whose type is {_type(partial)}, which it does not take"
            hint = f"Use a partial of type {listed(_supported(schema), 'or')}."
            found.append(error("invalid-value", "partials", text, hint))
    links = [
        {name: value for name, value in link.items() if name != "path" or value not in usual}
        for link in links_of(plugin)
    ]
    # The order matters only between those that add to one list.
    if not any(path and path.endswith("[]") for _, _, path in _places(plugin, config, schema)):
        links.sort(key=canonical_json)
    return plugin if links == plugin.get("partials") else {**plugin, "partials": links}


def with_paths(plugin: Fields, config: Config, schema: Field | None) -> Fields:
    """With the path of each partial written out, where it is known."""
    places = _places(plugin, config, schema)
    links = [{**link, "path": path} if path else link for link, _, path in places]
    return {**plugin, "partials": links}


def merged(plugin: Fields, config: Config, schema: Field | None) -> Fields | None:
    """The plugin as Kong checks and runs it. None if a partial's config or path is not known."""
    whole = {name: value for name, value in plugin.items() if name != "partials"}
    for _, partial, path in _places(plugin, config, schema):
        if not partial or not path or not has_room(whole, _steps(path)):
            return None
        supplied = partial.fields.get("config", {})
        if path.endswith("[]"):
            own = value_at(whole, _steps(path), None)
            supplied = [*own, supplied] if isinstance(own, list) else [supplied]
        whole = with_value(whole, _steps(path), supplied)
    return whole


def _places(
    plugin: Fields, config: Config, schema: Field | None
) -> Iterator[tuple[Fields, Entity | None, str | None]]:
    """Each link with its partial and its path, as far as they are known."""
    supported = _supported(schema)
    for link in links_of(plugin):
        partial = partial_of(link, config)
        every = [path for paths in supported.values() for path in paths]
        paths = supported.get(_type(partial), []) if partial else every
        path = link.get("path") or (paths[0] if len(paths) == 1 else None)
        yield link, partial, path and str(path)


def _without_supplied(
    plugin: Fields, partial: Entity | None, path: str, schema: Field | None, found: list[Problem]
) -> Fields:
    steps = _steps(path)
    own, field = value_at(plugin, steps), field_at(schema, steps)
    if own is OMIT:
        return plugin
    supplied = partial.fields.get("config", {}) if partial else OMIT
    if not path.endswith("[]"):
        if partial and not is_empty(own) and not _alike(field, own, supplied):
            text = f"is replaced by the partial {partial.fields.get('name', partial.id)}"
            found.append(warning("no-effect", path, text, "Remove it, or the partial.", ""))
        return without_value(plugin, steps)
    if not isinstance(own, list):
        return plugin
    rest = [item for item in own if not _alike(field and field.elements, item, supplied)]
    return with_value(plugin, steps, rest) if rest else without_value(plugin, steps)


def _alike(field: Field | None, one: Any, other: Any) -> bool:
    return equal(filled(field, one), filled(field, other)) if field else equal(one, other)


def _supported(schema: Field | None) -> dict[str, list[str]]:
    """A type of partial -> the paths at which this plugin takes it."""
    return dict(schema.rules.get("supported_partials") or {}) if schema else {}


def _type(partial: Entity) -> str:
    return str(partial.fields.get("type"))


def _steps(path: str) -> Path:
    return tuple(path.removesuffix("[]").split("."))
