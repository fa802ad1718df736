"""Schemas of custom plugins for the simulator."""

_TIMEOUTS = ("connect_timeout", "send_timeout", "read_timeout")


def _old_name(rules, *new):
    return rules | {"deprecation": {"replaced_with": [{"path": [name]} for name in new]}}


_NODE = [{"ip": {"type": "string", "required": True}}, {"port": {"type": "integer"}}]
_REDIS = {
    "type": "record",
    "fields": [
        *({name: {"type": "integer", "default": 2000}} for name in _TIMEOUTS),
        {"cluster_nodes": {"type": "array", "elements": {"type": "record", "fields": _NODE}}},
    ],
    "shorthand_fields": [
        {"timeout": _old_name({"type": "integer"}, *_TIMEOUTS)},
        {
            "cluster_addresses": _old_name(
                {"type": "array", "elements": {"type": "string"}}, "cluster_nodes"
            )
        },
    ],
}
_SETTINGS = [
    {"redis": _REDIS | {"required": True}},
    {"replicas": {"type": "array", "elements": _REDIS}},
]
CACHE = {"fields": [{"config": {"type": "record", "required": True, "fields": _SETTINGS}}]}
"""Has old field names of the kinds that Kong Enterprise's Redis settings have."""
