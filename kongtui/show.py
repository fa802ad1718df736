"""Results as text for people."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice

from engine.config.diff import reading_order
from engine.config.finding import Finding
from engine.config.kinds import kind_of
from engine.config.owners import Others
from engine.history.held import held_line, held_names
from engine.history.ledger import Event, Revision
from engine.sync.plan import ChangeSet, Plan
from engine.sync.views import RolloutView, Snapshot
from engine.sync.words import count, gap_before, some, story
from engine.times import clock
from kongtui import impact
from kongtui.output import say, table

_SIGNS = {"create": "+", "update": "~", "delete": "-"}
_CHANGES_IN_A_PLAN = 40
_OTHERS_LISTED = 20


def where(snapshot: Snapshot) -> str:
    fleet = snapshot.fleet
    return f"{fleet.title} in context {fleet.context}" if fleet.context else f"fleet {fleet.title}"


def _numbered(revision: Revision | None) -> str:
    return f"r{revision.number}" if revision else "none"


def status(snapshot: Snapshot) -> None:
    healthy = sum(gateway.health == "healthy" for gateway in snapshot.gateways)
    say(
        f"{where(snapshot)}: {count(len(snapshot.gateways), 'gateway')}, {healthy} healthy; "
        f"wanted {_numbered(snapshot.wanted)}, last valid {_numbered(snapshot.last_valid)}"
    )
    table(
        ("GATEWAY", "VERSION", "DBMODE", "ROLE", "HASH", "REVISION", "HEALTH", "SYNC", "PAUSED"),
        (
            (
                *(g.name, g.version, g.dbmode, g.role),
                g.config_hash and "~" * g.hash_computed + g.config_hash[:8],
                g.revision and f"r{g.revision}",
                *(g.health, g.sync, "yes" if g.pause else "fleet" if snapshot.pause else "no"),
            )
            for g in snapshot.gateways
        ),
    )
    if any(gateway.hash_computed and gateway.config_hash for gateway in snapshot.gateways):
        say("~ marks a digest that kongtui computes from the entities it owns in a database.")
    for alert in snapshot.alerts:
        if alert.remedy not in ("conflicts", "overrides"):
            say(f"{alert.level}: {alert.text}", tone=alert.level)
        health = snapshot.controller_health
        if health and health.hint and health.problem in alert.text:
            say(f"    {health.hint}")
    findings([finding for finding in snapshot.findings if finding.severity != "note"])
    for override in snapshot.overrides:
        why = f": {override.why}" if override.why else ""
        say(f"override: {override.label}, by {override.who} since {clock(override.time)}{why}")
        place, *change = override.carry_back()
        say("\n".join([f"    {place}", *(f"        {line}" for line in change)]))


def findings(found: Sequence[Finding], *, err: bool = False) -> None:
    for finding in found:
        subject = finding.entity if finding.entity and finding.entity not in finding.message else ""
        text = ": ".join(filter(None, (finding.place, subject, finding.message)))
        say(f"{finding.severity}: {text} [{finding.rule}]", tone=finding.severity, err=err)
        if finding.gateways:
            more = len(finding.gateways) - 6
            say(
                f"    on {', '.join(finding.gateways[:6])}"
                + (f" and {more} more" if more > 0 else ""),
                err=err,
            )
        if finding.hint and finding.severity != "note":
            say(f"    {finding.hint}", err=err)


def verdict(found: Sequence[Finding]) -> None:
    findings(found)
    counts = Counter(finding.severity for finding in found)
    tally = ", ".join(
        count(counts[severity], severity) for severity in ("error", "warning", "note")
    )
    say(f"{tally}.", tone="error" if counts["error"] else "ok")


def changes(sets: Sequence[ChangeSet], limit: int | None = None, *, err: bool = False) -> None:
    for group in sets:
        counts = Counter(change.action for change in group.changes)
        tally = ", ".join(f"{number} to {action}" for action, number in counts.items())
        say(f"{some(group.gateways)}: {tally}" if group.gateways else tally, err=err)
        for change in reading_order(group.changes)[:limit]:
            label = f"{kind_of(change.type).singular} {change.title}"
            label += f"  [{by}]" if (by := change.k8s_object or group.owner_of(change)) else ""
            say(f"  {_SIGNS[change.action]} {label}", tone=change.action, err=err)
            for field in change.fields_for_people if change.action != "delete" else ():
                was = f"{_value(field.before)} -> " if change.action == "update" else ""
                source = f" (from {', '.join(field.variables)})" if field.variables else ""
                say(f"      {field.path}: {was}{_value(field.after)}{source}", err=err)
        if limit and len(group.changes) > limit:
            say(f"  ... and {len(group.changes) - limit} more; `kongtui diff` lists all.", err=err)


def others(groups: Sequence[Others]) -> None:
    for group in groups:
        say(f"Others own {count(len(group), 'more entity', 'more entities')} in the database:")
        for other in islice(group, _OTHERS_LISTED):
            say(f"    {kind_of(other.type).singular} {other.name}  [{other.owner}]")
        if len(group) > _OTHERS_LISTED:
            say(f"    ... and {len(group) - _OTHERS_LISTED:,} more; `-o json` lists all.")


def _value(value: object) -> str:
    return "(default)" if value is None else json.dumps(value, ensure_ascii=False)


def plan(planned: Plan, snapshot: Snapshot, *, err: bool) -> None:
    say(f"{planned.title} on {where(snapshot)}", err=err)
    if planned.writes and not planned.blocked:
        impact.show(planned.impact, err=err)
    changes(() if planned.blocked else planned.sets, _CHANGES_IN_A_PLAN, err=err)
    findings([f for f in planned.findings if f.rule != "unused-difference"], err=err)
    if planned.blocked:
        return
    held = planned.held or ()
    for one in held[:_CHANGES_IN_A_PLAN]:
        say(f"held: {held_line(one)}", tone="error", err=err)
    if len(held) > _CHANGES_IN_A_PLAN:
        say(f"held: {len(held) - _CHANGES_IN_A_PLAN:,} more, which -o json lists", err=err)
    groups: dict[tuple[str, str], list[str]] = {}
    for step in planned.steps:
        groups.setdefault((step.action, step.note), []).append(step.name)
    for (action, note), names in groups.items():
        say(f"{action}: {some(names)}" + (f" ({note})" if note else ""), err=err)
    for note in planned.notes:
        say(note, err=err)


def rollout(outcome: RolloutView, snapshot: Snapshot) -> None:
    runs = {g.name: f"r{g.revision}" if g.revision else g.sync for g in snapshot.gateways}
    if outcome.deliveries:
        rows = ((d.name, d.state, runs.get(d.name), d.message) for d in outcome.deliveries)
        table(("GATEWAY", "RESULT", "RUNS", ""), rows)
    for stage in outcome.traffic:
        if stage.verdict != "failed":  # The summary tells of that one.
            tone = "ok" if stage.verdict == "passed" else "warning"
            say(f"Traffic gate, {stage.stage}: {stage.verdict}, {stage.message}", tone=tone)
    say(outcome.summary, tone="ok" if outcome.ok else "error")


def revisions(
    snapshot: Snapshot, listed: Sequence[Revision], reverts: Mapping[int, Sequence[Event]]
) -> None:
    def remarks(revision: Revision) -> str:
        roles = {"wanted": snapshot.wanted, "last valid": snapshot.last_valid}
        marks = [
            role for role, holder in roles.items() if holder and holder.number == revision.number
        ]
        marks += [f"restored {clock(e.time)} by {e.who}" for e in reverts.get(revision.number, ())]
        if revision.held:
            marks.append(f"held back {held_names(revision.held, revision.held_count)}")
        marks += ["trial" * revision.trial, revision.message, revision.problem]
        marks += [f"{revision.commit} by {revision.commit.author}"] if revision.commit else []
        return "; ".join(filter(None, (*marks, revision.gap and f"GAP: {gap_before(revision)}")))

    if not snapshot.revisions:
        say("No revisions yet.")
        return
    table(
        ("REVISION", "OUTCOME", "TIME", "AUTHOR", "ENTITIES", "ORIGIN", "IMPACT", "CHANGE", ""),
        (
            (
                *(f"r{r.number}", r.outcome, clock(r.time), r.by, r.entities, r.origin),
                *(r.worst or None, "; ".join(story(r)) or None, remarks(r)),
            )
            for r in listed
        ),
    )


def events(found: Sequence[Event]) -> None:
    table(
        ("TIME", "WHO", "ACTION", "OUTCOME", "GATEWAYS", "WHY", "WHAT"),
        (
            (
                clock(e.time),
                e.who,
                e.action,
                e.outcome,
                some(e.gateways) or None,
                e.why or None,
                e.text,
            )
            for e in found
        ),
    )
