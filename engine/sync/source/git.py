"""Which commit a source's files are from. It reads the repository itself, and runs no program."""

import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from engine.config.load import SourceFile
from engine.history.commit import Commit
from engine.sync.source.files import SUFFIXES
from engine.tasks import log

if TYPE_CHECKING:
    from dulwich.repo import Repo

_LONGEST = 120


def commit_of(specs: Sequence[str], files: Sequence[SourceFile]) -> Commit | None:
    """Of the work tree that holds the first of these paths, if one does."""
    paths = [Path(os.path.realpath(spec)) for spec in specs]
    folders = (folder for path in paths for folder in (path, *path.parents))
    root = next((folder for folder in folders if os.path.exists(folder / ".git")), None)
    if root is None:
        return None
    from dulwich.repo import Repo  # Slow to import, and many sources are in no work tree.

    read = {Path(os.path.realpath(file.name)): file.data for file in files}
    try:
        with Repo(str(root)) as repo:
            return _head(repo, root, paths, read)
    except Exception as error:  # No fault of a repository may stop a push.
        log.debug("The commit of %s could not be read: %r", root, error)
        return None


def _head(repo: "Repo", root: Path, paths: Sequence[Path], read: Mapping[Path, bytes]) -> Commit:
    from dulwich.objects import Commit as GitCommit

    head = repo[repo.head()]
    assert isinstance(head, GitCommit)
    committed = {
        path: content
        for start in {*paths, *read}
        if start.is_relative_to(root)
        for path, content in _files_at(repo, head.tree, root, start)
    }
    # git may check a file out with other line ends than it stores.
    was, now = (
        {path: data.replace(b"\r\n", b"\n") for path, data in side.items()}
        for side in (committed, read)
    )

    def text(data: bytes) -> str:
        lines = data.decode((head.encoding or b"utf-8").decode(), "replace").strip().splitlines()
        return lines[0][:_LONGEST] if lines else ""

    return Commit(
        id=head.id.decode(), author=text(head.author), subject=text(head.message), dirty=was != now
    )


def _files_at(repo: "Repo", tree: bytes, root: Path, start: Path) -> Iterator[tuple[Path, bytes]]:
    """What the commit has at a path: one file, or the files of a folder that a source takes."""
    from dulwich.object_store import iter_tree_contents, tree_lookup_path
    from dulwich.objects import ObjectID

    inside = b"/".join(map(os.fsencode, start.relative_to(root).parts))
    try:
        mode, found = tree_lookup_path(repo.__getitem__, ObjectID(tree), inside)
    except KeyError:
        return
    if stat.S_ISREG(mode):
        yield start, repo[found].as_raw_string()
    elif stat.S_ISDIR(mode):
        for entry in iter_tree_contents(repo.object_store, found):
            name = Path(os.fsdecode(entry.path))
            hidden = any(part.startswith(".") for part in name.parts)
            if stat.S_ISREG(entry.mode) and name.suffix.lower() in SUFFIXES and not hidden:
                yield start / name, repo[entry.sha].as_raw_string()
