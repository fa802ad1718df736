"""What every command gets: its options, access to the fleet, and a way to print its result."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import click

from engine.sync.engine import Engine
from engine.sync.session import Session
from kongtui.configure import configure
from kongtui.output import print_json, say
from kongtui.progress import Spinner


class Call:
    def __init__(self, context: click.Context, **fixed: bool) -> None:
        self.options, self.given = configure(context, **fixed)
        self.session = Session(self.options)
        self.json = self.given["output"] == "json"
        self.spinner = Spinner()
        self.exit = context.exit
        if self.options.warning:
            say(f"Warning: {self.options.warning}", tone="warning", err=True)

    async def open(self) -> Engine:
        """The fleet's engine, before any gateway is asked anything."""
        self.spinner.show("Finding the fleet")
        await self.session.connect()
        if self.session.source:
            await self.session.source.files()  # Report a wrong path before any wait.
        return await self.session.open(self.session.choose())

    async def survey(self, engine: Engine | None = None, *, contents: bool = True) -> Engine:
        engine = engine or await self.open()
        self.spinner.show("Reading the gateways")
        await engine.poll()
        if self.options.sources:
            self.spinner.show("Reading the source")
            if contents or "yes" in self.given:  # A command that writes compares them in its plan.
                engine.read_ahead()
            if (reading := await engine.source()) and reading.error:
                if reading.missing or not self.options.rollout.isolate:
                    raise reading.error
        if contents:
            self.spinner.show("Comparing configs")
            await engine.survey()
        return engine

    def answer(self, data: Callable[[], dict[str, Any]], show: Callable[[], None]) -> None:
        self.spinner.stop()
        if self.json:
            print_json(data())
        else:
            show()


def perform(
    command: Callable[[Call], Awaitable[bool]], context: click.Context, **fixed: bool
) -> bool:
    async def run() -> bool:
        call = Call(context, **fixed)
        try:
            return await command(call)
        finally:
            call.spinner.stop()
            await call.session.close()

    return asyncio.run(run())
