"""Which file of a source defined each entity. It is needed when a file can no longer be read."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import PurePath

from engine.config.dependencies import Dependencies, Ref, parents_of, ref_of
from engine.config.draft import SourceFile
from engine.config.model import Config, Entity

_DEFAULTS = re.compile(rb'\bdefaults"?\s*:')
_FIELD = re.compile(r"""(\w+)"?\s*:\s*["']?([\w.~@+-]+)""")
_NAME_FIELDS = ("name", "username", "prefix")
_SCOPES = {"service": "services", "route": "routes", "consumer": "consumers"}


@dataclass(frozen=True)
class FileIndex:
    files: Mapping[Ref, str] = field(default_factory=dict)
    """An entity that is not listed is in the file of its first parent."""
    with_defaults: frozenset[str] = frozenset()
    """The files that set defaults for the entities of all files."""

    def file_of(self, ref: Ref, config: Dependencies) -> str | None:
        while ref not in self.files:
            entity = config.get(ref)
            if not entity or not (parents := parents_of(entity)):
                return None
            ref = parents[0]
        return self.files[ref]

    def to_config(self) -> Config:
        """History stores configs, so an index is stored as one."""
        listed: dict[str, list[Ref]] = {name: [] for name in self.with_defaults}
        for ref, name in sorted(self.files.items()):
            listed.setdefault(name, []).append(ref)
        return Config(
            Entity("files", name, {"entities": refs, "defaults": name in self.with_defaults})
            for name, refs in listed.items()
        )

    @classmethod
    def from_config(cls, stored: Config) -> "FileIndex":
        files = {(t, key): file.key for file in stored for t, key in file.fields["entities"]}
        return cls(files, frozenset(file.key for file in stored if file.fields["defaults"]))

    def renamed(self, names: Sequence[str]) -> "FileIndex":
        """With the names that the files have now. Each checkout may be in another folder."""
        gone = {*self.files.values(), *self.with_defaults}.difference(names)
        new = set(names).difference(self.files.values())
        by_name = defaultdict(list)
        for name in new:
            by_name[PurePath(name).name].append(name)
        now = {old: _most_alike(old, by_name[PurePath(old).name]) for old in gone}
        files = {ref: now.get(old, old) for ref, old in self.files.items()}
        return FileIndex(files, frozenset(now.get(old, old) for old in self.with_defaults))


def index_of(
    config: Config, files: Iterable[SourceFile], kept: Mapping[Ref, str | None]
) -> FileIndex:
    """`kept` has the files of the entities that were not read from these."""
    every = {ref_of(e): e.origin.file if e.origin else kept.get(ref_of(e)) for e in config}
    listed = {
        ref: name
        for entity in config
        if (name := every[ref := ref_of(entity)])
        and name != next(map(every.get, parents_of(entity)), None)
    }
    return FileIndex(listed, frozenset(file.name for file in files if sets_defaults(file)))


def sets_defaults(file: SourceFile) -> bool:
    return bool(_DEFAULTS.search(file.data))


def _most_alike(old: str, names: Sequence[str]) -> str:
    """The one file whose path ends most like it. With none, the name stays."""

    def common_steps(name: str) -> int:
        pairs = zip(PurePath(old).parts[::-1], PurePath(name).parts[::-1], strict=False)
        return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))

    shared = {name: common_steps(name) for name in names}
    most = max(shared.values(), default=0)
    best = [name for name, count in shared.items() if count == most]
    return best[0] if most and len(best) == 1 else old


def at_risk(
    unreadable: Sequence[SourceFile],
    readable: Iterable[str],
    source: Config,
    last: Dependencies,
    index: FileIndex,
) -> Iterator[tuple[Ref, str]]:
    """The entities that an unreadable file may define or guard, each with that file's name."""
    broken = [file.name for file in unreadable]
    defined, scopes = {}, {}
    for file in unreadable:
        for name, value in _FIELD.findall(file.data.decode(errors="replace")):
            if name in _NAME_FIELDS:
                defined[value] = file.name
            elif name in _SCOPES:
                scopes[_SCOPES[name], value] = file.name
    # A file that the index does not know may be an old one under a new name.
    known, present = set(index.files.values()), set(readable)
    unknown = [name for name in broken if name not in known]
    for entity in (e for e in last.config if e.key not in source.of(e.type)):
        was_in = index.file_of(ref_of(entity), last)
        if was_in in broken:
            yield ref_of(entity), str(was_in)
        elif entity.key in defined:  # It may have moved there.
            yield ref_of(entity), defined[entity.key]
        elif was_in is None or (unknown and was_in not in present):
            yield ref_of(entity), (unknown or broken)[0]
    # The file may hold the guard of something that is new in another file.
    for ref, name in scopes.items():
        if ref[1] in source.of(ref[0]) and not last.get(ref):
            yield ref, name
