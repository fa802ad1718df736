"""All that is remembered about a fleet, except config bodies and events. One small document."""

from typing import Literal

import msgspec

from engine.history.commit import Commit

FORMAT = 1
Outcome = Literal["valid", "rejected", "reverted", "observed"]
Gap = Literal["", "missed", "unwatched"]

KEPT_REVISIONS = 100
KEPT_HASHES = 4000
KEPT_HELD = 200
KEPT_EVENTS = 2000
ALL_OF = "all of "
"""Before a database's name, it stands for the whole database. No gateway has such a name."""


class Override(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One edit of one entity, which is laid over each later push of a source.

    Its values are in the config of the revision that has it, so the ledger holds no secret.
    """

    type: str
    key: str
    """In the config under the overrides."""
    paths: tuple[tuple[str, ...], ...]
    adds: bool = False
    moved_to: str | None = None
    """The entity's key in the revision's own config, if the edit changed it."""
    name: str
    shown: str
    """Its fields and their values, as JSON. This and `name` are masked."""
    who: str
    time: float
    why: str = ""
    file: str | None = None
    line: int | None = None
    """Where the entity was when a source was last at hand."""


class Held(msgspec.Struct, frozen=True, kw_only=True):
    """An entity, or a file, of the source that isolation holds back. Its text is masked."""

    type: str
    name: str
    kept: Literal["last-valid", "absent"]
    because: str
    since: float


class Revision(msgspec.Struct, frozen=True, kw_only=True):
    number: int
    digest: str | None
    """Names its body. None for an attempt whose source could not be read as a config."""
    outcome: Outcome
    origin: str
    time: float
    author: str
    entities: int
    message: str = ""
    problem: str = ""
    """Why it was rejected, masked."""
    pushed: bool = False
    """kongtui sent it, so a gateway that still runs it is behind rather than drifted."""
    trial: bool = False
    landed: int = 0
    """Its place in the order in which revisions became the fleet's config; 0 if it never did."""
    judged: int = 0
    """Its place in the order in which outcomes were given. The last verdict on a body holds."""
    databases: tuple[str, ...] = ()
    """If it was read from databases, those: the only ones that it may be sent to."""
    series: int | None = None
    """The first of a run of observed revisions that differ only in upstream targets."""
    from_controller: bool = False
    """It was seen on a gateway, with the Ingress Controller's tags."""
    changes: tuple[str, ...] = ()
    """A masked line for each Kubernetes object that it changed."""
    gap: Gap = ""
    """Just before it, a config was replaced before it could be read, or nobody was watching."""
    returns: int | None = None
    """The reverted revision whose change it brings back."""
    noticed_by: str = ""
    """Who saw it on a gateway. Its author is then unknown."""
    overrides: tuple[Override, ...] = ()
    base: str | None = None
    """The digest of the config under its overrides. None if that is its own."""
    files: str | None = None
    """If its source had several files, the digest of a body that says which file had what."""
    held: tuple[Held, ...] = ()
    """The first few of what was held back of its source."""
    held_count: int = 0
    parent: int | None = None
    """The fleet's last valid revision when this one was made."""
    commit: Commit | None = None
    summary: str = ""
    """What it changed, masked. Empty until someone has asked."""
    worst: str = ""
    """The worst kind of impact that it had on a request."""

    @property
    def of_others(self) -> bool:
        """It records what others did to a database, and is never sent."""
        return any(name.startswith(ALL_OF) for name in self.databases)

    @property
    def source_digest(self) -> str | None:
        """What to compare a source with."""
        return self.base or self.digest

    @property
    def head(self) -> int:
        """The revision of the real change, whatever upstream targets have done since."""
        return self.series or self.number

    @property
    def by(self) -> str:
        """Its author, for people."""
        return f"{self.author} (noticed by {self.noticed_by})" if self.noticed_by else self.author

    def fits(self, database: str | None) -> bool:
        return not self.databases or database in self.databases


class Pause(msgspec.Struct, frozen=True):
    who: str
    time: float
    reason: str
    until: float | None = None
    trial: bool = False
    """kongtui made it for a trial, and lifts it if the whole fleet gets that config."""
    revert: bool = False
    """kongtui made it for a revert, and lifts it if a controller overwrites that."""


class Intent(msgspec.Struct, frozen=True):
    """A rollout under way. One that is found with the lock free did not finish."""

    revision: int
    who: str
    time: float


class Following(msgspec.Struct, frozen=True):
    """What auto-sync has done with its source, so that a restart is not a change of it."""

    source: str
    who: str
    handled: str | None = None
    """The digest of the last version that it rolled out or passed over."""
    waiting: str = ""
    """The change that a pause holds back, for people."""
    stopped: bool = False


class Event(msgspec.Struct, frozen=True, kw_only=True):
    time: float
    who: str
    action: str
    outcome: str
    text: str
    gateways: tuple[str, ...] = ()
    revision: int | None = None
    why: str = ""


class Ledger(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    revisions: list[Revision] = []
    """Oldest first."""
    wanted: int | None = None
    last_valid: int | None = None
    pause: Pause | None = None
    gateway_pauses: dict[str, Pause] = {}
    hashes: dict[str, str] = {}
    """A gateway's build and config hash -> the digest of the body it stands for. Oldest first."""
    refusals: dict[str, dict[str, str]] = {}
    """Digest -> the gateway or profile that refused it -> what Kong said."""
    intent: Intent | None = None
    pins: dict[str, int] = {}
    """A database -> its own revision, which it keeps until a pushed one is valid."""
    half_written: list[str] = []
    """Databases whose sync has begun and not ended."""
    database_written: float = 0.0
    """When a sync last ended, so that others know to read their databases again."""
    held: tuple[Held, ...] = ()
    """What the last push of a source held back, up to `KEPT_HELD`."""
    held_count: int = 0
    following: Following | None = None
    synced: dict[str, str] = {}
    """A gateway -> its node id, if it was seen in sync since the last rollout began."""
    drifted: dict[str, str] = {}
    """A gateway that then changed with no write of ours -> the key of what it ran after that."""

    @property
    def generation(self) -> int:
        """Grows whenever a push or a revert lands."""
        return max((r.landed for r in self.revisions if r.outcome == "valid"), default=0)

    @property
    def database_generation(self) -> tuple[int | None, float]:
        """Changes when any kongtui has written to a database, or what is ours there may differ."""
        return self.wanted, self.database_written

    def get(self, number: int | None) -> Revision | None:
        return next((r for r in reversed(self.revisions) if r.number == number), None)

    def with_digest(self, digest: str | None) -> list[Revision]:
        """Newest first."""
        return [r for r in reversed(self.revisions) if digest and r.digest == digest]

    def next_number(self) -> int:
        return self.revisions[-1].number + 1 if self.revisions else 1

    def add(self, revision: Revision) -> Revision:
        """Append a revision under the next number."""
        place = {"number": self.next_number(), "parent": self.last_valid}
        self.revisions.append(msgspec.structs.replace(revision, summary="", worst="", **place))
        return self.revisions[-1]

    def amend(self, number: int, **changes: object) -> None:
        self.revisions = [
            msgspec.structs.replace(r, **changes) if r.number == number else r
            for r in self.revisions
        ]

    def judge(self, number: int, outcome: Outcome, **changes: object) -> None:
        turn = 1 + max(r.judged for r in self.revisions)
        self.amend(number, outcome=outcome, judged=turn, **changes)

    def land(self, number: int) -> None:
        self.amend(number, landed=1 + max(r.landed for r in self.revisions))

    def settle_on(self, number: int) -> None:
        """Make a revision the one that the fleet should run and can fall back to."""
        self.judge(number, "valid", trial=False)
        self.land(number)
        self.wanted = self.last_valid = number

    def fleet_pause(self, now: float) -> Pause | None:
        return _current(self.pause, now)

    def gateway_pause(self, name: str, now: float) -> Pause | None:
        return _current(self.gateway_pauses.get(name), now)

    def remember(self, config_key: str, digest: str) -> None:
        self.hashes.pop(config_key, None)
        self.hashes[config_key] = digest

    def trim(self, running: set[str]) -> None:
        """Bound the ledger. `running` holds the keys of `hashes` that gateways report now."""
        keep = {self.wanted, self.last_valid, *self.pins.values()}
        keep.add(self.intent.revision if self.intent else None)
        for digest in {self.hashes.get(config_key) for config_key in running}:
            keep.update(r.number for r in self.with_digest(digest)[:2])
        # Events name the first of a series, and any that was judged, so those stay. Of the rest,
        # the newest stays, and the newest that was the fleet's config.
        churn = [r for r in self.revisions if r.series and r.outcome == "observed" and not r.pushed]
        folded = {r.number for r in churn}
        named = [r for r in self.revisions if r.number not in folded]
        # Each outcome has its own allowance, so churn in one cannot push out the others.
        kinds: dict[tuple[Outcome, bool], list[int]] = {}
        for revision in named:
            kinds.setdefault((revision.outcome, revision.of_others), []).append(revision.number)
        for numbers in kinds.values():
            keep.update(numbers[-KEPT_REVISIONS:])
        keep.update({(r.head, r.landed > 0): r.number for r in churn if r.head in keep}.values())
        keep.update(r.number for r in self.revisions[-1:])  # Or its number would be given again.
        self.revisions = [r for r in self.revisions if r.number in keep]
        digests = self.digests()
        recent = set(list(self.hashes)[-KEPT_HASHES:]) | running
        self.hashes = {m: d for m, d in self.hashes.items() if d in digests and m in recent}
        self.refusals = {d: who for d, who in self.refusals.items() if d in digests}

    def digests(self) -> set[str]:
        """The bodies that must be kept."""
        return {digest for r in self.revisions for digest in (r.digest, r.base, r.files) if digest}


def _current(pause: Pause | None, now: float) -> Pause | None:
    return pause if pause and (pause.until is None or pause.until > now) else None
