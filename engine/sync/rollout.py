"""Sending a confirmed plan: canaries, waves, checks between them, and the way back."""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from engine.config.model import Config
from engine.errors import KongtuiError, Refused
from engine.history.ledger import Ledger, Pause
from engine.history.store import Held
from engine.kong.rejections import Rejected
from engine.sync import decide
from engine.sync.gates import Stopped, gate_for
from engine.sync.gateway import Gateway
from engine.sync.parts import Parts
from engine.sync.plan import Cargo, Plan
from engine.sync.progress import Progress
from engine.sync.verifier import Verifier
from engine.sync.views import Result
from engine.sync.words import cause
from engine.sync.writer import Gate

Order = Literal["hold", "promote", "abort", "stop"]
_TICK = 0.1
_SIGNS_OF_DEATH = ("refused", "timeout", "broken")


class Rollout:
    """Runs with the lock held and the intent on record. It writes to gateways, not to history."""

    def __init__(
        self,
        parts: Parts,
        plan: Plan,
        progress: Progress,
        lock: Held,
        *,
        own_pause: Pause,
        reason_to_stop: Callable[[Ledger], str | None],
    ) -> None:
        self._parts = parts
        self._plan = plan
        self._progress = progress
        self._lock = lock
        self._own_pause = own_pause
        self._outside_reason = reason_to_stop
        self._verifier = Verifier(parts.roster, parts.judge, parts.options)
        self._held = self._promoted = False
        self._was_ready: set[str] = set()
        self._marks: dict[Gateway, str | None] = {}
        self.failure: str | None = None
        """Why the config must go back."""
        self.stopped: str | None = None
        self.refusals: dict[Gateway, Rejected] = {}

    def steer(self, order: Order) -> None:
        if order == "abort" and self._plan.staged:
            self.failure = self.failure or f"aborted by {self._parts.journal.who}"
        elif order in ("abort", "stop"):
            self.stopped = self.stopped or f"stopped by {self._parts.journal.who}"
        else:
            self._held, self._promoted = order == "hold", order == "promote"

    async def run(self, cargoes: dict[Gateway, Cargo]) -> None:
        self._was_ready = {g.name for g in cargoes if g.target.pod and g.target.pod.ready}
        if self._plan.staged:
            await self._probe_unchanged()
            await self._in_stages(cargoes)
            await self._catch_up(cargoes)
        elif cargoes:
            self._progress.begin_stage("all at once", cargoes)
            await asyncio.gather(*(self._send(g, cargo) for g, cargo in cargoes.items()))
        self._progress.skip_waiting(self.failure or self.stopped or "")
        if self.failure:
            self._progress.phase = "rolling-back"
            begun = [g for g in cargoes if self._progress.attempts[g.name].begun]
            await asyncio.gather(*(self._put_back(g) for g in begun if g not in self.refusals))

    async def _probe_unchanged(self) -> None:
        """Those that took it in a rollout which was cut short have not been probed yet."""
        roster, config = self._parts.roster, self._plan.config
        gateways = [g for name in self._progress.names("unchanged") if (g := roster.get(name))]
        if gateways and config is not None and self._parts.options.rollout.probes:
            await self._verifier.wait_for_switch(gateways, config)
            await self._verify(gateways[: decide.LARGEST_WAVE], config, "unchanged")

    async def _in_stages(self, cargoes: dict[Gateway, Cargo]) -> None:
        options = self._parts.options.rollout
        size = decide.wave_size(len(cargoes), options.wave)
        # A DB-less gateway is the cheaper canary: one request undoes it.
        waiting = sorted(cargoes, key=lambda g: (g.has_database, g.health != "healthy", g.name))
        proven: set[object] = set()
        waves = 0
        while waiting and await self._goes_on():
            canaries = {_kind(g, cargoes[g]): g for g in reversed(waiting)}
            stage = [
                g
                for g in waiting
                if canaries[kind := _kind(g, cargoes[g])] is g and kind not in proven
            ]
            canary = options.canary and bool(stage)
            stage = (stage if canary else waiting)[:size]
            waiting = [gateway for gateway in waiting if gateway not in stage]
            waves += not canary
            self._progress.begin_stage("canary" if canary else f"wave {waves}", stage)
            await asyncio.gather(
                *(
                    self._send(g, cargoes[g], unproven=_kind(g, cargoes[g]) not in proven)
                    for g in stage
                )
            )
            applied = [g for g in stage if self._progress.state(g) == "applied"]
            proven |= {_kind(g, cargoes[g]) for g in applied}
            if applied and not (self.failure or self.stopped):
                await self._prove(applied, cargoes[applied[0]].config)
            while waiting and self._held and await self._goes_on():
                self._progress.phase = "held"
                await asyncio.sleep(_TICK)

    async def _catch_up(self, cargoes: dict[Gateway, Cargo]) -> None:
        """A gateway that restarted after its stage was refilled with the old revision."""
        late = [g for g, mark in self._marks.items() if g.reachable and g.mark != mark]
        if late and await self._goes_on():
            self._progress.begin_stage("restarted meanwhile", late)
            await asyncio.gather(*(self._send(gateway, cargoes[gateway]) for gateway in late))

    async def _prove(self, gateways: Sequence[Gateway], config: Config) -> None:
        options, loop = self._parts.options, asyncio.get_running_loop()
        self._progress.phase, self._promoted = "verifying", False
        self._progress.set_all(gateways, "probing" if options.rollout.probes else "applied")
        await self._verifier.wait_for_switch(gateways, config)
        await self._verify(gateways, config)
        end = loop.time() + options.rollout.bake
        self._progress.bake_until = time.time() + options.rollout.bake
        next_look = loop.time() + options.interval
        while loop.time() < end and not self._promoted and await self._goes_on():
            self._progress.phase = "baking"
            await asyncio.sleep(_TICK)
            if loop.time() >= min(next_look, end):
                await self._verify(gateways, config)
                next_look = loop.time() + options.interval
        self._progress.bake_until = None

    async def _verify(
        self, gateways: Iterable[Gateway], config: Config, result: Result = "applied"
    ) -> None:
        async def verify(gateway: Gateway) -> None:
            ready = gateway.name in self._was_ready
            problem = await self._verifier.problem(gateway, config, was_ready=ready)
            self._progress.set(gateway, result, problem or "")
            if problem:
                self.failure = self.failure or f"{gateway.name}: {problem}"

        await asyncio.gather(*map(verify, gateways))

    async def _goes_on(self) -> bool:
        try:
            ledger = await self._parts.journal.refresh(max_age=2 * _TICK)
            self.stopped = self.stopped or self._outside_reason(ledger)
        except KongtuiError as error:
            self.stopped = self.stopped or error.message
        return not (self.failure or self.stopped)

    def _gate(self, gateway: Gateway, *, undoing: bool = False) -> Gate:
        def reason(ledger: Ledger) -> str | None:
            return None if undoing else self.failure or self.stopped or self._outside_reason(ledger)

        roster, journal = self._parts.roster, self._parts.journal
        return gate_for(
            gateway, roster, journal, self._lock, reason_to_stop=reason, own_pause=self._own_pause
        )

    async def _send(self, gateway: Gateway, cargo: Cargo, *, unproven: bool = False) -> None:
        progress = self._progress
        progress.set(gateway, "sending")
        attempt = progress.attempts[gateway.name]
        try:
            wrote = await self._parts.writer.send(
                gateway, cargo.config, self._gate(gateway), attempt
            )
        except Rejected as rejection:
            self.refusals[gateway] = rejection
            progress.set(gateway, "rejected", cause(rejection.findings))
            if self._plan.staged:
                self.failure = (
                    self.failure or f"{gateway.name} refused it: {cause(rejection.findings)}"
                )
        except Refused as refusal:
            progress.set(gateway, "skipped", refusal.message)
            if isinstance(refusal, Stopped) and not self.failure:
                self.stopped = self.stopped or refusal.message
        except KongtuiError as error:
            progress.set(gateway, "failed", error.message)
            self._parts.roster.update()
            # Trying the next canary could take the whole fleet down, one by one.
            died = gateway.failure and gateway.failure.cause in _SIGNS_OF_DEATH
            if unproven and attempt.begun and died and gateway in self._parts.roster:
                self.failure = self.failure or f"{gateway.name} went down as it was sent the config"
        else:
            gateway.pushes += wrote
            progress.set(gateway, "applied" if attempt.begun else "unchanged")
            self._marks[gateway] = gateway.mark

    async def _put_back(self, gateway: Gateway) -> None:
        progress, parts = self._progress, self._parts
        was, problem = progress.state(gateway), progress.message(gateway)
        try:
            config = await self._former(gateway)
            if config is None:
                kept = "it was empty, and there is no valid revision, so it keeps the new one"
                progress.set(gateway, was, kept if was == "applied" else problem)
                return
            progress.set(gateway, "sending", "going back")
            attempt = progress.attempts[gateway.name] = replace(
                progress.attempts[gateway.name], undoing=True
            )
            wrote = await parts.writer.send(
                gateway, config, self._gate(gateway, undoing=True), attempt
            )
        except KongtuiError as error:
            progress.set(gateway, "failed", f"it could not be put back: {error.message}")
        else:
            gateway.pushes += wrote
            progress.set(gateway, "rolled-back" if wrote or was == "applied" else was, problem)

    async def _former(self, gateway: Gateway) -> Config | None:
        before, journal = self._progress.attempts[gateway.name].before, self._parts.journal
        if before is not None:
            return await journal.config(before) if isinstance(before, str) else before
        for goal in decide.goals(journal.ledger, gateway.database):
            config = await journal.config_of(goal)
            with suppress(KongtuiError):
                if not await self._parts.judge.objections(gateway, config):
                    return config
        return None


def _kind(gateway: Gateway, cargo: Cargo) -> object:
    """Gateways for which one canary speaks."""
    return gateway.profiles.get(cargo.config.digest) or gateway.name
