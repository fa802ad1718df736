"""Which plugins a request meets, and what each does to it. Start with `chain`."""

from typing import Any

from engine.config.model import Entity

SCOPES = ("route", "service", "consumer", "consumer_group")

Settings = dict[str, Any]


def name_of(plugin: Entity) -> str:
    return str(plugin.fields.get("name"))


def scope_of(plugin: Entity) -> str:
    """`global`, or the scopes that are set, such as `route` or `route+consumer`."""
    return "+".join(name for name in SCOPES if plugin.fields.get(name)) or "global"


def settings_of(plugin: Entity) -> Settings:
    config = plugin.fields.get("config")
    return config if isinstance(config, dict) else {}
