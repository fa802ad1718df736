"""What a config means to a gateway. Slow answers are worked out off the loop, and kept."""

import asyncio
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from engine.compat.check import Verdict, check_profile, combine
from engine.compat.profile import Profile
from engine.compat.render import Rendered
from engine.compat.shipped import RELEASES, nearest, shipped
from engine.config.diff import same
from engine.config.finding import Finding, errors, worst_first
from engine.config.model import Config, Entity
from engine.config.schema import Schemas
from engine.config.secrets import Masker
from engine.config.shapes import Shapes
from engine.kong.database.plan import holds
from engine.kong.failures import GatewayError
from engine.kong.schemas import ProfileReader
from engine.kong.validation import Answers, not_validated, validate
from engine.sync.gateway import Gateway
from engine.sync.journal import Journal
from engine.sync.tasks import Memo
from engine.sync.words import some

K = TypeVar("K")
V = TypeVar("V")
_DAY = 86400
_PASSWORD_SOURCES = 5
_REMEMBERED = 64


def known_shapes(more: Iterable[Schemas] = ()) -> Shapes:
    return Shapes([*(shipped(release).schemas for release in reversed(RELEASES)), *more])


@dataclass(frozen=True)
class Checked:
    findings: tuple[Finding, ...]
    groups: dict[Profile, list[Gateway]]
    failures: dict[str, GatewayError]
    """Gateways whose schemas could not be read."""


class Judge:
    def __init__(self, journal: Journal, *, read_only: bool, show_secrets: bool) -> None:
        self._journal = journal
        self._read_only = read_only
        self._show_secrets = show_secrets
        self._reader = ProfileReader()
        self._verdicts: Memo[Memo[Verdict]] = Memo(4)
        self._equal: Memo[bool] = Memo(500)
        self._peers: dict[str, set[Profile]] = {}
        self._answers: dict[tuple[str, str], Answers] = {}
        self._shapes = (-1, known_shapes())

    @property
    def shapes(self) -> Shapes:
        custom = self._reader.custom
        if self._shapes[0] != len(custom):
            base = shipped(RELEASES[-1]).schemas.entities
            self._shapes = (len(custom), known_shapes([Schemas(base, dict(custom))]))
        return self._shapes[1]

    def masker(self, *configs: Config, show: bool | None = None) -> Masker:
        seen = Config(from_env=self._journal.from_env)
        show = self._show_secrets if show is None else show
        return Masker(self.shapes, [*configs, seen], show=show)

    async def with_marks(self, config: Config) -> Config:
        """Note what only a gateway's schema marks as secret, for when that gateway is gone."""
        custom = [
            p for p in config.of("plugins").values() if p.fields.get("name") in self._reader.custom
        ]
        if not custom:
            return config
        plugins = [Config(custom)]
        marked = Masker(self.shapes, plugins).secrets - Masker(known_shapes(), plugins).secrets
        config = Config(config, owner=config.owner, from_env=config.from_env | marked)
        await asyncio.to_thread(lambda: config.digest)
        return config

    async def masked(self, findings: Sequence[Finding], *configs: Config) -> tuple[Finding, ...]:
        """Findings end up in history and logs, so they are masked whatever the options."""
        if not findings:
            return ()
        masker = self.masker(*configs, show=False)
        return await asyncio.to_thread(lambda: worst_first(map(masker.finding, findings)))

    async def profile_for(
        self, gateway: Gateway, types: Iterable[str], plugins: Iterable[str]
    ) -> Profile:
        assert gateway.node
        admin, node = gateway.admin, gateway.node
        return await self._reader.read(admin, node, gateway.own_schemas, types, plugins)

    async def profile(self, gateway: Gateway, config: Config) -> Profile:
        profiles = gateway.profiles
        if config.digest not in profiles:
            profile = await self.profile_for(gateway, config.tables, config.plugin_names)
            if len(profiles) > 20:
                profiles.clear()
            profiles[config.digest] = profile
            _recent(self._peers, config.digest, set()).add(profile)
        return profiles[config.digest]

    async def verdict(self, config: Config, profile: Profile) -> Verdict:
        verdict = await self._verdict(config, profile)
        # A field that no shipped profile has may be at its default on a newer or custom peer.
        peers = self._peers.get(config.digest, set()) - {profile}
        if errors(verdict.findings) and any(map(_tells_more, peers)):
            return await self._verdict(config, profile.among(peers))
        return verdict

    async def _verdict(self, config: Config, profile: Profile) -> Verdict:
        async def new() -> Memo[Verdict]:
            return Memo(32)

        def check() -> Verdict:
            verdict = check_profile(config, profile, now)
            if profile.build.dbless:
                _ = verdict.rendered.hash  # Encoded here, off the loop.
            return verdict

        now = time.time()
        # By identity, since equal configs from two files point at different lines.
        of_config = await self._verdicts.get((config, now // _DAY), new)
        return await of_config.get(profile.key, lambda: asyncio.to_thread(check))

    async def rendered(self, gateway: Gateway, config: Config) -> Rendered:
        return (await self.verdict(config, await self.profile(gateway, config))).rendered

    async def objections(self, gateway: Gateway, config: Config) -> tuple[Finding, ...]:
        """Why this gateway cannot take the config: the check's errors, or a refusal on record."""
        profile = await self.profile(gateway, config)
        refusals = self._journal.ledger.refusals.get(config.digest, {})
        if said := refusals.get(profile.key) or refusals.get(gateway.incarnation):
            hint = "It is not sent there again unless you push it."
            return (Finding("error", "kong-refused", said, hint, (gateway.name,)),)
        return await self.errors(gateway, config)

    async def errors(self, gateway: Gateway, config: Config) -> tuple[Finding, ...]:
        profile = await self.profile(gateway, config)
        verdict = await self.verdict(config, profile)
        if not errors(verdict.findings):
            return ()
        report = combine(config, [(profile, [gateway.name], verdict)])
        return await self.masked(errors(report.findings), config)

    async def has(self, gateway: Gateway, config: Config) -> bool:
        """Whether the gateway, as last read, runs this config or one that means the same."""
        mark, owned = gateway.mark, gateway.owned
        running = self._journal.ledger.hashes.get(mark or "")
        if running == config.digest:
            return True
        if mark is None or (gateway.empty and len(config)):
            return False
        profile, rendered = (
            await self.profile(gateway, config),
            await self.rendered(gateway, config),
        )
        if owned:

            async def compare() -> bool:
                known = await self.passwords(config)
                tables, now = owned.tables, time.time()
                return await asyncio.to_thread(
                    holds, rendered, tables, profile, self.shapes, now, known
                )

            key = (mark, config.digest, profile.key)
            return owned.config.owner == config.owner and await self._equal.get(key, compare)
        if mark == gateway.mark_for(rendered.hash):
            return True
        return running is not None and await self.alike(gateway, running, config)

    async def passwords(self, *configs: Config) -> list[Config]:
        """Earlier sources, which may have the plain text of a password that is now a hash."""
        if not any(entity.hashed for config in configs for entity in config):
            return []
        pushed = [r.digest for r in reversed(self._journal.ledger.revisions) if r.pushed]
        digests = [digest for digest in dict.fromkeys(pushed) if digest][:_PASSWORD_SOURCES]
        return [await self._journal.config(digest) for digest in digests]

    async def alike(self, gateway: Gateway, digest: str, config: Config) -> bool:
        """Whether a stored config and this one mean the same to the gateway."""

        async def compare() -> bool:
            one = await self.settled(gateway, await self._journal.config(digest))
            other = await self.settled(gateway, config)
            return await asyncio.to_thread(same, one, other, ids=not gateway.has_database)

        profile = await self.profile(gateway, config)
        return await self._equal.get((digest, config.digest, profile.key), compare)

    async def settled(self, gateway: Gateway, config: Config) -> Config:
        return (await self.rendered(gateway, config)).settled

    async def check(self, config: Config, gateways: Iterable[Gateway]) -> Checked:
        """The config against every gateway that answers, and against listed data planes."""
        gateways = list(gateways)
        asked = [gateway for gateway in gateways if gateway.reachable and gateway.writable]
        groups: dict[Profile, list[Gateway]] = {}
        failures: dict[str, GatewayError] = {}

        async def sort(gateway: Gateway) -> None:
            try:
                groups.setdefault(await self.profile(gateway, config), []).append(gateway)
            except GatewayError as failure:
                failures[gateway.name] = failure

        await asyncio.gather(*map(sort, asked))
        judged = [
            (
                profile,
                sorted(gateway.name for gateway in members),
                await self.verdict(config, profile),
            )
            for profile, members in sorted(groups.items(), key=lambda group: group[0].build.label)
        ]
        for profile, names in _data_plane_profiles(gateways, list(groups)):
            judged.append(
                (profile, names, _allow_for_guess(await self.verdict(config, profile), profile))
            )
        findings = list((await asyncio.to_thread(combine, config, judged)).findings)
        missed = [g.name for g in gateways if g.writable and g not in asked] + sorted(failures)
        if missed:
            message = f"{some(missed)} could not be asked"
            hint = "A gateway is checked as soon as it answers, before anything is sent to it."
            findings.append(Finding("note", "not-checked", message, hint, tuple(missed)))
        findings = [replace(f, gateways=tuple(sorted(f.gateways))) for f in findings]
        return Checked(await self.masked(findings, config), groups, failures)

    async def validate(
        self, config: Config, profile: Profile, members: Sequence[Gateway], changed: list[Entity]
    ) -> tuple[Finding, ...]:
        """What one gateway of a profile says of the changed entities."""
        verdict = await self.verdict(config, profile)
        if not changed or errors(verdict.findings):
            return ()
        asked = next((g for g in members if not self._paused(g)), None)
        if self._read_only or not asked:
            found = [not_validated("kongtui is read-only" if asked else "its gateways are paused")]
        else:
            answers = _recent(self._answers, (profile.key, config.digest), {})
            try:
                found = await validate(asked.admin, verdict.rendered, changed, answers)
            except GatewayError as failure:
                found = [not_validated(f"{asked.name}: {failure.message}")]
        names = tuple(sorted(gateway.name for gateway in members))
        return await self.masked([replace(f, gateways=names) for f in found], config)

    def _paused(self, gateway: Gateway) -> bool:
        return self._journal.ledger.gateway_pause(gateway.name, time.time()) is not None


def _recent(cache: dict[K, V], key: K, new: V) -> V:
    """`setdefault`, forgetting the oldest."""
    if key not in cache and len(cache) >= _REMEMBERED:
        del cache[next(iter(cache))]
    return cache.setdefault(key, new)


def _tells_more(profile: Profile) -> bool:
    newest = shipped(RELEASES[-1])
    custom = profile.schemas.plugins.keys() - newest.schemas.plugins.keys()
    later = profile.build.release > newest.build.release
    return bool(custom) or later or profile.build.edition != "community"


def _data_plane_profiles(
    gateways: Sequence[Gateway], control_planes: Sequence[Profile]
) -> list[tuple[Profile, list[str]]]:
    """Data planes cannot be asked, so shipped schemas stand in where the release differs."""
    by_version: dict[str, list[str]] = {}
    for gateway in gateways:
        if gateway.listing and gateway.answering:
            by_version.setdefault(gateway.listing.version, []).append(gateway.name)
    theirs = next((p.build for p in control_planes if p.build.role == "control_plane"), None)
    if not theirs:
        return []
    bundled = shipped(RELEASES[-1]).schemas.plugins
    custom = [plugin for plugin in theirs.plugins if plugin[0] not in bundled]
    profiles = []
    for version, names in sorted(by_version.items()):
        build = replace(theirs, version=version, role="data_plane", max_body=None)
        if build.release != theirs.release:
            stand_in = nearest(build)
            plugins = tuple(sorted([*shipped(stand_in.assumed or "").build.plugins, *custom]))
            profiles.append((replace(stand_in, build=replace(build, plugins=plugins)), names))
    return profiles


def _allow_for_guess(verdict: Verdict, profile: Profile) -> Verdict:
    """An older release's schemas lack fields that this one may have, so they prove no error."""
    if shipped(profile.assumed or "").build.release == profile.build.release:
        return verdict
    found = [replace(f, severity="warning") if errors([f]) else f for f in verdict.findings]
    return replace(verdict, findings=tuple(found))
