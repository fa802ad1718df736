"""The top-level keys that start with `_`: settings of a document, or of the whole source."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from engine.config.draft import Document
from engine.config.finding import Finding, Severity
from engine.config.model import DEFAULT_OWNER, canonical_json
from engine.config.scalars import BOOLEANS
from engine.config.shapes import UNKNOWN
from engine.config.tree import Map, Seq
from engine.config.typos import did_you_mean
from engine.config.values import canonical, text_of

EXPORT_NOTES = "kongtui"
"""Kong refuses `_info`, so an export keeps what it needs of it under this key in `_ignore`."""

OWN_BLOCK = "Start the name of a block of your own with `x-`."

# Kong refuses "1.0", but decK takes it.
_LEGACY = {"1.0": True, "1.1": True, "2.1": True, "3.0": False, "3": False}
_DEFAULTS = {"service": "services", "route": "routes", "upstream": "upstreams", "target": "targets"}
_KEYS = (
    *("_format_version", "_transform", "_comment", "_ignore"),
    *("_info", "_plugin_configs", "_workspace", "_konnect"),
)
_INFO_KEYS = (
    *("select_tags", "defaults", "default_lookup_tags", "skip_hash_for_basic_auth"),
    *("consumer_group_policy_overrides", "include_plugin_definitions"),
)


@dataclass(frozen=True)
class Reading:
    """How to read one document."""

    document: Document
    legacy_paths: bool | None
    """None if nothing says which Kong its paths were written for."""
    hashed: bool


class Header:
    def __init__(self, documents: Sequence[Document], workspace: str | None) -> None:
        """`workspace` is the one that the config would be written to."""
        self._workspace = workspace or "default"
        self.findings: list[Finding] = []
        self.owner: tuple[str, ...] = DEFAULT_OWNER
        self.tags: tuple[str, ...] = ()
        """Added to every entity."""
        self.defaults: dict[str, Map] = {}
        self.plugin_configs: dict[str, Map] = {}
        self.elsewhere: set[str] = set()
        """References to these types may name an entity that is not in the source."""
        self.hashed_passwords = False
        self.group_overrides = False
        """Plugins inside a consumer group are the overrides of Enterprise before 3.4."""
        self._first: dict[str, tuple[str, str]] = {}
        stated = []
        for self._document in documents:
            stated.append(self._read(self._document.root))
        # In a decK folder, one file often states the version for all.
        versions = {legacy for legacy, _ in stated} - {None}
        shared = versions.pop() if len(versions) == 1 else None
        self.readings = [
            Reading(document, shared if legacy is None else legacy, hashed)
            for document, (legacy, hashed) in zip(documents, stated, strict=True)
        ]

    def _read(self, root: Map) -> tuple[bool | None, bool]:
        self._only(root, [key for key in root if key.startswith("_")], _KEYS)
        self._info(self._mapping(root, "_info"))
        configs = self._mapping(root, "_plugin_configs")
        for name in configs:
            self.plugin_configs[name] = self._mapping(configs, name)
            self._once(configs, name, f"_plugin_configs.{name}", configs[name])
        for item in root["_ignore"] if isinstance(root.get("_ignore"), Seq) else ():
            if isinstance(item, Map) and isinstance(notes := item.get(EXPORT_NOTES), Map):
                self._set_owner(notes, "owner")
                self.elsewhere.update(self._texts(notes, "elsewhere"))
        if "_konnect" in root:
            message = "`_konnect` is ignored: kongtui writes to the gateways that it is given."
            self._add("note", "konnect", root, "_konnect", message, "")
        self._check_workspace(root)
        version = root.get("_format_version")
        legacy = _LEGACY.get(text_of(version) or "")
        if version is not None and legacy is None:
            message = '`_format_version` must be "1.1", "2.1" or "3.0".'
            self._add("error", "format-version", root, "_format_version", message, 'Write "3.0".')
        return legacy, not self._flag(root, "_transform", default=True)

    def _check_workspace(self, root: Map) -> None:
        """A file does not pick the workspace, since history and pauses belong to one."""
        if root.get("_workspace") in (None, ""):
            return
        name = text_of(root["_workspace"])
        if name is None:
            self._wrong(root, "_workspace", "a name")
        elif name != self._workspace:
            message = f"`_workspace` is {name}, and kongtui would write to {self._workspace}."
            hint = f"On Kong Enterprise, give --kong-workspace {name}. Otherwise, remove it."
            self._add("error", "workspace", root, "_workspace", message, hint)

    def _info(self, info: Map) -> None:
        self._only(info, info, _INFO_KEYS)
        self.tags = self._set_owner(info, "select_tags") or self.tags
        defaults = self._mapping(info, "defaults")
        for name in self._only(defaults, defaults, tuple(_DEFAULTS)):
            if values := self._mapping(defaults, name):
                self.defaults[_DEFAULTS[name]] = values
                self._once(defaults, name, f"_info.defaults.{name}", values)
        lookups = self._mapping(info, "default_lookup_tags")
        self.elsewhere.update(name for name in lookups if self._texts(lookups, name))
        self.hashed_passwords |= self._flag(info, "skip_hash_for_basic_auth", default=False)
        self.group_overrides |= self._flag(info, "consumer_group_policy_overrides", default=False)

    def _set_owner(self, node: Map, key: str) -> tuple[str, ...]:
        if tags := tuple(sorted(set(self._texts(node, key)))):
            self.owner = tags
            self._once(node, key, "_info.select_tags", list(tags))
        return tags

    def _once(self, node: Map, key: str, name: str, value: Any) -> None:
        """A setting of the whole source may be repeated, but not changed."""
        text = self._document.text
        here = f"{text.name}:{text.lines.number(node.line_of(key))}"
        content = canonical_json(canonical(value, UNKNOWN, []))
        there, earlier = self._first.setdefault(name, (here, content))
        if earlier != content:
            message = f"`{name}` applies to the whole source, but has another value at {there}."
            self._add("error", "duplicate", node, key, message, "Keep one, or make them equal.")

    def _only(self, node: Map, keys: Iterable[str], known: tuple[str, ...]) -> list[str]:
        for key in keys:
            if key not in known and not key.startswith("x-"):
                hint = did_you_mean(key, known) or OWN_BLOCK
                self._add("error", "unknown-key", node, key, f"`{key}` is not a setting.", hint)
        return [key for key in keys if key in known]

    def _mapping(self, node: Map, key: str) -> Map:
        if isinstance(value := node.get(key), Map):
            return value
        if value not in (None, []):
            self._wrong(node, key, "a mapping")
        return Map()

    def _texts(self, node: Map, key: str) -> list[str]:
        value = node.get(key) or []
        texts = [text_of(item) for item in value] if isinstance(value, list) else [None]
        if None in texts:
            self._wrong(node, key, "a list of names")
        return [text for text in texts if text]

    def _flag(self, node: Map, key: str, *, default: bool) -> bool:
        text = text_of(node.get(key))
        if node.get(key) is not None and text not in BOOLEANS:
            self._wrong(node, key, "true or false")
        return BOOLEANS.get(text or "", default)

    def _wrong(self, node: Map, key: str, form: str) -> None:
        hint = "Check its value and the indentation below it."
        self._add("error", "structure", node, key, f"`{key}` must be {form}.", hint)

    def _add(
        self, severity: Severity, rule: str, node: Map, key: str, message: str, hint: str
    ) -> None:
        self.findings.append(
            self._document.text.at(node.line_of(key), severity, rule, message, hint)
        )
