"""The keys that edit the entity under the cursor, and the plan that each one opens."""

from collections.abc import Awaitable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from textual.app import SuspendNotSupported
from textual.binding import Binding

from engine.config.edit import (
    MAINTENANCE_MESSAGE,
    Disable,
    Edit,
    Maintenance,
    Restore,
    Rewrite,
    Unset,
)
from engine.config.editable import Editable
from engine.errors import KongtuiError
from engine.sync.plan import Plan
from tui.base_app import BaseApp
from tui.keys import key, keymap
from tui.screens.dialogs import Prompt
from tui.screens.operations import READ_ONLY
from tui.screens.page import FleetPage
from tui.screens.plan import PlanScreen

if TYPE_CHECKING:
    from engine.sync.engine import Engine

_EDIT = key("e", "edit", "edit", "Edit the entity in $EDITOR.", show=True)
_UNSET = key("u", "unset", "unset", "Remove the entity's override.", show=True)
ENTITY_KEYS = [
    key("d", "disable", "drain", "Drain a target, or disable a plugin or service.", show=True),
    key(
        "i",
        "restore",
        "restore",
        "Restore a target, enable a plugin or service, or end a route's maintenance.",
        show=True,
    ),
    key("m", "maintenance", "maintenance", "Make a route answer 503 with a message.", show=True),
    _EDIT,
    _UNSET,
]
TARGET_KEYS = [
    key("d", "disable", "drain", "Drain the target: set its weight to 0.", show=True),
    key("i", "restore", "restore", "Give a drained target its weight back.", show=True),
    _EDIT,
]
OVERRIDE_KEYS = [_UNSET, _EDIT]
_ACTIONS = {binding.action for binding in ENTITY_KEYS}
_SWITCHED = ("targets", "plugins", "services")


class EditScreen(PlanScreen):
    def __init__(self, edit: Edit) -> None:
        super().__init__(())
        self.edit = edit

    def make(self, engine: "Engine") -> Awaitable[Plan]:
        return engine.plan_edit(self.edit)


class RewriteScreen(EditScreen):
    """A mistake loses nothing: the editor opens again on the same text."""

    BINDINGS = keymap(
        key("e", "edit", "edit again", "Open the editor again.", show=True), *PlanScreen.own_keys()
    )

    def action_edit(self) -> None:
        assert isinstance(self.edit, Rewrite)
        if (text := _in_editor(self.app, self.edit.text)) is not None:
            self.edit = Rewrite(self.edit.opened, text)
            self.action_replan()


def _in_editor(app: BaseApp, text: str) -> str | None:
    from tui.editor import run_editor

    try:
        with app.suspend():
            try:
                return run_editor(text)
            except KongtuiError as error:  # Raised through `suspend`, it would leave no screen.
                problem = error.message, error.hint
    except SuspendNotSupported:
        problem = "The console cannot open an editor in this terminal.", "Use `kongtui edit`."
    app.tell(*problem, severity="error")
    return None


@dataclass(frozen=True)
class Selected:
    type: str
    reference: str
    out: bool = False
    """It is drained, disabled or in maintenance."""


class EditingPage(FleetPage):
    def selected(self) -> Selected | None:
        raise NotImplementedError

    def why_not(self, action: str) -> str | None:
        if action not in _ACTIONS:
            return super().why_not(action)
        if self.snapshot.mode == "read-only":
            return READ_ONLY
        if not (entity := self.selected()):
            return "Select an entity in the config that a gateway runs now."
        if action == "disable" and entity.type not in _SWITCHED:
            return "Only a target can be drained, and only a plugin or service disabled."
        if action == "disable" and entity.out:
            return "It is drained or disabled already. i restores it."
        if action == "restore" and not entity.out:
            return "It is not drained, disabled or in maintenance."
        if action == "maintenance" and entity.type != "routes":
            return "Only a route can be put into maintenance."
        if action == "unset" and all(
            o.reference != entity.reference for o in self.snapshot.overrides
        ):
            return "It has no override."
        return None

    def offers(self, binding: Binding) -> bool:
        if binding.action in _ACTIONS:
            return not self.why_not(binding.action)
        return super().offers(binding)

    def label(self, binding: Binding) -> str:
        entity = self.selected()
        if not entity or entity.type == "targets":
            return binding.description
        back = "end maintenance" if entity.type == "routes" else "enable"
        return {"disable": "disable", "restore": back}.get(binding.action, binding.description)

    @property
    def _edited(self) -> str:
        entity = self.selected()
        assert entity, "why_not has refused the key otherwise"
        return entity.reference

    async def action_disable(self) -> None:
        await self.app.push_screen(EditScreen(Disable(self._edited)))

    async def action_restore(self) -> None:
        await self.app.push_screen(EditScreen(Restore(self._edited)))

    async def action_unset(self) -> None:
        await self.app.push_screen(EditScreen(Unset(self._edited)))

    async def action_maintenance(self) -> None:
        app, route = self.app, self._edited

        def plan(message: str | None) -> None:
            if message is not None:
                app.push_screen(EditScreen(Maintenance(route, message)))

        ask = Prompt(
            "Maintenance",
            [("The route will answer 503 with this message. The plan comes next.", "")],
            value=MAINTENANCE_MESSAGE,
        )
        await app.push_screen(ask, plan)

    def action_edit(self) -> None:
        app, reference = self.app, self._edited

        def opened(entity: Editable | KongtuiError) -> None:
            if isinstance(entity, KongtuiError):
                app.tell(entity.message, entity.hint, severity="error")
            elif app.screen is self and (text := _in_editor(app, entity.text)) is not None:
                if text == entity.text:
                    app.tell("Nothing was changed.")
                else:
                    app.push_screen(RewriteScreen(Rewrite(entity, text)))

        self.fetch("edit", lambda: app.link.ask(lambda e: e.open_for_edit(reference)), opened)
