"""The first step of loading: from bytes to documents, without any schema."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from engine.config.finding import Finding, worst_first
from engine.config.kinds import CHILDREN
from engine.config.mask import MASK
from engine.config.origin import Text
from engine.config.problem import MAX_ENTITIES as MAX_ENTITIES
from engine.config.problem import Problem, encoding_problem, too_many
from engine.config.template import Expander, Lines
from engine.config.tree import Map, Seq, TreeReader, strings
from engine.errors import BadInput
from engine.text import decoded

MAX_BYTES = 128 * 2**20
_LISTED = 50
# JSON strings may hold surrogate pairs and characters that YAML refuses or takes for line breaks.
_JSON_ONLY = re.compile(
    r"\\\\|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|[\x7f-\x9f\u2028\u2029]"
)


@dataclass(frozen=True)
class SourceFile:
    name: str
    data: bytes


class Unreadable(BadInput):
    """A source that cannot be read as config."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = worst_first(findings)
        lines = [f"{finding.place}: {finding.message}" for finding in self.findings[:_LISTED]]
        if len(self.findings) > _LISTED:
            lines.append(f"... and {len(self.findings) - _LISTED} more.")
        hints = list(dict.fromkeys(finding.hint for finding in self.findings))
        super().__init__("\n".join(lines), " ".join(hints[:3]))


@dataclass(frozen=True)
class Document:
    text: Text
    root: Map
    has_braces: bool
    """False if no value can hold a placeholder, which saves looking for one."""

    def tables(self) -> Iterator[tuple[str, Any, int]]:
        """Each top-level key that should hold entities, with its value and line."""
        for (name, items), line in zip(self.root.items(), self.root.lines, strict=True):
            if not name.startswith(("_", "x-")):
                yield name, items, line


@dataclass(frozen=True)
class Draft:
    documents: tuple[Document, ...]
    from_env: Mapping[str, str]
    plugins: frozenset[str]


def parse(files: Sequence[SourceFile], env: Mapping[str, str]) -> Draft:
    room = MAX_BYTES - sum(len(file.data) for file in files)
    if room < 0:
        largest = max(files, key=lambda file: len(file.data))
        message = f"The config is over the limit of {MAX_BYTES // 2**20} MB."
        hint = "Check that the source holds only Kong config."
        raise Unreadable([Finding("error", "limit", message, hint, file=largest.name)])
    expander, reader = Expander(env, room), TreeReader()
    documents: list[Document] = []
    findings: list[Finding] = []
    for file in files:
        documents += _read(file, expander, reader, findings)
    if findings:
        raise Unreadable(findings)
    inventory = _Inventory()
    for document in documents:
        for entity_type, items, line in document.tables():
            inventory.add(entity_type, items)
            if inventory.entities > MAX_ENTITIES:
                raise Unreadable([document.text.finding(too_many(line))])  # Aliases add them.
    return Draft(tuple(documents), expander.values(), frozenset(inventory.plugins))


def _read(
    file: SourceFile, expander: Expander, reader: TreeReader, findings: list[Finding]
) -> list[Document]:
    as_written = Text(file.name, Lines())
    try:
        content = decoded(file.data)
    except UnicodeDecodeError as error:
        problem = encoding_problem(error.reason, error.object[: error.start])
        findings.append(as_written.finding(problem))
        return []
    content, lines, problems = expander.expand(content)
    findings += map(as_written.finding, problems)
    if re.match(r'\s*\{\s*"', content):
        content = _JSON_ONLY.sub(_yaml_escape, content.lstrip("\t"))
    roots, problems = reader.read(content)
    text, documents = Text(file.name, lines), []
    has_braces, has_mask = "${" in content or "{{" in content, MASK in content
    for line, root in roots:
        if mistake := _wrong_kind_of_file(root, line):
            problems.append(mistake)
            continue
        documents.append(Document(text, root, has_braces))
        if has_mask:
            problems += _masked(root)
    findings += map(text.finding, problems)
    return documents


def _yaml_escape(found: re.Match[str]) -> str:
    if found[0] == "\\\\":
        return found[0]
    if len(found[0]) == 1:
        return f"\\u{ord(found[0]):04x}"
    pair = bytes.fromhex(found[0].replace("\\u", ""))
    return f"\\U{ord(pair.decode('utf-16-be')):08x}"


def _wrong_kind_of_file(root: Any, line: int) -> Problem | None:
    if not isinstance(root, Map):
        message = "This is not a Kong config, which is a mapping with keys such as `services:`."
        hint = "Check that this is the right file."
    elif "apiVersion" in root and "kind" in root:
        message = "This is a Kubernetes manifest, not a Kong config."
        hint = "Give the Kong file itself, or `configmap:NS/NAME` or `secret:NS/NAME` to read one."
    elif "openapi" in root or "swagger" in root:
        message = "This is an OpenAPI document, not a Kong config."
        hint = "Convert it with `deck file openapi2kong`."
    else:
        return None
    return Problem("not-kong-config", line, message, hint)


def _masked(root: Map) -> Iterator[Problem]:
    message = "A secret is masked here, so this export cannot be used as config."
    hint = "Export again with --show-secrets, or fill in the real value."
    for line in sorted({line for line, string in strings(root) if MASK in string}):
        yield Problem("masked", line, message, hint)


class _Inventory:
    def __init__(self) -> None:
        self.plugins: set[str] = set()
        self.entities = 0

    def add(self, entity_type: str, items: Any) -> None:
        if not isinstance(items, Seq) or not items or self.entities > MAX_ENTITIES:
            return
        self.entities += len(items)
        children = CHILDREN.get(entity_type, ())
        for item in items:
            if isinstance(item, Map):
                if entity_type == "plugins" and isinstance(item.get("name"), str):
                    self.plugins.add(item["name"])
                for child in children:
                    if child in item:
                        self.add(child, item[child])
