"""Sending a plan: canaries, waves, the analysis between them, and the rollback."""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from engine.config.model import Config
from engine.errors import KongtuiError
from engine.options import Options
from engine.sync.apply.analysis import Analysis, Excused, switch_time
from engine.sync.apply.gate import Gate
from engine.sync.apply.sender import Sender, problem_of
from engine.sync.apply.traffic_gate import TrafficGate
from engine.sync.decide import waves
from engine.sync.decide.foresee import foresee
from engine.sync.live.members import Members
from engine.sync.live.poller import Gateway
from engine.sync.live.scraper import Scraper
from engine.sync.views import Result, StageTraffic

Order = Literal["hold", "promote", "abort", "stop"]
_TICK = 0.1


@dataclass(frozen=True)
class Rollouts:
    """What every rollout of a fleet works with."""

    members: Members
    sender_for: Callable[[Gate], Sender]
    analysis: Analysis
    scraper: Scraper
    options: Options

    def new(self, gate: Gate) -> "Rollout":
        write, options, traffic = gate.write, self.options.rollout, None
        watched = options.traffic_gate if write.traffic_gate is None else write.traffic_gate
        if watched and write.plan.staged:
            foreseen = foresee(write.plan, options.expect, write.seen)
            traffic = TrafficGate(self.members, self.scraper, foreseen, options.bake)
        return Rollout(
            gate, self.members, self.sender_for(gate), self.analysis, traffic, self.options
        )


class Rollout:
    """Runs with the lock held. It writes to gateways, and leaves history to `Record`."""

    def __init__(
        self,
        gate: Gate,
        members: Members,
        sender: Sender,
        analysis: Analysis,
        traffic: TrafficGate | None,
        options: Options,
    ) -> None:
        self._gate = gate
        self._members = members
        self._analysis = analysis
        self._traffic = traffic
        self._excused: Excused = {}
        self._options = options.rollout
        self._interval = options.interval
        self._plan = gate.write.plan
        self._auto_probes = {step.name: step.probes for step in self._plan.steps}
        self._held = self._promoted = False
        self._was_ready: set[str] = set()
        self._canaries: set[Gateway] = set()
        self._configs = sender.configs
        self.sender = sender
        self.progress = sender.progress

    def steer(self, order: Order, who: str) -> None:
        if order == "abort" and self._plan.staged:
            self.progress.fail(f"aborted by {who}")
        elif order in ("abort", "stop"):
            self.progress.stop(f"stopped by {who}")
        else:
            self._held, self._promoted = order == "hold", order == "promote"

    async def require_proxies(self) -> None:
        if self._plan.staged:
            meant = (self._members.get(step.name) for step in self._plan.steps if step.desired)
            await self._analysis.require_proxies(
                [gateway for gateway in meant if gateway], self._plan
            )

    def cut_short(self, why: str) -> None:
        self.progress.stop(why)
        self.progress.skip_waiting(self.progress.ended_by)

    async def run(self) -> None:
        """Raises nothing but a cancellation: any other exception fails the rollout."""
        configs, progress = self._configs, self.progress
        try:
            await self._roll_out()
        except Exception as error:
            self.sender.fail_unexpectedly(error)
        progress.skip_waiting(self.progress.ended_by)
        if self.progress.failure and not self._gate.lock_lost:
            progress.phase = "rolling-back"
            begun = [g for g in configs if progress.attempts[g.name].begun]
            await asyncio.gather(
                *(self.sender.roll_back(g) for g in begun if g not in self.sender.refusals)
            )

    async def _roll_out(self) -> None:
        if not self._plan.staged:
            # The look at the other gateways must not delay a revert.
            await asyncio.gather(
                self._send_all("all at once", [*self._configs]), self._send_to_changed()
            )
            return
        await self.sender.add_changed()
        self._was_ready = {g.name for g in self._configs if g.target.pod and g.target.pod.ready}
        await self._probe_before()
        await self._probe_unchanged()
        await self._in_stages()
        await self._catch_up()

    async def _send_to_changed(self) -> None:
        await self._send_all("changed meanwhile", await self.sender.add_changed())

    async def _send_all(self, title: str, gateways: Sequence[Gateway]) -> None:
        if gateways:
            self.progress.begin_stage(title, gateways)
            await asyncio.gather(*map(self.sender.send, gateways))

    async def _probe_before(self) -> None:
        """A gateway that has an unproven config already cannot show how things were before."""
        plan = self._plan
        proven = plan.revision and plan.revision.outcome == "valid"
        names = self.progress.names("unchanged") if proven else []
        gateways = [*self._configs, *filter(None, map(self._members.get, names))]
        self._excused, self.progress.warnings = await self._analysis.probe_before(gateways, plan)

    async def _probe_unchanged(self) -> None:
        """Those that took it in a rollout which was cut short have not been probed yet."""
        names, config = self.progress.names("unchanged"), self._plan.config
        gateways = [gateway for name in names if (gateway := self._members.get(name))]
        if gateways and config is not None and self._options.probes:
            await self._analysis.wait_for_switch(gateways, config)
            await self._analyse(gateways[: waves.LARGEST_WAVE], config, "unchanged")

    async def _in_stages(self) -> None:
        size = waves.wave_size(len(self._configs), self._options.wave)
        # A DB-less gateway is the cheaper canary: one request undoes it.
        waiting = sorted(
            self._configs, key=lambda g: (g.has_database, g.health != "healthy", g.name)
        )
        proven: set[object] = set()
        number = 0
        while waiting and await self._goes_on():
            profiles = {gateway: self._profile(gateway) for gateway in waiting}
            stage, canary = waves.next_stage(profiles, proven, size, canary=self._options.canary)
            waiting = [gateway for gateway in waiting if gateway not in stage]
            number += not canary
            title = "canary" if canary else f"wave {number}"
            self.progress.begin_stage(title, stage)
            if self._traffic:
                self.progress.phase, self._promoted = "verifying", False
                skipped = filter(None, map(self._members.get, self.progress.names("skipped")))
                await self._traffic.prepare(
                    title, stage, [*waiting, *skipped], self._wait, self._on_traffic
                )
                self.progress.phase = "sending"
            self._canaries |= {gateway for gateway in stage if profiles[gateway] not in proven}
            await asyncio.gather(
                *(self.sender.send(g, unproven=g in self._canaries) for g in stage)
            )
            applied = [g for g in stage if self.progress.state(g) == "applied"]
            proven |= set(map(self._profile, applied))
            if applied and not self.progress.ended_by:
                await self._prove(applied, self._configs[applied[0]])
            while waiting and self._held and await self._goes_on():
                self.progress.phase = "held"
                await asyncio.sleep(_TICK)

    def _profile(self, gateway: Gateway) -> object:
        """Equal for the gateways that one canary stands for."""
        return gateway.profiles.get(self._configs[gateway].digest) or gateway.name

    async def _catch_up(self) -> None:
        """A gateway that restarted after its stage was refilled with the old revision."""
        late = self.sender.changed_since()
        if late and await self._goes_on():
            await self._send_all("restarted meanwhile", late)

    async def _prove(self, gateways: Sequence[Gateway], config: Config) -> None:
        if not self._traffic:
            await self._bake(gateways, config, self._options.bake)
            return
        switch, bake = switch_time(gateways, config), self._traffic.bake
        probes = self._analysis.probe_answers
        async with self._traffic.judging(
            gateways, switch + bake, probes, self._goes_on, self._on_traffic
        ):
            # With probes, the bake begins only after the switch anyway.
            await self._bake(
                gateways, config, bake + switch * bool(bake and not self._options.probes)
            )

    def _on_traffic(self, result: StageTraffic) -> None:
        self.progress.set_traffic(result)
        if result.verdict == "failed":
            self.progress.fail(f"Traffic gate, {result.stage}: {result.message}")

    async def _wait(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        end = loop.time() + seconds
        while (left := end - loop.time()) > 0:
            if self._promoted or not await self._goes_on():
                return
            await asyncio.sleep(min(_TICK, left))

    async def _bake(self, gateways: Sequence[Gateway], config: Config, bake: float) -> None:
        progress, loop = self.progress, asyncio.get_running_loop()
        progress.phase, self._promoted = "verifying", False
        progress.set_all(gateways, "probing" if self._options.probes else "applied")
        await self._analysis.wait_for_switch(gateways, config)
        await self._analyse(gateways, config)
        end, next_look = loop.time() + bake, loop.time() + self._interval
        progress.bake_until = time.time() + bake
        while loop.time() < end and not self._promoted and await self._goes_on():
            progress.phase = "baking"
            await asyncio.sleep(_TICK)
            if loop.time() >= min(next_look, end):
                sent_again = len(self.sender.sent_again)
                await self._analyse(gateways, config)
                if len(self.sender.sent_again) > sent_again:  # A second restart needs time to show.
                    end, progress.bake_until = loop.time() + bake, time.time() + bake
                next_look = loop.time() + self._interval
        progress.bake_until = None

    async def _analyse(
        self, gateways: Iterable[Gateway], config: Config, result: Result = "applied"
    ) -> None:
        async def analyse(gateway: Gateway) -> None:
            try:
                problem = await self._problem_on(gateway, config)
            except Exception as error:
                problem = problem_of(error)
            if self.progress.state(gateway) in ("probing", "applied", "unchanged"):
                self.progress.set(gateway, result, problem or "")
            if problem:
                self.progress.fail(f"{gateway.name}: {problem}")

        await asyncio.gather(*map(analyse, gateways))

    async def _problem_on(self, gateway: Gateway, config: Config) -> str | None:
        """Pods restart for many reasons. Only a second restart counts against the config."""
        ready, patient = gateway.name in self._was_ready, gateway not in self._canaries
        problem = await self._analysis.problem_on(
            gateway,
            config,
            was_ready=ready,
            patient=patient,
            excused=self._excused.get(gateway, ()),
            more=self._auto_probes.get(gateway.name, ()),
        )
        if not (problem and self.sender.restarted(gateway)):
            return problem
        await self.sender.send_again(gateway)
        if self.progress.failure or self.progress.state(gateway) != "applied":
            return None  # That send has been judged already.
        await self._analysis.wait_for_switch([gateway], config)
        return await self._problem_on(gateway, config)

    async def _goes_on(self) -> bool:
        try:
            await self._gate.between_writes(max_age=2 * _TICK)
        except KongtuiError as error:
            self.progress.stop(error.message)
        return not self.progress.ended_by
