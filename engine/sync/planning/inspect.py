"""Looking at configs: comparing, browsing and exporting those of revisions and gateways."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from urllib.parse import quote

from engine.compat.profile import Profile
from engine.compat.render import settle
from engine.compat.shipped import RELEASES, shipped
from engine.config.diff import diff
from engine.config.export import export
from engine.config.finding import errors
from engine.config.kinds import KINDS
from engine.config.model import Config
from engine.errors import BadInput, KongtuiError, Unreachable
from engine.fleet import ControllerEvent
from engine.history.journal import Journal
from engine.history.ledger import Revision
from engine.sync.decide.desired import most
from engine.sync.live.members import Members
from engine.sync.live.poller import Gateway
from engine.sync.live.profiles import Profiles
from engine.sync.live.recorder import Recorder
from engine.sync.live.secrets import Secrets
from engine.sync.plan import Browsing, ChangeSet, Comparison, Desired
from engine.sync.planning.steps import StepPlanner
from engine.sync.source.latest import LatestSource
from engine.sync.words import cause, revision_number

_HISTORY_DEPTH = 30


class Inspector:
    """A reference is a revision's number, a gateway's name, `source` or `peers`."""

    def __init__(
        self,
        members: Members,
        journal: Journal,
        profiles: Profiles,
        secrets: Secrets,
        recorder: Recorder,
        steps: StepPlanner,
        source: LatestSource | None,
        read_events: Callable[[], Awaitable[list[ControllerEvent]]],
    ) -> None:
        self._members = members
        self._journal = journal
        self._profiles = profiles
        self._secrets = secrets
        self._recorder = recorder
        self._steps = steps
        self._source = source
        self._read_events = read_events

    async def compare(self, before: str, after: str) -> Comparison:
        """`before` may also be `fleet`: what runs now, in groups of like gateways."""
        new_title, new, new_gateway = await self._resolve(after)
        if before == "fleet":
            desired = Desired(self._journal.draft(None, ""), new)
            gateways = [gateway for gateway in self._members if gateway.writable]
            await self._recorder.record_all(gateways)
            layout = await self._steps.lay_out(dict.fromkeys(gateways, desired), validate=False)
            return Comparison(
                f"What runs now -> {new_title}",
                tuple(layout.sets),
                layout.unknown(),
                tuple(errors(layout.findings)),
            )
        old_title, old, old_gateway = await self._resolve(before)
        gateways = [gateway for gateway in (old_gateway, new_gateway) if gateway]
        judging = next((gateway for gateway in gateways if gateway.writable), None)
        one, other = [await self._settled(config, judging) for config in (old, new)]
        ids = not any(gateway.has_database for gateway in gateways)
        changes = await asyncio.to_thread(diff, one, other, self._secrets.masker(old, new), ids=ids)
        sets = (ChangeSet(tuple(g.name for g in gateways), changes),) if changes else ()
        return Comparison(f"{old_title} -> {new_title}", sets)

    async def browse(self, reference: str) -> Browsing:
        title, config, _ = await self._resolve(reference)
        return Browsing(title, config, self._secrets.masker(config))

    async def export(self, reference: str) -> str:
        _, config, gateway = await self._resolve(reference)
        if gateway and gateway.has_database and not len(config):
            message = f"kongtui owns nothing in the database of {gateway.name}."
            raise KongtuiError(message, "It exports only what carries its owner tag.")
        return await asyncio.to_thread(export, config, self._secrets.masker(config))

    async def entity_history(self, entity_type: str, key: str) -> list[tuple[Revision, str]]:
        """The recent revisions that changed an entity on the fleet, newest first."""
        journal, newest = self._journal, shipped(RELEASES[-1])
        ran = [r for r in journal.ledger.revisions if r.digest and r.outcome != "rejected"]
        found, last = [], None
        for revision in ran[-_HISTORY_DEPTH:]:
            entity = (await journal.config_of(revision)).of(entity_type).get(key)
            now = entity and settle(Config([entity]), newest).of(entity_type)[key].fields | {
                "id": None
            }
            if now != last:
                found.append(
                    (revision, "update" if now and last else "create" if now else "delete")
                )
            last = now
        return found[::-1]

    async def target_health(self, gateway: str, upstream: str) -> dict[str, str]:
        admin = self._asked(self._members.named(gateway)).admin
        reply = await admin.get(f"/upstreams/{quote(upstream, safe='')}/health", {"size": 1000})
        rows = reply.get("data") or ()
        return {str(row.get("target")): str(row.get("health")) for row in rows}

    async def controller_events(self) -> list[ControllerEvent]:
        """They may quote a config's values, so they are masked by what the fleet runs."""
        events = await self._read_events()
        running = {
            digest for gateway in self._members if (digest := gateway.content(self._journal.ledger))
        }
        masker = self._secrets.masker(*[await self._journal.config(d) for d in sorted(running)[:3]])
        return await asyncio.to_thread(
            lambda: [replace(event, message=masker.text(event.message)) for event in events]
        )

    async def profile(self, name: str | None) -> Profile:
        """All that a gateway accepts. With no name, the fleet must have only one build."""
        members = self._members
        builds = {g.node.build: g for g in members if g.node and g.reachable}
        if name is None and len(builds) != 1:
            choices = ", ".join(f"{g.name} ({build.label})" for build, g in builds.items())
            raise BadInput("Say which gateway's profile to save.", f"Choose from: {choices}.")
        gateway = self._asked(members.named(name) if name else next(iter(builds.values())))
        assert gateway.node
        plugins = [plugin for plugin, _ in gateway.node.build.plugins]
        reading = await self._source.current() if self._source else None
        more = reading.config.tables if reading and reading.config else ()
        return await self._profiles.read(gateway, [*KINDS, *more], plugins)

    def _asked(self, gateway: Gateway) -> Gateway:
        if gateway.failure:
            raise Unreachable(f"{gateway.name}: {gateway.failure.message}.", gateway.failure.hint)
        if not gateway.reachable:
            raise BadInput(f"{gateway.name} has no Admin API to ask.", "Pick another gateway.")
        return gateway

    async def _settled(self, config: Config, gateway: Gateway | None) -> Config:
        """Without defaults: a gateway's own, or else those of the newest known release."""
        if gateway:
            return await self._profiles.settled(gateway, config)
        return await asyncio.to_thread(settle, config, shipped(RELEASES[-1]))

    async def _resolve(self, reference: str) -> tuple[str, Config, Gateway | None]:
        if (number := revision_number(reference)) is not None:
            revision = (await self._journal.refresh()).get(number)
            if not revision:
                raise BadInput(f"History has no revision {number}.", "See `kongtui history`.")
            return f"r{number}", await self._journal.config_of(revision), None
        if reference == "source":
            return "the source", await self._source_config(), None
        if reference == "peers":
            await self._recorder.record_all(list(self._members))
            digest = most(d for g in self._members if (d := g.content(self._journal.ledger)))
            if not digest:
                raise KongtuiError("No config is commoner than the others.", "Name a gateway.")
            return "most gateways", await self._journal.config(digest), None
        gateway = self._members.named(reference)
        return gateway.name, await self._running(gateway), gateway

    async def _source_config(self) -> Config:
        if not self._source:
            raise BadInput("There is no source.", "Give one with -f.")
        reading = await self._source.current()
        if reading.whole is None:
            found = errors(reading.findings)
            raise reading.error or BadInput(f"The source has errors: {cause(found)}", found[0].hint)
        return reading.whole

    async def _running(self, gateway: Gateway) -> Config:
        recorder = self._recorder
        if gateway.has_database and gateway.writable and not self._asked(gateway).owned:
            await recorder.read_database(gateway)
        if gateway.empty:
            return Config()
        await recorder.record(gateway)
        if digest := gateway.content(self._journal.ledger):
            return await self._journal.config(digest)
        if owned := self._asked(gateway).owned:
            return owned.config
        raise KongtuiError(f"What {gateway.name} runs keeps changing.", "Try again.")
