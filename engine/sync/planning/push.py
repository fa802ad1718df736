"""Planning a push: of a source, or with none, of what each gateway should run already."""

import time
from collections.abc import Sequence
from dataclasses import replace

from msgspec.structs import replace as revise

from engine.config.model import Config
from engine.errors import BadInput, KongtuiError
from engine.history.journal import Journal
from engine.history.ledger import Revision
from engine.options import RolloutOptions
from engine.sync.decide.desired import desired_revisions, is_bad, known_bad
from engine.sync.decide.guards import EMPTY_SOURCE, delete_guard
from engine.sync.decide.overrides import is_same
from engine.sync.decide.waves import wave_size
from engine.sync.live.checker import Checker
from engine.sync.live.compare import Comparer
from engine.sync.live.poller import Gateway
from engine.sync.plan import Desired, Plan, Step
from engine.sync.planning.overrides import Overlaid, Overlay, push_notes
from engine.sync.planning.scope import Scope
from engine.sync.planning.steps import StepPlanner
from engine.sync.source.reading import Reading
from engine.sync.words import cause, count


class PushPlanner:
    def __init__(
        self,
        journal: Journal,
        steps: StepPlanner,
        checker: Checker,
        comparer: Comparer,
        overlay: Overlay,
        options: RolloutOptions,
    ) -> None:
        self._journal = journal
        self._steps = steps
        self._checker = checker
        self._comparer = comparer
        self._overlay = overlay
        self._options = options

    async def of_source(self, reading: Reading, origin: str, scope: Scope) -> Plan:
        reading, overlaid = await self._overlay.over_source(reading)
        plan = await self.of_config(reading, overlaid, origin, scope)
        return replace(plan, notes=(*push_notes(overlaid), *plan.notes))

    async def of_config(
        self, reading: Reading, overlaid: Overlaid | None, origin: str, scope: Scope
    ) -> Plan:
        """`reading` has the overrides in it already."""
        ledger, config = self._journal.ledger, reading.config
        draft = revise(self._journal.draft(reading.whole, origin), pushed=True)
        draft = revise(draft, commit=reading.commit)
        origin += f" ({reading.commit})" if reading.commit else ""
        draft = overlaid.stamp(draft) if overlaid else draft
        if config is None:
            title = f"Push {origin}"
            return Plan(
                kind="push", title=title, revision=draft, config=None, findings=reading.findings
            )
        current = [ledger.get(number) for number in (ledger.wanted, ledger.last_valid)]
        known = next((r for r in current if r and r.outcome == "valid" and is_same(r, draft)), None)
        revision = known or draft
        desired = Desired(revision, config)
        layout = await self._steps.lay_out(
            dict.fromkeys(scope.gateways, desired), validate=reading.whole is not None
        )
        guards = layout.guards if len(config) else [EMPTY_SOURCE]
        last_valid = ledger.get(ledger.last_valid)
        if not guards and last_valid and any(gateway.empty for gateway in scope.gateways):
            guard = delete_guard(await self._journal.config_of(last_valid), config)
            guards = [guard] if guard else []
        if self._options.allow_deletes or known or reading.whole is None:
            guards = []
        repair = scope.narrowed and revision.number == ledger.wanted
        pause = None if known else ledger.fleet_pause(time.time())
        steps = scope.with_skipped(layout.steps)
        notes = []
        if bad := known_bad(ledger, draft.digest):
            notes.append(f"This is the content of r{bad.number}, which was {bad.outcome}.")
        if last_valid and any(gateway.has_database for gateway in scope.gateways):
            if (owner := (await self._journal.config_of(last_valid)).owner) != config.owner:
                notes.append(
                    f"The owner tags change: what is tagged {', '.join(owner)} stays as it is."
                )
        notes += [
            f"Others own {count(len(others), 'entity', 'entities')} in the database "
            f"({others.owners}). kongtui does not change those."
            for others in layout.others.values()
        ]
        if not known:
            notes += self._stage_notes(steps, scope.gateways)
        return Plan(
            kind="push",
            title=f"Push {origin}" + (f" (r{known.number})" if known else ""),
            revision=revision,
            config=reading.whole,
            base=overlaid.base if overlaid else None,
            steps=steps,
            sets=tuple(layout.sets),
            others=tuple(layout.others.values()),
            findings=reading.findings_with([*layout.findings, *guards]),
            notes=(*notes, *scope.notes(trial=scope.narrowed and not repair)),
            staged=not known,
            known_bad=bad,
            trial=scope.narrowed and not repair,
            repair=repair,
            lifts=(*scope.pauses, pause) if pause else scope.pauses,
        )

    async def of_wanted(self, scope: Scope) -> Plan:
        """A gateway that cannot take the wanted revision gets the newest valid one that it can."""
        ledger = self._journal.ledger
        choices = {
            gateway: desired_revisions(ledger, gateway.database) for gateway in scope.gateways
        }
        revision = next(
            (found[0] for found in [desired_revisions(ledger, None), *choices.values()] if found),
            None,
        )
        if not revision:
            raise BadInput(
                "There is nothing to push: no source was given, and no revision is valid yet.",
                "Give -f SOURCE, or pick a revision from `kongtui history` for `revert --to N`.",
            )
        configs: dict[Gateway, Desired] = {}
        steps: dict[str, Step] = {}
        for gateway in scope.gateways:
            why = (
                gateway.failure.message
                if gateway.failure
                else "only a source can fill a database: give -f"
            )
            try:
                for choice in choices[gateway] if gateway.reachable else ():
                    config = await self._journal.config_of(choice)
                    refusals = await self._checker.errors(gateway, config)
                    if not refusals or await self._comparer.has(gateway, config):
                        configs[gateway] = Desired(choice, config)
                        break
                    why = f"it cannot take r{choice.number}: {cause(refusals)}"
            except KongtuiError as error:
                why = error.message
            steps[gateway.name] = Step(gateway.name, "skip", why)
        layout = await self._steps.lay_out(configs, validate=False)
        layout.skip_refusers()
        for gateway, desired in configs.items():
            if desired.revision.number != choices[gateway][0].number:
                step = layout.steps[gateway.name]
                note = f"it gets r{desired.revision.number}, as {steps[gateway.name].note}"
                layout.steps[gateway.name] = replace(step, note=note)
        return Plan(
            kind="push",
            title=f"Push r{revision.number} to gateways that do not have it",
            revision=revision,
            config=await self._journal.config_of(revision),
            steps=scope.with_skipped(steps | layout.steps),
            sets=tuple(layout.sets),
            others=tuple(layout.others.values()),
            findings=tuple(layout.findings),
            notes=scope.notes(trial=False),
            repair=scope.narrowed or ledger.wanted is not None or bool(revision.databases),
            lifts=scope.pauses,
        )

    async def bad_in_other_words(
        self, config: Config, gateways: Sequence[Gateway]
    ) -> Revision | None:
        """Spelling out a default makes another digest, and must not bring a bad config back."""
        ledger = self._journal.ledger
        builds = {gateway.node.build: gateway for gateway in gateways if gateway.node}.values()
        bad = [r for r in ledger.revisions if r.entities == len(config) and is_bad(r)]
        for revision in reversed(bad[-3:]) if builds else ():
            if revision.digest and known_bad(ledger, revision.digest) == revision:
                alike = [await self._comparer.alike(g, revision.digest, config) for g in builds]
                if all(alike) and (
                    revision.outcome == "reverted" or revision.digest in ledger.hashes.values()
                ):
                    return revision
        return None

    def _stage_notes(self, steps: Sequence[Step], gateways: Sequence[Gateway]) -> list[str]:
        options = self._options
        writes = {step.name for step in steps if step.action == "write"}
        if not writes:
            return []
        notes = []
        if len(writes) > 1:
            waves = f"waves of {wave_size(len(writes), options.wave)}"
            canary = f"One canary per profile goes first, then {waves}"
            notes.append((canary if options.canary else f"No canary: {waves}") + ".")
        if options.bake:
            notes.append(f"Each stage bakes for {options.bake:g} s.")
        if options.probes and not any(g.serves_traffic for g in gateways):
            notes.append("No probe is sent: a control plane has no proxy.")
        elif options.probes:
            notes.append(f"Each updated gateway must pass {count(len(options.probes), 'probe')}.")
        else:
            notes.append("No probe is sent: --probe '/path=200' would send one.")
        databases = [g.node.database for g in gateways if g.name in writes and g.node]
        if any(database and databases.count(database) > 1 for database in databases):
            notes.append("Nodes that share a database are written once, and change together.")
        return notes
