"""`set`, `edit` and `unset`: one change to one entity. Each returns whether all is well."""

import asyncio
import sys
import tempfile

import click

from engine.config.edit import Edit, Rewrite, SetFields, Unset
from engine.config.editable import Editable
from engine.errors import BadInput, KongtuiError
from engine.sync.engine import Engine
from engine.sync.plan import Plan
from engine.sync.views import RolloutView
from kongtui import shapes, show
from kongtui.call import Call
from kongtui.output import say
from kongtui.writing import agrees, carry_out
from tui.editor import run_editor


async def set_fields(call: Call) -> bool:
    given = call.given
    if not given["assignments"] and not given["add"]:
        raise BadInput("There is nothing to set.", "Give FIELD=VALUE, such as `weight=0`.")
    return await _make(call, SetFields(given["entity"], given["assignments"], given["add"]))


async def unset(call: Call) -> bool:
    return await _make(call, Unset(call.given["entity"], call.given["field"]))


async def _make(call: Call, edit: Edit) -> bool:
    engine = await _engine(call)
    return await carry_out(call, engine, await engine.plan_edit(edit))


async def _engine(call: Call) -> Engine:
    engine = await call.open()
    if engine.mode != "managed":  # That refusal names an object, which only a gateway can tell.
        engine.require_writable()
    await engine.poll()  # Not the source: a broken one must not stop an emergency fix.
    call.spinner.show("Planning")
    return engine


async def edit(call: Call) -> bool:
    engine = await _engine(call)
    opened = await engine.open_for_edit(call.given["entity"])
    text, applied = opened.text, False
    try:
        plan = None
        while not plan:
            call.spinner.stop()
            text = await asyncio.to_thread(run_editor, text)
            if text == opened.text:
                return _unchanged(call)
            plan = await _plan_or_again(engine, opened, text)
        applied = await carry_out(call, engine, plan)
        return applied
    finally:
        if not applied and text != opened.text:
            call.spinner.stop()
            say(f"Your text is saved in {_keep(text)}.", err=True)


async def _plan_or_again(engine: Engine, opened: Editable, text: str) -> Plan | None:
    """None if the operator wants to correct a mistake."""
    await engine.poll()  # The editor may have been open for long.
    try:
        plan = await engine.plan_edit(Rewrite(opened, text))
    except KongtuiError as error:
        if not sys.stdin.isatty():
            raise
        say(f"{error.message} {error.hint}", tone="error", err=True)
        if not _again():
            raise
        return None
    if plan.blocked and sys.stdin.isatty():
        show.findings(
            [finding for finding in plan.findings if finding.severity == "error"], err=True
        )
        if _again():
            return None
    return plan


def _again() -> bool:
    return agrees(lambda: click.confirm("Edit it again?", default=True, err=True))


def _unchanged(call: Call) -> bool:
    outcome = RolloutView("edit", None, (), "done", None, (), True, "Nothing was changed.")
    call.answer(lambda: shapes.rollout_json(outcome), lambda: say(outcome.summary))
    return True


def _keep(text: str) -> str:
    with tempfile.NamedTemporaryFile(
        "w", encoding="utf-8", prefix="kongtui-edit-", suffix=".yaml", delete=False
    ) as file:
        file.write(text)
    return file.name
