"""Planning a push: of a source, or with none, of what each gateway should run already."""

import time
from collections.abc import Sequence
from dataclasses import replace

from msgspec.structs import replace as revise

from engine.errors import BadInput, KongtuiError
from engine.options import RolloutOptions
from engine.sync import decide
from engine.sync.gateway import Gateway
from engine.sync.journal import Journal
from engine.sync.judge import Judge
from engine.sync.layout import Surveyor
from engine.sync.plan import Cargo, Plan, Step
from engine.sync.scope import Scope
from engine.sync.source import Reading
from engine.sync.words import cause, count


class PushPlanner:
    def __init__(
        self, journal: Journal, judge: Judge, surveyor: Surveyor, options: RolloutOptions
    ) -> None:
        self._journal = journal
        self._judge = judge
        self._surveyor = surveyor
        self._options = options

    async def of_source(self, reading: Reading, origin: str, scope: Scope) -> Plan:
        ledger, config = self._journal.ledger, reading.config
        draft = revise(self._journal.draft(reading.whole, origin), pushed=True)
        if config is None:
            title = f"Push {origin}"
            return Plan(
                kind="push", title=title, revision=draft, config=None, findings=reading.findings
            )
        current = [ledger.get(number) for number in (ledger.wanted, ledger.last_valid)]
        known = next(
            (r for r in current if r and r.digest == draft.digest and r.outcome == "valid"), None
        )
        revision = known or draft
        cargo = Cargo(revision, config)
        layout = await self._surveyor.lay_out(
            dict.fromkeys(scope.gateways, cargo), validate=reading.whole is not None
        )
        guards = layout.guards if len(config) else [decide.EMPTY_SOURCE]
        last_valid = ledger.get(ledger.last_valid)
        if not guards and last_valid and any(gateway.empty for gateway in scope.gateways):
            guard = decide.delete_guard(await self._journal.config_of(last_valid), config)
            guards = [guard] if guard else []
        if self._options.allow_deletes or known or reading.whole is None:
            guards = []
        repair = scope.narrowed and revision.number == ledger.wanted
        pause = None if known else ledger.fleet_pause(time.time())
        steps = scope.with_skipped(layout.steps)
        notes = []
        if bad := decide.barred(ledger, draft.digest):
            notes.append(f"This is the content of r{bad.number}, which was {bad.outcome}.")
        if last_valid and any(gateway.has_database for gateway in scope.gateways):
            if (owner := (await self._journal.config_of(last_valid)).owner) != config.owner:
                notes.append(
                    f"The owner tags change: what is tagged {', '.join(owner)} stays as it is."
                )
        if not known:
            notes += self._stage_notes(steps, scope.gateways)
        return Plan(
            kind="push",
            title=f"Push {origin}" + (f" (r{known.number})" if known else ""),
            revision=revision,
            config=reading.whole,
            steps=steps,
            sets=tuple(layout.sets),
            findings=reading.findings_with([*layout.findings, *guards]),
            notes=(*notes, *scope.notes(trial=scope.narrowed and not repair)),
            staged=not known,
            barred=bad,
            trial=scope.narrowed and not repair,
            repair=repair,
            lifts=(*scope.pauses, pause) if pause else scope.pauses,
        )

    async def of_wanted(self, scope: Scope) -> Plan:
        """A gateway that cannot take the wanted revision gets the newest valid one that it can."""
        ledger = self._journal.ledger
        goals = {gateway: decide.goals(ledger, gateway.database) for gateway in scope.gateways}
        revision = next(
            (found[0] for found in [decide.goals(ledger, None), *goals.values()] if found), None
        )
        if not revision:
            raise BadInput(
                "There is nothing to push: no source was given, and no revision is valid yet.",
                "Give -f SOURCE, or pick a revision from `kongtui history` for `revert --to N`.",
            )
        cargoes: dict[Gateway, Cargo] = {}
        steps: dict[str, Step] = {}
        for gateway in scope.gateways:
            why = (
                gateway.failure.message
                if gateway.failure
                else "only a source can fill a database: give -f"
            )
            try:
                for goal in goals[gateway] if gateway.reachable else ():
                    config = await self._journal.config_of(goal)
                    refusals = await self._judge.errors(gateway, config)
                    if not refusals or await self._judge.has(gateway, config):
                        cargoes[gateway] = Cargo(goal, config)
                        break
                    why = f"it cannot take r{goal.number}: {cause(refusals)}"
            except KongtuiError as error:
                why = error.message
            steps[gateway.name] = Step(gateway.name, "skip", why)
        layout = await self._surveyor.lay_out(cargoes, validate=False)
        layout.skip_refusers()
        for gateway, cargo in cargoes.items():
            if cargo.revision.number != goals[gateway][0].number:
                step = layout.steps[gateway.name]
                note = f"it gets r{cargo.revision.number}, as {steps[gateway.name].note}"
                layout.steps[gateway.name] = replace(step, note=note)
        return Plan(
            kind="push",
            title=f"Push r{revision.number} to gateways that lack it",
            revision=revision,
            config=await self._journal.config_of(revision),
            steps=scope.with_skipped(steps | layout.steps),
            sets=tuple(layout.sets),
            findings=tuple(layout.findings),
            notes=scope.notes(trial=False),
            repair=scope.narrowed or ledger.wanted is not None or bool(revision.databases),
            lifts=scope.pauses,
        )

    def _stage_notes(self, steps: Sequence[Step], gateways: Sequence[Gateway]) -> list[str]:
        options = self._options
        writes = {step.name for step in steps if step.action == "write"}
        if not writes:
            return []
        notes = []
        if len(writes) > 1:
            waves = f"waves of {decide.wave_size(len(writes), options.wave)}"
            canary = f"One canary per profile goes first, then {waves}"
            notes.append((canary if options.canary else f"No canary: {waves}") + ".")
        if options.bake:
            notes.append(f"Each stage bakes for {options.bake:g} s.")
        if options.probes and not any(g.serves_traffic for g in gateways):
            notes.append("No traffic is tested: a control plane has no proxy to probe.")
        elif options.probes:
            notes.append(f"Each updated gateway must pass {count(len(options.probes), 'probe')}.")
        else:
            notes.append("No traffic is tested: --probe '/path=200' would do that.")
        databases = [g.node.database for g in gateways if g.name in writes and g.node]
        if any(database and databases.count(database) > 1 for database in databases):
            notes.append("Nodes that share a database are written once, and change together.")
        return notes
