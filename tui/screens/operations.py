"""Push, revert, pause and resume, for the screens that offer them."""

from textual.binding import Binding

from engine.errors import KongtuiError
from engine.fleet import Returning
from engine.sync.notices import after_resume, pause_reach
from tui import words
from tui.keys import key
from tui.screens.dialogs import Confirm, PauseDialog
from tui.screens.page import FleetPage
from tui.screens.plan import PushScreen, RevertScreen
from tui.text import Line, Span

READ_ONLY = "This console is read-only."
_OBJECTS_SHOWN = 4


def write_keys(whom: str) -> list[Binding]:
    return [
        key("p", "push", "push", f"Plan a push, or a repair, of {whom}.", show=True),
        key("r", "revert", "revert", f"Plan to undo the newest change on {whom}.", show=True),
        key("s", "pause", "pause", f"Pause {whom}, with a reason.", show=True),
        key("u", "resume", "resume", "End a pause.", show=True),
    ]


class OperatingPage(FleetPage):
    def targets(self) -> tuple[str, ...]:
        """The gateways to act on. Empty for the fleet."""
        return ()

    def _to_resume(self) -> tuple[str, ...] | None:
        """Empty for the fleet itself, and None if there is no pause to end."""
        snapshot, targets = self.snapshot, self.targets()
        controller = snapshot.fleet.controller
        paused = [g.name for g in snapshot.gateways if g.pause]
        chosen = tuple(sorted(set(paused) & set(targets)))
        if chosen:
            return chosen
        if snapshot.pause or (controller and controller.paused_by):
            return ()
        return tuple(paused) if paused and not targets else None

    def why_not(self, action: str) -> str | None:
        if action in ("push", "revert", "pause"):
            return self.snapshot.write_refusal
        if action == "resume" and self.snapshot.mode == "read-only":
            return READ_ONLY
        if action == "resume" and self._to_resume() is None:
            return "Nothing here is paused."
        return super().why_not(action)

    def offers(self, binding: Binding) -> bool:
        if binding.action == "resume":
            return self._to_resume() is not None
        return super().offers(binding)

    def _whom(self, gateways: tuple[str, ...]) -> str:
        fleet = words.fleet_name(self.snapshot.fleet)
        return f"{words.some(gateways)} of {fleet}" if gateways else fleet

    async def action_push(self) -> None:
        await self.app.push_screen(PushScreen(self.targets()))

    async def action_revert(self) -> None:
        await self.app.push_screen(RevertScreen(None, self.targets()))

    async def action_pause(self) -> None:
        gateways, app = self.targets(), self.app
        whom = self._whom(gateways)
        effect = (
            "Nothing at all is written to a paused gateway, even if it restarts empty."
            if gateways
            else "Nothing new rolls out. Gateways that restart empty are still refilled."
        )

        async def pause(reason: str, seconds: float | None) -> str:
            await app.link.ask(lambda engine: engine.pause(gateways, reason, seconds))
            return f"Paused {whom}."

        lines: list[Line] = [[(f"Pause {whom}?", "bold")], [(effect, "")]]
        for caution in filter(None, (self.snapshot.caution, pause_reach(self.snapshot))):
            lines.append(words.said(words.LEVELS["warning"], caution))
        dialog = PauseDialog(*lines)
        await app.push_screen(
            dialog, lambda answer: app.attempt(pause(*answer)) if answer else None
        )

    async def action_resume(self) -> None:
        snapshot, app = self.snapshot, self.app
        gateways = self._to_resume() or ()
        whom = self._whom(gateways)
        lines: list[Line] = [[(f"Resume {whom}?", "bold")]]
        pauses = [g.pause for g in snapshot.gateways if g.name in gateways[:1]] or [snapshot.pause]
        lines += [[(f"Paused {words.pause_text(p, snapshot.time)}", "")] for p in pauses if p]
        if coming := after_resume(snapshot, gateways):
            lines.append(words.said(words.LEVELS["warning"], coming))
        controller = snapshot.fleet.controller
        if controller and controller.paused_by and not gateways:
            warning = f"{controller.name} starts again, and overwrites what the fleet runs now."
            lines.append(words.said(words.LEVELS["warning"], warning))

        async def resume() -> str:
            await app.link.ask(lambda engine: engine.resume(gateways))
            return f"Resumed {whom}."

        def ask(returning: Returning | KongtuiError | None) -> None:
            if isinstance(returning, KongtuiError):
                lines.extend(words.failure(returning))
            elif returning:
                first, *rest = returning.lines(_OBJECTS_SHOWN)
                sign: Span = words.LEVELS["error"] if returning.likely else ("✓", "good")
                lines.append(words.said(sign, first))
                lines.extend([(f"  {line}", "")] for line in rest)
            dialog = Confirm("Resume", *lines)
            app.push_screen(dialog, lambda yes: app.attempt(resume()) if yes else None)

        if controller and not gateways:
            self.fetch("resume", lambda: app.link.ask(lambda engine: engine.returning()), ask)
        else:
            ask(None)
