"""From what a person types, such as `r12` or a gateway's name, to the config that it stands for."""

import asyncio
import time
from dataclasses import dataclass, replace

from engine.config.finding import errors
from engine.config.model import Config
from engine.config.owners import beside, our_part, with_tags
from engine.errors import BadInput, KongtuiError, Unreachable
from engine.history.journal import Journal
from engine.history.ledger import KEPT_EVENTS
from engine.history.timeline import others_at, running_at
from engine.sync.decide.majority import usual
from engine.sync.live.members import Members
from engine.sync.live.poller import Gateway
from engine.sync.live.recorder import Recorder
from engine.sync.source.latest import LatestSource
from engine.sync.words import cause, revision_number
from engine.times import clock, moment


@dataclass(frozen=True)
class Side:
    title: str
    config: Config
    """Of a database, what kongtui owns."""
    gateway: Gateway | None = None
    whole: Config | None = None
    """All of a database, if others have entities in it or this is a record of their changes."""
    witness: Gateway | None = None
    """A gateway that runs it. Unlike `gateway`, it is also set for `peers`."""
    is_record: bool = False
    """It is a revision that records what others did."""

    @property
    def everything(self) -> Config:
        return self.config if self.whole is None else self.whole

    def as_database(self) -> Config | None:
        """Every entity with all its tags. None if this side says nothing of a database."""
        owned = self.witness and self.witness.owned
        return with_tags(owned.config) if owned and self.whole is None else self.whole


class Sides:
    """A reference is a revision's number, `@TIME`, a gateway's name, `source` or `peers`."""

    def __init__(
        self, members: Members, journal: Journal, recorder: Recorder, source: LatestSource | None
    ) -> None:
        self._members = members
        self._journal = journal
        self._recorder = recorder
        self._source = source

    async def of(self, reference: str) -> Side:
        if (number := revision_number(reference)) is not None:
            return await self._revision(number)
        if reference.startswith("@"):
            return await self._at(moment(reference[1:], time.time()))
        if reference == "source":
            return Side("the source", await self._source_config())
        if reference == "peers":
            return await self._peers()
        return await self.of_gateway(self._members.named(reference))

    async def of_gateway(self, gateway: Gateway) -> Side:
        config = await self._running(gateway)
        return Side(gateway.name, config, gateway, _whole(gateway), gateway)

    async def _revision(self, number: int) -> Side:
        revision = (await self._journal.refresh()).get(number)
        if not revision:
            raise BadInput(f"History has no revision {number}.", "See `kongtui history`.")
        config = await self._journal.config_of(revision)
        if config.owner:
            return Side(f"r{number}", config)
        ours = await asyncio.to_thread(our_part, config, await self._recorder.owner())
        return Side(f"r{number}", ours, whole=config, is_record=True)

    async def _at(self, when: float) -> Side:
        journal = self._journal
        events, ledger = await journal.store.events(KEPT_EVENTS), await journal.refresh()
        revision, record = running_at(ledger, events, when), others_at(ledger, when)
        if not (named := revision or record):
            message = f"History has no revision that the fleet ran at {clock(when)}."
            raise BadInput(message, "See `kongtui history` for the times that it covers.")
        side = await self._revision(named.number)
        if revision and record:
            whole = await asyncio.to_thread(beside, await journal.config_of(record), side.config)
            side = replace(side, whole=whole if len(whole) > len(side.config) else None)
        return replace(side, title=f"r{named.number} (at {clock(when)})")

    async def _peers(self) -> Side:
        members = list(self._members)
        for gateway in members:
            if gateway.reachable:
                await self._read_database(gateway)
        await self._recorder.record_all(members)
        ledger = self._journal.ledger
        digest = usual([d for gateway in members if (d := gateway.content(ledger))], ledger)
        if digest:
            on_it = [gateway for gateway in members if gateway.content(ledger) == digest]
            config = await self._journal.config(digest)
        else:
            on_it, config = [g for g in members if g.owned and g.empty], Config()
            if not on_it or any(gateway.content(ledger) for gateway in members):
                raise KongtuiError("No config is more common than the others.", "Name a gateway.")
        witness = max(on_it, key=lambda gateway: (gateway.owned is not None, gateway.reachable))
        return Side("most gateways", config, None, _whole(witness), witness)

    async def _source_config(self) -> Config:
        if not self._source:
            raise BadInput("There is no source.", "Give one with -f.")
        reading = await self._source.current()
        if reading.whole is None:
            found = errors(reading.findings)
            raise reading.error or BadInput(f"The source has errors: {cause(found)}", found[0].hint)
        return reading.whole

    async def _read_database(self, gateway: Gateway) -> None:
        if gateway.has_database and gateway.writable and not asked(gateway).owned:
            await self._recorder.read_database(gateway)

    async def _running(self, gateway: Gateway) -> Config:
        await self._read_database(gateway)
        if gateway.empty:
            return gateway.owned.config if gateway.owned else Config()
        await self._recorder.record(gateway)
        if digest := gateway.content(self._journal.ledger):
            return await self._journal.config(digest)
        if owned := asked(gateway).owned:
            return owned.config
        raise KongtuiError(f"What {gateway.name} runs keeps changing.", "Try again.")


def asked(gateway: Gateway) -> Gateway:
    """The gateway, if its Admin API can be asked."""
    if gateway.failure:
        raise Unreachable(f"{gateway.name}: {gateway.failure.message}.", gateway.failure.hint)
    if not gateway.reachable:
        raise BadInput(f"{gateway.name} has no Admin API to ask.", "Pick another gateway.")
    return gateway


def _whole(gateway: Gateway) -> Config | None:
    return gateway.owned.whole if gateway.owned else None
