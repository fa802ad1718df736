"""Planning a revert: which change to undo, where to go, and what to warn of."""

import asyncio
import ipaddress
import time
from dataclasses import replace

from msgspec.structs import replace as revise

from engine.config.diff import same
from engine.config.finding import Finding, worst_first
from engine.config.model import Config
from engine.errors import BadInput, KongtuiError
from engine.history.ledger import Revision
from engine.sync import decide
from engine.sync.gateway import Gateway
from engine.sync.journal import Journal
from engine.sync.judge import Judge
from engine.sync.layout import Surveyor
from engine.sync.plan import Cargo, Plan, Step
from engine.sync.recorder import Recorder
from engine.sync.scope import Scope
from engine.sync.words import count, span

_OLD = 86400
_PICK = "Pick a revision from `kongtui history` and give --to N, or push a source."


class RevertPlanner:
    def __init__(
        self, journal: Journal, judge: Judge, recorder: Recorder, surveyor: Surveyor
    ) -> None:
        self._journal = journal
        self._judge = judge
        self._recorder = recorder
        self._surveyor = surveyor

    async def plan(
        self, to: int | None, scope: Scope, *, keep_targets: bool | None, managed: bool
    ) -> Plan:
        ledger = self._journal.ledger
        running = {g: r for g in scope.gateways if (r := self._running(g))}
        current = _commonest(list(running.values()))
        attempt = self._failed_attempt(list(running.values()))
        if to is not None:
            target: Revision | None = self._chosen(to)
        elif attempt or not current:
            target = ledger.get(ledger.last_valid)
        else:
            target = await self._before(current, running)
        edge = attempt or current
        aims = {g: self._aim(g, target, None if to else edge) for g in scope.gateways}
        target = target or next((aim for aim in aims.values() if aim), None)
        # Emptying the databases while the other gateways keep the config would undo nothing.
        split = (
            to is None
            and not all(aims.values())
            and not any(a and a.entities for a in aims.values())
        )
        if not target or split or not any(aims.values()):
            if to is not None:
                raise BadInput(f"r{to} was read from a database that is not among these.", _PICK)
            raise KongtuiError("There is no earlier valid revision to revert to.", _PICK)

        cargoes = {
            r: Cargo(r, await self._journal.config_of(r)) for r in {target, *aims.values()} if r
        }
        now = await self._journal.config_of(current) if current else None
        warnings = _age(target)
        keeps = None
        if now is not None and not await asyncio.to_thread(
            _same_targets, cargoes[target].config, now
        ):
            keeps = managed if keep_targets is None else keep_targets
            if keeps:
                cargoes = {r: await self._with_targets(cargo, now) for r, cargo in cargoes.items()}
            else:
                warnings += _stale_targets(cargoes[target].config, now)
        sent = {gateway: cargoes[aim] for gateway, aim in aims.items() if aim}
        layout = await self._surveyor.lay_out(sent, validate=False)
        layout.skip_refusers()
        unaimed = "history has nothing earlier for it"
        steps = {g.name: Step(g.name, "skip", unaimed) for g in aims if g not in sent}

        # One database's revision cannot become the fleet's while others stay as they are.
        partial = scope.narrowed or (to is not None and bool(steps))
        repair = partial and cargoes[target].revision.number == ledger.wanted
        if partial and steps:
            scope, steps = replace(scope, gateways=tuple(sent)), {}
        trial = partial and not repair
        leaving = () if partial else self._leaving(target, attempt, current, to is None)
        notes = [f"r{number} will be marked as reverted." for number in leaving]
        if not partial:
            notes.append(
                "The fleet will be paused, so that nothing new rolls out until you resume."
            )
        if target.outcome == "reverted":
            notes.append(f"r{target.number} was itself reverted earlier.")
        if not target.entities:
            notes.append(f"r{target.number} is empty: all that kongtui put there will be removed.")
        if keeps:
            notes.append("The current upstream targets stay, since the old ones may be gone.")
        return Plan(
            kind="revert",
            title=f"Revert to r{target.number}",
            revision=cargoes[target].revision,
            config=cargoes[target].config,
            steps=scope.with_skipped(steps | layout.steps),
            sets=tuple(layout.sets),
            findings=worst_first(
                [*layout.findings, *await self._judge.masked(warnings, cargoes[target].config)]
            ),
            notes=(*notes, *scope.notes(trial=trial)),
            trial=trial,
            repair=repair,
            lifts=scope.pauses,
            keeps_targets=keeps,
            leaving=leaving,
        )

    def _running(self, gateway: Gateway) -> Revision | None:
        digest = self._recorder.content(gateway) if gateway.reachable else None
        return decide.revision_of(self._journal.ledger, digest, gateway.database)

    def _failed_attempt(self, running: list[Revision]) -> Revision | None:
        """The newest change, if it never became the fleet's config."""
        ledger = self._journal.ledger
        wanted = ledger.get(ledger.wanted)
        rolling = ledger.get(ledger.intent.revision) if ledger.intent else None
        begun = [*running, rolling] if rolling else running
        newer = [r for r in begun if decide.is_unfinished(r) and r.number > (ledger.wanted or 0)]
        if newer:
            return max(newer, key=lambda r: r.number)
        return wanted if wanted and wanted.outcome == "rejected" else None

    def _chosen(self, number: int) -> Revision:
        revision = self._journal.ledger.get(number)
        if not revision:
            raise BadInput(f"History has no revision {number}.", _PICK)
        if revision.outcome == "rejected":
            message = f"r{number} was rejected, so it is no place to revert to: {revision.problem}"
            raise BadInput(message, _PICK)
        return revision

    async def _before(self, current: Revision, running: dict[Gateway, Revision]) -> Revision | None:
        """The newest earlier revision that would change anything."""
        builds = {g.node.build: g for g, r in running.items() if g.node and r == current}
        for choice in decide.revert_choices(self._journal.ledger, current):
            config = await self._journal.config_of(choice)
            for gateway in builds.values():
                if not await self._judge.has(gateway, config):
                    return choice
        return None

    def _aim(
        self, gateway: Gateway, target: Revision | None, edge: Revision | None
    ) -> Revision | None:
        """A database goes back to what it held itself, unless a pushed revision covers it."""
        if target and target.databases:
            if edge:
                return decide.own_revision(self._journal.ledger, gateway.database, edge)
            return target if target.fits(gateway.database) else None
        if edge and not (target and target.pushed):
            return decide.own_revision(self._journal.ledger, gateway.database, edge) or target
        return target

    def _leaving(
        self, target: Revision, attempt: Revision | None, current: Revision | None, default: bool
    ) -> tuple[int, ...]:
        ledger = self._journal.ledger
        left = [attempt] if attempt and default else [attempt, current, ledger.get(ledger.wanted)]
        return tuple(
            sorted(
                {
                    r.number
                    for r in left
                    if r
                    and r.number > target.number
                    and r.digest != target.digest
                    and not decide.is_bad(r)
                }
            )
        )

    async def _with_targets(self, cargo: Cargo, now: Config) -> Cargo:
        config = await asyncio.to_thread(_take_targets, cargo.config, now)
        origin = f"r{cargo.revision.number} with the current targets"
        draft = await asyncio.to_thread(self._journal.draft, config, origin)
        old = cargo.revision
        series = old.series or old.number
        draft = revise(draft, databases=old.databases, pushed=old.pushed, series=series)
        return Cargo(draft, config)


def _commonest(revisions: list[Revision]) -> Revision | None:
    """In a tie, the newest: that is the change to undo."""
    numbers = [revision.number for revision in revisions]
    return max(set(revisions), key=lambda r: (numbers.count(r.number), r.number), default=None)


def _take_targets(old: Config, now: Config) -> Config:
    """Upstreams that are gone now keep their old targets, for want of better."""
    shared = old.of("upstreams").keys() & now.of("upstreams").keys()
    kept = [e for e in old if e.type != "targets" or e.fields.get("upstream") not in shared]
    taken = [e for e in now.of("targets").values() if e.fields.get("upstream") in shared]
    return old.with_entities([*kept, *taken])


def _same_targets(old: Config, now: Config) -> bool:
    both = (old, _take_targets(old, now))
    return same(*(Config(config.of("targets").values()) for config in both))


def _age(target: Revision) -> list[Finding]:
    age = time.time() - target.time
    if age < _OLD:
        return []
    hint = "Read the diff: all that was added since then goes too."
    return [Finding("warning", "old-revision", f"r{target.number} is {span(age)} old", hint)]


def _stale_targets(old: Config, now: Config) -> list[Finding]:
    gone = [
        str(target.fields.get("target"))
        for key, target in old.of("targets").items()
        if key not in now.of("targets") and _is_address(str(target.fields.get("target")))
    ]
    if not gone:
        return []
    listed = ", ".join(gone[:3]) + (", ..." if len(gone) > 3 else "")
    message = (
        f"this brings back {count(len(gone), 'IP target')} that the fleet no longer has: {listed}"
    )
    hint = "They may be pods that are gone. --keep-targets keeps the current ones."
    return [Finding("warning", "stale-target", message, hint)]


def _is_address(target: str) -> bool:
    try:
        ipaddress.ip_address(target.rpartition(":")[0].strip("[]"))
    except ValueError:
        return False
    return True
