"""Partials: blocks of plugin config, such as Redis settings, that Kong Enterprise shares.

A plugin lists its partials as decK does: `partials: [{name or id, path}]`. Kong's own format has
a table of links instead.
"""

from collections.abc import Iterable

from engine.config.model import Config, Entity, Fields

PARTIAL_LINKS = "plugins_partials"


def links_of(plugin: Fields) -> list[Fields]:
    listed = plugin.get("partials")
    return [link for link in listed if isinstance(link, dict)] if isinstance(listed, list) else []


def named_in(link: Fields) -> str:
    return str(link.get("name") or link.get("id"))


def partial_of(link: Fields, config: Config) -> Entity | None:
    """None if the partial is someone else's."""
    partials, name = config.of("partials"), named_in(link)
    return partials.get(name) or next((p for p in partials.values() if p.id == name), None)


def take_links(plugins: Iterable[Fields], config: Config) -> list[Fields]:
    """Takes `partials` out of rows that have their ids, and gives the rows of Kong's table."""
    rows = []
    for plugin in (plugin for plugin in plugins if "partials" in plugin):
        for link in links_of(plugin):
            partial = partial_of(link, config)
            row = {"plugin": plugin["id"], "partial": partial.id if partial else named_in(link)}
            rows.append(row | {"path": link["path"]} if "path" in link else row)
        del plugin["partials"]
    return rows
