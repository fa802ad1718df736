"""Sending a plan: canaries, waves, the analysis between them, and the rollback."""

import asyncio
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from engine.config.model import Config
from engine.errors import KongtuiError, Refused
from engine.kong.rejections import Rejected
from engine.options import Options
from engine.sync.apply.analysis import Analysis, Excused, switch_time
from engine.sync.apply.gate import Gate
from engine.sync.apply.progress import Progress
from engine.sync.apply.traffic_gate import TrafficGate
from engine.sync.apply.writer import Writer
from engine.sync.decide import waves
from engine.sync.decide.admission import Skipped
from engine.sync.decide.foresee import foresee
from engine.sync.live.members import Members
from engine.sync.live.poller import Gateway
from engine.sync.live.scraper import Scraper
from engine.sync.views import Result, StageTraffic
from engine.sync.words import cause
from engine.tasks import log

Order = Literal["hold", "promote", "abort", "stop"]
_TICK = 0.1
_SIGNS_OF_DEATH = ("refused", "timeout", "broken")


@dataclass(frozen=True)
class Rollouts:
    """What every rollout of a fleet works with."""

    members: Members
    writer: Writer
    analysis: Analysis
    scraper: Scraper
    options: Options

    def new(self, gate: Gate) -> "Rollout":
        write, options, traffic = gate.write, self.options.rollout, None
        watched = options.traffic_gate if write.traffic_gate is None else write.traffic_gate
        if watched and write.plan.staged:
            foreseen = foresee(write.plan, options.expect, write.seen)
            traffic = TrafficGate(self.members, self.scraper, foreseen, options.bake)
        return Rollout(gate, self.members, self.writer, self.analysis, traffic, self.options)


class Rollout:
    """Runs with the lock held. It writes to gateways, and leaves history to `Record`."""

    def __init__(
        self,
        gate: Gate,
        members: Members,
        writer: Writer,
        analysis: Analysis,
        traffic: TrafficGate | None,
        options: Options,
    ) -> None:
        self._gate = gate
        self._members = members
        self._writer = writer
        self._analysis = analysis
        self._traffic = traffic
        self._excused: Excused = {}
        self._options = options.rollout
        self._interval = options.interval
        self._plan = gate.write.plan
        self._auto_probes = {step.name: step.probes for step in self._plan.steps}
        self._held = self._promoted = False
        self._was_ready: set[str] = set()
        self._config_keys: dict[Gateway, str | None] = {}
        """What each gateway reported just after it took the config."""
        self._starts: dict[Gateway, int] = {}
        """How often each had started when it was sent the config."""
        self._canaries: set[Gateway] = set()
        self._sent_again: set[Gateway] = set()
        self.progress = Progress(self._plan)
        self.configs = self._configs()
        self.failure: str | None = None
        """Why it must be rolled back."""
        self.stopped: str | None = None
        self.refusals: dict[Gateway, Rejected] = {}

    def _configs(self) -> dict[Gateway, Config]:
        """The gateways to write to. Time has passed since the plan was shown."""
        configs = {}
        for step in self._plan.steps:
            gateway = self._members.get(step.name)
            if not step.desired:
                continue
            if not gateway:
                self.progress.set(step.name, "skipped", "it has left the fleet")
            elif step.action == "write" or gateway.config_key != step.config_key:
                self.progress.set(gateway, "waiting", step.note)
                configs[gateway] = step.desired.config
        return configs

    @property
    def node_ids(self) -> dict[str, str]:
        """Of the gateways that run the plan's config."""
        meant = {
            s.name for s in self._plan.steps if s.desired and s.desired.config is self._plan.config
        }
        names = meant.intersection(self.progress.names("applied", "unchanged"))
        gateways = (self._members.get(name) for name in sorted(names))
        return {
            g.name: g.node.id
            for g in gateways
            if g and g.node and g.starts == self._starts.get(g, g.starts)
        }

    def steer(self, order: Order, who: str) -> None:
        if order == "abort" and self._plan.staged:
            self.failure = self.failure or f"aborted by {who}"
        elif order in ("abort", "stop"):
            self.stopped = self.stopped or f"stopped by {who}"
        else:
            self._held, self._promoted = order == "hold", order == "promote"

    async def require_proxies(self) -> None:
        if self._plan.staged:
            meant = (self._members.get(step.name) for step in self._plan.steps if step.desired)
            await self._analysis.require_proxies(
                [gateway for gateway in meant if gateway], self._plan
            )

    def cut_short(self, why: str) -> None:
        self.stopped = self.stopped or why
        self.progress.skip_waiting(self.failure or self.stopped)

    async def run(self) -> None:
        """Raises nothing but a cancellation: any other exception fails the rollout."""
        configs, progress = self.configs, self.progress
        try:
            await self._roll_out()
        except Exception as error:
            self._fail_unexpectedly(error)
        progress.skip_waiting(self.failure or self.stopped or "")
        if self.failure and not self._gate.lock_lost:
            progress.phase = "rolling-back"
            begun = [g for g in configs if progress.attempts[g.name].begun]
            await asyncio.gather(*(self._roll_back(g) for g in begun if g not in self.refusals))

    async def _roll_out(self) -> None:
        configs = self.configs
        self._was_ready = {g.name for g in configs if g.target.pod and g.target.pod.ready}
        if self._plan.staged:
            await self._probe_before()
            await self._probe_unchanged()
            await self._in_stages()
            await self._catch_up()
        elif configs:
            self.progress.begin_stage("all at once", configs)
            await asyncio.gather(*map(self._send, configs))

    def _fail_unexpectedly(self, error: Exception) -> str:
        """A push is rolled back. A revert or a repair has nothing safer to go back to."""
        problem = _problem_of(error)
        if self._plan.staged:
            self.failure = self.failure or problem
        return problem

    async def _probe_before(self) -> None:
        """A gateway that has an unproven config already cannot show how things were before."""
        plan = self._plan
        proven = plan.revision and plan.revision.outcome == "valid"
        names = self.progress.names("unchanged") if proven else []
        gateways = [*self.configs, *filter(None, map(self._members.get, names))]
        self._excused, self.progress.warnings = await self._analysis.probe_before(gateways, plan)

    async def _probe_unchanged(self) -> None:
        """Those that took it in a rollout which was cut short have not been probed yet."""
        names, config = self.progress.names("unchanged"), self._plan.config
        gateways = [gateway for name in names if (gateway := self._members.get(name))]
        if gateways and config is not None and self._options.probes:
            await self._analysis.wait_for_switch(gateways, config)
            await self._analyse(gateways[: waves.LARGEST_WAVE], config, "unchanged")

    async def _in_stages(self) -> None:
        size = waves.wave_size(len(self.configs), self._options.wave)
        # A DB-less gateway is the cheaper canary: one request undoes it.
        waiting = sorted(
            self.configs, key=lambda g: (g.has_database, g.health != "healthy", g.name)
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
            await asyncio.gather(*(self._send(g, unproven=g in self._canaries) for g in stage))
            applied = [g for g in stage if self.progress.state(g) == "applied"]
            proven |= set(map(self._profile, applied))
            if applied and not (self.failure or self.stopped):
                await self._prove(applied, self.configs[applied[0]])
            while waiting and self._held and await self._goes_on():
                self.progress.phase = "held"
                await asyncio.sleep(_TICK)

    def _profile(self, gateway: Gateway) -> object:
        """Equal for the gateways that one canary stands for."""
        return gateway.profiles.get(self.configs[gateway].digest) or gateway.name

    async def _catch_up(self) -> None:
        """A gateway that restarted after its stage was refilled with the old revision."""
        late = [g for g, key in self._config_keys.items() if g.reachable and g.config_key != key]
        if late and await self._goes_on():
            self.progress.begin_stage("restarted meanwhile", late)
            await asyncio.gather(*map(self._send, late))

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
            self.failure = self.failure or f"Traffic gate, {result.stage}: {result.message}"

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
                sent_again = len(self._sent_again)
                await self._analyse(gateways, config)
                if len(self._sent_again) > sent_again:  # A second restart needs time to show.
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
                problem = _problem_of(error)
            if self.progress.state(gateway) in ("probing", "applied", "unchanged"):
                self.progress.set(gateway, result, problem or "")
            if problem:
                self.failure = self.failure or f"{gateway.name}: {problem}"

        await asyncio.gather(*map(analyse, gateways))

    async def _problem_on(self, gateway: Gateway, config: Config) -> str | None:
        """Pods restart for many reasons. Only a second restart counts against the config."""
        ready, patient = gateway.name in self._was_ready, gateway not in self._canaries
        problem = (
            await self._analysis.of(
                gateway,
                config,
                was_ready=ready,
                patient=patient,
                excused=self._excused.get(gateway, ()),
                more=self._auto_probes.get(gateway.name, ()),
            )
        ).problem
        if not (problem and self._restarted(gateway)):
            return problem
        await self._send_again(gateway)
        if self.failure or self.progress.state(gateway) != "applied":
            return None  # That send has been judged already.
        await self._analysis.wait_for_switch([gateway], config)
        return await self._problem_on(gateway, config)

    def _restarted(self, gateway: Gateway) -> bool:
        return gateway.reachable and gateway.starts != self._starts.get(gateway, gateway.starts)

    async def _send_again(self, gateway: Gateway) -> None:
        if gateway not in self._sent_again:
            self._sent_again.add(gateway)
            await self._send(gateway, unproven=True)
            return
        problem = "it restarted twice after it took the config"
        self.progress.set(gateway, "failed", problem)
        if self._plan.staged:
            self.failure = self.failure or f"{gateway.name}: {problem}"

    async def _goes_on(self) -> bool:
        try:
            await self._gate.between_writes(max_age=2 * _TICK)
        except KongtuiError as error:
            self.stopped = self.stopped or error.message
        return not (self.failure or self.stopped)

    async def _write(self, gateway: Gateway, config: Config) -> bool:
        """The only place that sends a config to a gateway. False if it had the config."""
        attempt = self.progress.attempts[gateway.name]

        async def gate(*, restoring: bool = False) -> None:
            if restoring:
                self._gate.before_restore(gateway)
                return
            await self._gate.before_write(gateway, "undo" if attempt.undoing else "send")
            if not attempt.undoing and (reason := self.failure or self.stopped):
                raise Refused(reason)
            self._starts[gateway] = gateway.starts

        wrote = await self._writer.send(gateway, config, gate, attempt)
        gateway.pushes += wrote
        gateway.recognised |= wrote and not attempt.undoing
        return wrote

    async def _send(self, gateway: Gateway, *, unproven: bool = False) -> None:
        progress, attempt = self.progress, self.progress.attempts[gateway.name]
        progress.set(gateway, "sending")
        try:
            await self._write(gateway, self.configs[gateway])
        except Rejected as rejection:
            self.refusals[gateway], said = rejection, cause(rejection.findings)
            progress.set(gateway, "rejected", said, rejection.status)
            if self._plan.staged:
                self.failure = self.failure or f"{gateway.name} refused it: {said}"
        except Refused as refusal:
            progress.set(gateway, "skipped", refusal.message)
            if not isinstance(refusal, Skipped) and not self.failure:
                self.stopped = self.stopped or refusal.message
        except KongtuiError as error:
            progress.set(gateway, "failed", error.message)
            # Trying the next canary could take the whole fleet down, one by one.
            if unproven and attempt.begun and self._died(gateway):
                self.failure = self.failure or f"{gateway.name} went down as it was sent the config"
            elif attempt.begun and self._restarted(gateway):
                await self._send_again(gateway)
        except Exception as error:
            progress.set(gateway, "failed", self._fail_unexpectedly(error))
        else:
            progress.set(gateway, "applied" if attempt.begun else "unchanged")
            self._config_keys[gateway] = gateway.config_key

    def _died(self, gateway: Gateway) -> bool:
        """A pod that was scaled away did not."""
        self._members.update()
        failure = gateway.failure
        return bool(failure and failure.cause in _SIGNS_OF_DEATH and gateway in self._members)

    async def _roll_back(self, gateway: Gateway) -> None:
        progress, attempts = self.progress, self.progress.attempts
        was, problem = progress.state(gateway), progress.message(gateway)
        try:
            config = await self._writer.former_config(gateway, attempts[gateway.name])
            if config is None:
                kept = "it was empty, and there is no valid revision, so it keeps the new one"
                progress.set(gateway, was, kept if was == "applied" else problem)
                return
            progress.set(gateway, "sending", "going back")
            attempts[gateway.name] = replace(attempts[gateway.name], undoing=True)
            wrote = await self._write(gateway, config)
        except Exception as error:
            progress.set(gateway, "failed", f"it could not be rolled back: {_problem_of(error)}")
        else:
            progress.set(gateway, "rolled-back" if wrote or was == "applied" else was, problem)


def _problem_of(error: Exception) -> str:
    """The text of an unexpected exception may quote a secret, so only the log has it."""
    if isinstance(error, KongtuiError):
        return error.message
    log.error("Internal error in a rollout", exc_info=error)
    return f"kongtui hit an internal error ({type(error).__name__})"
