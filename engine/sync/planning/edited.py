"""Which config an edit is made to, and whether kongtui may edit the entity at all."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from engine.config.edit import Subject
from engine.config.k8s import kubernetes_object
from engine.config.lookup import NoSuchEntity, find
from engine.config.model import Config
from engine.errors import KongtuiError, Refused
from engine.history.journal import Journal
from engine.history.ledger import Revision
from engine.sync.decide.desired import desired_revisions, is_earlier, majority, revision_of
from engine.sync.decide.overrides import in_force
from engine.sync.live.compare import Comparer
from engine.sync.live.members import Members
from engine.sync.live.poller import Gateway
from engine.sync.live.secrets import Secrets
from engine.sync.planning.scope import Scope
from engine.sync.words import some

_CONFIGS_SEARCHED = 3


@dataclass(frozen=True)
class Edited:
    revision: Revision
    holder: Revision | None
    """The revision that has the overrides. It is another one if most gateways have drifted."""
    subject: Subject
    differing: frozenset[str]
    """Gateways that run another config."""


@dataclass(frozen=True, kw_only=True)
class EditedFinder:
    members: Members
    journal: Journal
    comparer: Comparer
    secrets: Secrets
    force: bool

    async def find(self, name: str, scope: Scope) -> Edited:
        """`name` is the entity's, for the reason of a refusal."""
        if self.members.managed and not self.force:
            raise await self._under_a_controller(name)
        journal = self.journal
        gateways = [gateway for gateway in scope.gateways if gateway.reachable]
        revision = self._revision(gateways)
        if not revision:
            await self._require_ours(name)
            raise KongtuiError("The fleet has no config to edit.", "Push a source first.")
        config = await journal.config_of(revision)
        differing = [g for g in gateways if not await self.comparer.has(g, config)]
        self._require_one_config(revision, differing)
        holder = in_force(journal.ledger)
        holder = holder if holder and holder.pushed else revision
        base = await journal.config(holder.source_digest or config.digest)
        copies = [gateway.owned.config for gateway in gateways if gateway.owned]
        subject = Subject(config, base, self.secrets.masker(config, base), copies)
        try:
            if name:
                await asyncio.to_thread(subject.find, name)
        except NoSuchEntity:
            await self._require_ours(name)
        return Edited(
            revision, holder, subject, frozenset(g.name for g in differing if not g.empty)
        )

    def _revision(self, gateways: list[Gateway]) -> Revision | None:
        """What the fleet should run, unless most gateways were changed to something else."""
        ledger = self.journal.ledger
        running = {
            g: revision
            for g in gateways
            if not g.empty and (revision := revision_of(ledger, g.content(ledger), g.database))
        }
        usual = majority(list(running.values()))
        if usual and not is_earlier(ledger, usual.digest):
            return usual
        return in_force(ledger) or usual or next(iter(running.values()), None)

    def _require_one_config(self, revision: Revision, differing: list[Gateway]) -> None:
        """An edit must never be how one gateway's config first gets to another."""
        ledger = self.journal.ledger
        now = in_force(ledger)
        strangers = [
            gateway.name
            for gateway in differing
            if not now
            or [r.digest for r in desired_revisions(ledger, gateway.database)[:1]] != [now.digest]
        ]
        if strangers:
            raise KongtuiError(
                f"An edit needs one config for the whole fleet, but r{revision.number} is not the "
                f"config of {some(strangers)}.",
                "Push a source first, or pause the gateways that must stay as they are.",
            )

    async def _running(self) -> list[Config]:
        """What gateways hold, with the entities of others."""
        ledger, found = self.journal.ledger, list[Config]()
        digests = {d for g in self.members if not g.owned and (d := g.content(ledger))}
        found += [g.owned.whole or g.owned.config for g in self.members if g.owned]
        found += [await self.journal.config(d) for d in sorted(digests)[:_CONFIGS_SEARCHED]]
        return found[:_CONFIGS_SEARCHED]

    async def _require_ours(self, name: str) -> None:
        for gateway in self.members if name else ():
            if gateway.owned and (whole := gateway.owned.whole):
                with suppress(NoSuchEntity):
                    masker = self.secrets.masker(whole)
                    entity = await asyncio.to_thread(find, whole, name, masker)
                    if entity.key not in gateway.owned.config.of(entity.type):
                        raise Refused(
                            f"{masker.text(whole.label(entity))} is in the database of "
                            f"{gateway.name}, but kongtui does not own it.",
                            "Change it with the tool that made it, "
                            "or take it over with `kongtui push -f SOURCE --adopt`.",
                        )

    async def _under_a_controller(self, name: str) -> Refused:
        controller = self.members.fleet.controller
        assert controller
        message = f"{controller.name} manages this fleet, and would overwrite an edit."
        change = "Change the Kubernetes objects instead."
        for config in await self._running() if name else ():
            with suppress(NoSuchEntity):
                masker = self.secrets.masker(config)
                entity = await asyncio.to_thread(find, config, name, masker)
                if made_from := kubernetes_object(config, entity):
                    label = config.label(entity)
                    message += masker.text(f" Change {made_from}, which {label} is made from.")
                    change = ""
                    break
        pause = "To edit by hand, first stop it with `kongtui pause --controller`."
        return Refused(
            message, f"{change} {pause if controller.kind == 'deployment' else ''}".strip()
        )
