"""A write as it is shown before it is confirmed, and other comparisons."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from engine.config.diff import Change
from engine.config.finding import Finding, errors
from engine.config.model import Config, Entity
from engine.config.owners import Others, owner_of
from engine.config.secrets import Masker
from engine.errors import Refused
from engine.history.ledger import Held, Pause, Revision
from engine.options import Probe
from engine.routing import summary
from engine.routing.effects import Impact
from engine.routing.kong import Kong
from engine.sync.views import Sync

GUARD_RULES = ("empty-source", "mass-delete")
"""Errors that an operator may overrule."""


@dataclass(frozen=True)
class ChangeSet:
    """Changes that are the same for some gateways."""

    gateways: tuple[str, ...]
    changes: Sequence[Change]
    owners: Mapping[tuple[str, str], str] = field(default_factory=dict)
    """By type and key, where whole databases are compared."""

    def owner_of(self, change: Change) -> str | None:
        return self.owners.get((change.type, change.key))


@dataclass(frozen=True, eq=False)
class Transition:
    """A gateway's way from one config to another, for working out the impact."""

    key: object
    """Equal for gateways that go the same way."""
    kong: Kong
    configs: Callable[[], tuple[Config, Config]]
    """Before and after, with the entities of others. It can be slow."""
    masker: Masker

    @classmethod
    def between(cls, kong: Kong, before: Config, after: Config, masker: Masker) -> "Transition":
        return cls((before, after), kong, lambda: (before, after), masker)


@dataclass(frozen=True)
class Comparison:
    title: str
    sets: tuple[ChangeSet, ...]
    unknown: tuple[str, ...] = ()
    """Gateways that could not be compared."""
    obstacles: tuple[Finding, ...] = ()
    """Errors that would block these changes."""
    others: tuple[Others, ...] = ()
    """What else the databases hold, which was not compared."""
    impact: Impact = field(default_factory=Impact)


@dataclass(frozen=True)
class Browsing:
    """A config to look through. Show its text only through the masker."""

    title: str
    config: Config
    masker: Masker
    owner: tuple[str, ...] | None = None
    """Our tags, if it is a database that also has entities of others."""

    def owner_of(self, entity: Entity) -> str:
        return self.masker.text(owner_of(entity, self.owner)) if self.owner else ""


@dataclass(frozen=True)
class Desired:
    """A config to send, and its revision. Number 0 means that it gets one when it is sent."""

    revision: Revision
    config: Config


@dataclass(frozen=True)
class Step:
    name: str
    action: Literal["write", "unchanged", "skip"]
    note: str = ""
    desired: Desired | None = None
    config_key: str | None = None
    """What an unchanged gateway reported. If that has moved since, it is written to after all."""
    before: Config | None = None
    """What a database holds of ours, entities to adopt included."""
    probes: tuple[Probe, ...] = ()
    """What `--probe auto` asks of it once it is updated."""
    transition: Transition | None = field(default=None, compare=False, repr=False)
    """Of a write, unless what the gateway runs now is not known."""


def denial(impact: Impact, kinds: Sequence[str]) -> Refused | None:
    """Why `--deny` refuses a change, if it does."""
    hint = "Nothing was sent. Correct the change, or allow it with --deny none."
    if tally := summary.tally(impact.risks(*kinds)):
        return Refused(f"--deny forbids this change: {tally}.", hint)
    if impact.may_hide(*kinds):
        return Refused("--deny forbids a change whose impact is not complete.", hint)
    return None


@dataclass(frozen=True, kw_only=True)
class Plan:
    kind: Literal["push", "edit", "revert", "refill"]
    title: str
    revision: Revision | None
    """What the fleet is to run."""
    config: Config | None
    base: Config | None = None
    """The config under its overrides, if it has any."""
    steps: tuple[Step, ...] = ()
    sets: tuple[ChangeSet, ...] = ()
    others: tuple[Others, ...] = ()
    impact: Impact = field(default_factory=Impact)
    """What the writes do to requests."""
    deny: tuple[str, ...] = ()
    """The kinds of effect for which it is refused."""
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    """What else the operator should know before confirming, a sentence each."""
    staged: bool = False
    trial: bool = False
    repair: bool = False
    """It only sends gateways what they should run already, and moves nothing in history."""
    lifts: tuple[Pause, ...] = ()
    """The pauses in its way. `apply` lifts these if it is told to, and never a later one."""
    pause: Pause | None = None
    """The fleet's when it was planned, whether or not it is in the way."""
    keeps_targets: bool | None = None
    """For a revert where upstream targets differ: whether the current ones stay."""
    refusal: Refused | None = None
    """Why it may be looked at but not applied."""
    leaving: tuple[int, ...] = ()
    """The revisions that a revert marks as reverted."""
    refills: Sync | None = None
    """For a refill: the state that its gateway is in."""
    generation: int = 0
    """The state of history that it was made from. If that has moved, it is not applied."""
    known_bad: Revision | None = None
    """The rejected or reverted revision with this content, as known when a push was planned."""
    held: tuple[Held, ...] | None = None
    """What isolation holds back of the source. None if it is not the push of a source."""
    may_isolate: bool = False
    """It has errors, and isolation was not tried."""
    files: Config | None = None
    """To be stored with the revision: which file of the source has which entity."""

    @property
    def denial(self) -> Refused | None:
        return None if self.blocked else denial(self.impact, self.deny)

    @property
    def needs_resume(self) -> bool:
        return bool(self.lifts)

    @property
    def writes(self) -> tuple[str, ...]:
        return tuple(step.name for step in self.steps if step.action == "write")

    @property
    def guards(self) -> list[Finding]:
        """Errors that a typed confirmation lifts."""
        return [f for f in errors(self.findings) if f.rule in GUARD_RULES]

    @property
    def blocked(self) -> bool:
        return len(errors(self.findings)) > len(self.guards)
