"""The git commit that a source was read from."""

import msgspec


class Commit(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    author: str
    subject: str
    dirty: bool = False
    """The source's files differed from the commit."""

    @property
    def short(self) -> str:
        """As `git describe --dirty` writes it."""
        return self.id[:7] + "-dirty" * self.dirty

    def __str__(self) -> str:
        return f'{self.short} "{self.subject}"'
