"""Sends a rollout's config to one gateway at a time, or puts back what the gateway ran."""

import asyncio
from dataclasses import replace

from engine.config.model import Config
from engine.errors import KongtuiError, Refused
from engine.kong.rejections import Rejected
from engine.sync.apply.gate import Gate
from engine.sync.apply.progress import Progress
from engine.sync.apply.writer import Writer
from engine.sync.decide.admission import Skipped
from engine.sync.live.members import Members
from engine.sync.live.poller import Gateway
from engine.sync.plan import Step
from engine.sync.words import cause
from engine.tasks import log

_SIGNS_OF_DEATH = ("refused", "timeout", "broken")


class Sender:
    """A send raises nothing but a cancellation. Its result goes into `progress`."""

    def __init__(self, members: Members, writer: Writer, gate: Gate) -> None:
        self._gate = gate
        self._members = members
        self._writer = writer
        self._plan = gate.write.plan
        self._config_keys: dict[Gateway, str | None] = {}
        """What each gateway reported just after it took the config."""
        self._starts: dict[Gateway, int] = {}
        """How often each had started when it was sent the config."""
        self.progress = Progress(self._plan)
        self.configs = self._configs()
        self.sent_again: set[Gateway] = set()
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

    async def add_changed(self) -> list[Gateway]:
        """Asks again those that the plan found unchanged, and adds the ones that differ by now.

        A rollout that had the lock before this one may have written to them since.
        """

        async def add(step: Step) -> Gateway | None:
            gateway = self._members.get(step.name)
            if not (gateway and step.desired) or gateway in self.configs:
                return None
            if not await self._has_changed(gateway, step):
                return None
            self.progress.set(gateway, "waiting", step.note)
            self.configs[gateway] = step.desired.config
            return gateway

        steps = (step for step in self._plan.steps if step.action == "unchanged")
        return list(filter(None, await asyncio.gather(*map(add, steps))))

    async def _has_changed(self, gateway: Gateway, step: Step) -> bool:
        ledger, owned = self._gate.write.start, gateway.owned
        if ledger and owned:  # A database has no hash to ask for, but history knows of each write.
            written = owned.generation != ledger.database_generation
            return written or gateway.database in ledger.half_written
        await gateway.poll()
        return gateway.config_key != step.config_key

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

    def changed_since(self) -> list[Gateway]:
        """Those that took the config, and report another one by now."""
        return [g for g, key in self._config_keys.items() if g.reachable and g.config_key != key]

    def restarted(self, gateway: Gateway) -> bool:
        return gateway.reachable and gateway.starts != self._starts.get(gateway, gateway.starts)

    async def send_again(self, gateway: Gateway) -> None:
        if gateway not in self.sent_again:
            self.sent_again.add(gateway)
            await self.send(gateway, unproven=True)
            return
        problem = "it restarted twice after it took the config"
        self.progress.set(gateway, "failed", problem)
        if self._plan.staged:
            self.progress.fail(f"{gateway.name}: {problem}")

    def fail_unexpectedly(self, error: Exception) -> str:
        """A push is rolled back. A revert or a repair has nothing safer to go back to."""
        problem = problem_of(error)
        if self._plan.staged:
            self.progress.fail(problem)
        return problem

    async def _write(self, gateway: Gateway, config: Config) -> bool:
        """The only place that sends a config to a gateway. False if it had the config."""
        attempt = self.progress.attempts[gateway.name]

        async def gate(*, restoring: bool = False) -> None:
            if restoring:
                self._gate.before_restore(gateway)
                return
            await self._gate.before_write(gateway, "undo" if attempt.undoing else "send")
            if not attempt.undoing and (reason := self.progress.ended_by):
                raise Refused(reason)
            self._starts[gateway] = gateway.starts

        wrote = await self._writer.send(gateway, config, gate, attempt)
        gateway.pushes += wrote
        gateway.recognised |= wrote and not attempt.undoing
        return wrote

    async def send(self, gateway: Gateway, *, unproven: bool = False) -> None:
        progress, attempt = self.progress, self.progress.attempts[gateway.name]
        progress.set(gateway, "sending")
        try:
            await self._write(gateway, self.configs[gateway])
        except Rejected as rejection:
            self.refusals[gateway], said = rejection, cause(rejection.findings)
            progress.set(gateway, "rejected", said, rejection.status)
            if self._plan.staged:
                self.progress.fail(f"{gateway.name} refused it: {said}")
        except Refused as refusal:
            progress.set(gateway, "skipped", refusal.message)
            if not isinstance(refusal, Skipped) and not self.progress.failure:
                self.progress.stop(refusal.message)
        except KongtuiError as error:
            progress.set(gateway, "failed", error.message)
            # Trying the next canary could take the whole fleet down, one by one.
            if unproven and attempt.begun and self._died(gateway):
                self.progress.fail(f"{gateway.name} went down as it was sent the config")
            elif attempt.begun and self.restarted(gateway):
                await self.send_again(gateway)
        except Exception as error:
            progress.set(gateway, "failed", self.fail_unexpectedly(error))
        else:
            progress.set(gateway, "applied" if attempt.begun else "unchanged")
            self._config_keys[gateway] = gateway.config_key

    def _died(self, gateway: Gateway) -> bool:
        """A pod that was scaled away did not."""
        self._members.update()
        failure = gateway.failure
        return bool(failure and failure.cause in _SIGNS_OF_DEATH and gateway in self._members)

    async def roll_back(self, gateway: Gateway) -> None:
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
            progress.set(gateway, "failed", f"it could not be rolled back: {problem_of(error)}")
        else:
            progress.set(gateway, "rolled-back" if wrote or was == "applied" else was, problem)


def problem_of(error: Exception) -> str:
    """The text of an unexpected exception may quote a secret, so only the log has it."""
    if isinstance(error, KongtuiError):
        return error.message
    log.error("Internal error in a rollout", exc_info=error)
    return f"kongtui hit an internal error ({type(error).__name__})"
