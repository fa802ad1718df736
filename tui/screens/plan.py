"""A write, shown in full before it is confirmed."""

from collections import defaultdict
from collections.abc import Awaitable
from typing import TYPE_CHECKING

from textual.app import ComposeResult
from textual.binding import Binding

from engine.config.finding import errors, worst_first
from engine.errors import KongtuiError
from engine.history.held import held_line
from engine.routing import summary
from engine.sync.plan import Plan
from engine.sync.words import count
from tui import journeys, words
from tui.keys import key, keymap
from tui.screens.dialogs import Prompt, TypedConfirm
from tui.screens.impact import IMPACT_KEY, show_impact
from tui.screens.page import FleetPage
from tui.screens.rollout import RolloutScreen
from tui.text import Line, Span, wrap
from tui.widgets.changes import SIDEWAYS_KEYS, Changes
from tui.widgets.prose import Prose

if TYPE_CHECKING:
    from engine.sync.engine import Engine

_STEPS: dict[str, Span] = {
    "write": ("→ write    ", "info"),
    "unchanged": ("= unchanged", "dim"),
    "skip": ("○ skip     ", "warn"),
}
MOST_ERRORS = 50
MOST_HELD = 20
MOST_WARNINGS = 5


def _summary(plan: Plan, width: int) -> list[Line]:
    """Why it cannot go ahead comes first, then who gets what, then what else to know."""
    found = errors(worst_first(plan.findings))
    lines: list[Line] = words.failure(plan.refusal) if plan.refusal else []
    for finding in found[:MOST_ERRORS]:
        where = f"On {words.some(finding.gateways)}. " if finding.gateways else ""
        lines += [words.finding_line(finding), [(f"  {where}{finding.hint}", "dim")]]
    if len(found) > MOST_ERRORS:
        lines += words.empty(f"and {len(found) - MOST_ERRORS:,} more errors")
    if plan.blocked:
        return [part for line in lines for part in wrap(line, width)]
    held = plan.held or ()
    lines += [[("✗ held     ", "bad"), (f" {held_line(one)}", "")] for one in held[:MOST_HELD]]
    if len(held) > MOST_HELD:
        lines += words.empty(f"and {len(held) - MOST_HELD:,} more are held")
    alike: dict[tuple[str, str], list[str]] = defaultdict(list)
    for step in plan.steps:
        alike[step.action, step.note].append(step.name)
    for (action, note), names in sorted(alike.items(), reverse=True):
        lines.append([_STEPS[action], (f" {words.some(names)}", ""), (f"  {note}", "dim")])
    warnings = [finding for finding in plan.findings if finding.severity == "warning"]
    lines += map(words.finding_line, warnings[:MOST_WARNINGS])
    if len(warnings) > MOST_WARNINGS:
        lines += words.empty(f"and {count(len(warnings) - MOST_WARNINGS, 'more warning')}")
    lines += [words.said(words.LEVELS["info"], note, "") for note in plan.notes]
    return [part for line in lines for part in wrap(line, width)]


class PlanScreen(FleetPage):
    TITLE = "Plan"
    BINDINGS = keymap(
        key("y", "confirm", "confirm", "Apply the plan.", show=True),
        key("n", "cancel", "cancel", "Leave, and write nothing."),
        key("m", "message", "message", "Say why, for the history and the event log.", show=True),
        key("t", "targets", "targets", "In a revert, keep or restore upstream targets.", show=True),
        key("u", "ending", "pause", "In a paused fleet, end the pause or keep it.", show=True),
        key(
            "w", "gate", "traffic gate", "Turn the traffic gate on or off for this push.", show=True
        ),
        key("i", "isolate", "isolate", "Hold back what has errors, and push the rest.", show=True),
        key(
            "ctrl+r", "replan", "plan again", "Read the fleet and the source again, and plan again."
        ),
        IMPACT_KEY,
        *SIDEWAYS_KEYS,
    )

    def __init__(self, gateways: tuple[str, ...]) -> None:
        super().__init__()
        self.gateways = gateways
        self.keep_targets: bool | None = None
        self.isolate = False
        self._plan: Plan | None = None
        self._failed = False
        self._gate = self.app.options.rollout.traffic_gate
        self._message = ""
        self._ends_pause = False
        self.main = self._changes = Changes()
        self._question = Prose(id="question")

    def make(self, engine: "Engine") -> Awaitable[Plan]:
        raise NotImplementedError

    def body(self) -> ComposeResult:
        yield self._changes
        yield self._question

    def on_mount(self) -> None:
        self.app.clear_notifications()  # They would cover the question.
        self.action_replan()

    def action_replan(self) -> None:
        self._plan, self._failed = None, False
        self._changes.name_as("Plan")
        self._changes.say(words.loading("Checking the config and comparing it with the fleet"))
        self.fetch("plan", lambda: self.app.link.ask(self.make), self._planned)

    def _planned(self, plan: Plan | KongtuiError) -> None:
        if isinstance(plan, KongtuiError):
            self._failed = True
            self._changes.say(words.failure(plan))
            return
        self._plan = plan
        self._changes.name_as(plan.title)
        impact = None if plan.blocked else plan.impact
        self._changes.load(
            self.app.link, plan.sets, _summary(plan, self.app.size.width - 4), (), impact
        )

    def draw(self) -> None:
        self._changes.narrow(self.wanted_text)
        reason = self.why_not("confirm")
        self._question.set_class(bool(reason), "closed")
        fleet = words.fleet_name(self.snapshot.fleet)
        if reason or not self._plan:
            sign = words.LEVELS["error" if self._plan or self._failed else "note"]
            said = [words.said(sign, f"{reason} Nothing was written to {fleet}.")]
            if self._plan and self._plan.may_isolate:
                said.append([("i", "key"), (" holds back what has errors, and plans the rest", "")])
            self._question.show(said)
            return
        plan = self._plan
        verb = plan.title if plan.kind == "edit" else plan.kind.capitalize()
        verb = f"Resume and {verb.lower()}" if self._resumes(plan) else verb
        number = plan.revision.number if plan.revision and plan.kind != "edit" else 0
        what = f" {'to ' if plan.kind == 'revert' else ''}r{number}" if number else ""
        reach = f"{len(plan.writes):,} of {count(len(self.snapshot.gateways), 'gateway')}"
        lines: list[Line] = [
            [(f"{verb}{what}: write to {reach} of {fleet}?", "bold"), ("  y", "key"), (" yes", "")]
        ]
        if plan.keeps_targets is not None:
            choice = "stay as they are now" if plan.keeps_targets else "are reverted too"
            lines.append([(f"Upstream targets {choice}.", ""), ("  t", "key"), (" change", "")])
        if self._has_choice(plan):
            choice = "The pause ends." if self._ends_pause else "The fleet stays paused."
            lines.append([(choice, ""), ("  u", "key"), (" change", "")])
        if self._resumes(plan) and plan.pause in plan.lifts and self.snapshot.next_rollout:
            lines.append(words.said(words.LEVELS["warning"], self.snapshot.next_rollout))
        if plan.staged and (self._gate or any(g.traffic for g in self.snapshot.gateways)):
            choice = "on: it rolls back if requests get worse." if self._gated(plan) else "off."
            lines.append([(f"Traffic gate {choice}", ""), ("  w", "key"), (" change", "")])
        if self._message:
            lines.append([("Message: ", "dim"), (self._message, "")])
        self._question.show(lines)

    @staticmethod
    def _has_choice(plan: Plan | None) -> bool:
        """Only the fleet's pause blocks it. A gateway's pause has to end."""
        return bool(plan and plan.pause and plan.lifts == (plan.pause,))

    def _resumes(self, plan: Plan) -> bool:
        return self._ends_pause if self._has_choice(plan) else plan.needs_resume

    def _gated(self, plan: Plan) -> bool:
        """An edit is an emergency fix, and does not wait for a bake unless it is told to."""
        if self._gate is not None:
            return self._gate
        return plan.kind == "push" and any(gateway.traffic for gateway in self.snapshot.gateways)

    def action_gate(self) -> None:
        self._gate = not (self._plan and self._gated(self._plan))
        self.update()

    def why_not(self, action: str) -> str | None:
        plan = self._plan
        if action == "gate":
            return None if plan and plan.staged else "Only a push in stages has a traffic gate."
        if action == "isolate":
            return None if plan and plan.may_isolate else "There is nothing to hold back."
        if action == "ending":
            return (
                None
                if self._has_choice(plan)
                else "The fleet is not paused, or its pause does not block this."
            )
        if action not in ("confirm", "message", "targets"):
            return super().why_not(action)
        if plan is None:
            return "There is no plan." if self._failed else "The plan is not ready yet."
        if action == "targets":
            return "Upstream targets do not differ." if plan.keeps_targets is None else None
        # Not made again by itself, since a `y` meant for this plan could then confirm another.
        if plan.generation < self.snapshot.generation:
            return "There was a push or revert after this plan was made. ctrl+r plans again."
        if plan.refusal:
            return plan.refusal.message
        if plan.blocked:
            return f"Blocked by {count(len(errors(plan.findings)), 'error')}."
        return None

    def offers(self, binding: Binding) -> bool:
        if binding.action == "gate":
            return not self.why_not("gate") and any(g.traffic for g in self.snapshot.gateways)
        return binding.show and not (
            binding.action in ("targets", "ending", "isolate") and self.why_not(binding.action)
        )

    def copied(self) -> str:
        return self._changes.text()

    def action_cancel(self) -> None:
        self.app.pop_screen()

    def action_isolate(self) -> None:
        self.isolate = True
        self.action_replan()

    def action_ending(self) -> None:
        self._ends_pause = not self._ends_pause
        self.update()

    async def action_impact(self) -> None:
        await show_impact(self, self._changes.impact)

    def action_targets(self) -> None:
        self.keep_targets = not (self._plan and self._plan.keeps_targets)
        self.action_replan()

    async def action_message(self) -> None:
        def keep(message: str | None) -> None:
            self._message = self._message if message is None else message

        why: Line = [("Why is this change made?", "")]
        await self.app.push_screen(Prompt("Message", why, value=self._message), keep)

    async def action_confirm(self) -> None:
        plan, fleet = self._plan, self.snapshot.fleet
        assert plan
        exposed = plan.impact.risks("exposed")
        if not (plan.guards or exposed.effects):
            await self._apply(plan)
            return
        rows, left_out = summary.rows(exposed, MOST_WARNINGS)
        dangers = {"deletes a lot": plan.guards, "removes protection": rows}
        phrases = {"delete": plan.guards, "expose": rows}
        dialog = TypedConfirm(
            "This " + " and ".join(danger for danger, holds in dangers.items() if holds),
            " and ".join(phrase for phrase, holds in phrases.items() if holds),
            [(f"{plan.title}, on {words.fleet_name(fleet)}", "bold")],
            *map(words.finding_line, plan.guards),
            *map(journeys.exposure_line, rows),
            *(words.empty(f"and {left_out:,} more") if left_out else ()),
        )
        app = self.app

        def typed(phrase: str | None) -> None:
            if phrase:
                app.call_later(self._apply, plan)

        await app.push_screen(dialog, typed)

    async def _apply(self, plan: Plan) -> None:
        message, resume = self._message, self._resumes(plan)
        gated = self._gated(plan)
        rollout = RolloutScreen(
            lambda engine: engine.apply(
                plan,
                message=message,
                resume=resume,
                keep_paused=not resume,
                allow_deletes=bool(plan.guards),
                traffic_gate=gated,
                seen=plan.impact.effects,
            )
        )
        app = self.app
        app.unwind(2)
        await app.push_screen(rollout)


class PushScreen(PlanScreen):
    def make(self, engine: "Engine") -> Awaitable[Plan]:
        return engine.plan_push(self.gateways, isolate=self.isolate)


class RevertScreen(PlanScreen):
    def __init__(self, to: int | None, gateways: tuple[str, ...]) -> None:
        super().__init__(gateways)
        self._to = to

    def make(self, engine: "Engine") -> Awaitable[Plan]:
        return engine.plan_revert(self._to, self.gateways, self.keep_targets)
