"""Whether gateways would accept a config."""

import asyncio
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from engine.compat import enterprise
from engine.compat.check import Verdict, combine
from engine.compat.profile import Profile
from engine.compat.shipped import RELEASES, nearest, shipped
from engine.config.finding import Finding, errors
from engine.config.model import Config, Entity
from engine.history.journal import Journal
from engine.kong.failures import GatewayError
from engine.kong.validation import Answers, not_validated, validate
from engine.sync.live.poller import Gateway
from engine.sync.live.profiles import Profiles, recent
from engine.sync.live.secrets import Secrets
from engine.sync.words import some


@dataclass(frozen=True)
class Checked:
    findings: tuple[Finding, ...]
    groups: dict[Profile, list[Gateway]]
    failures: dict[str, GatewayError]
    """Gateways whose schemas could not be read."""


class Checker:
    def __init__(
        self, profiles: Profiles, secrets: Secrets, journal: Journal, *, read_only: bool
    ) -> None:
        self._profiles = profiles
        self._secrets = secrets
        self._journal = journal
        self._read_only = read_only
        self._answers: dict[tuple[str, str], Answers] = {}

    async def objections(self, gateway: Gateway, config: Config) -> tuple[Finding, ...]:
        """Why this gateway cannot take the config: the check's errors, or a refusal on record."""
        profile = await self._profiles.of(gateway, config)
        refusals = self._journal.ledger.refusals.get(config.digest, {})
        if said := refusals.get(profile.key) or refusals.get(gateway.incarnation):
            hint = "It is not sent there again unless you push it."
            return (Finding("error", "kong-refused", said, hint, (gateway.name,)),)
        return await self.errors(gateway, config)

    async def errors(self, gateway: Gateway, config: Config) -> tuple[Finding, ...]:
        profile = await self._profiles.of(gateway, config)
        verdict = await self._profiles.verdict(config, profile)
        if not errors(verdict.findings):
            return ()
        report = combine(config, [(profile, [gateway.name], verdict)])
        return await self._secrets.masked(errors(report.findings), config)

    async def check(self, config: Config, gateways: Iterable[Gateway]) -> Checked:
        """The config against every gateway that answers, and against listed data planes."""
        gateways = list(gateways)
        asked = [gateway for gateway in gateways if gateway.reachable and gateway.writable]
        groups: dict[Profile, list[Gateway]] = {}
        failures: dict[str, GatewayError] = {}

        async def sort(gateway: Gateway) -> None:
            try:
                groups.setdefault(await self._profiles.of(gateway, config), []).append(gateway)
            except GatewayError as failure:
                failures[gateway.name] = failure

        await asyncio.gather(*map(sort, asked))
        judged = [
            (
                profile,
                sorted(gateway.name for gateway in members),
                await self._profiles.verdict(config, profile),
            )
            for profile, members in sorted(groups.items(), key=lambda group: group[0].build.label)
        ]
        for profile, names in _data_plane_profiles(gateways, list(groups)):
            judged.append(
                (
                    profile,
                    names,
                    _allow_for_guess(await self._profiles.verdict(config, profile), profile),
                )
            )
        findings = list((await asyncio.to_thread(combine, config, judged)).findings)
        missed = [g.name for g in gateways if g.writable and g not in asked] + sorted(failures)
        if missed:
            message = f"{some(missed)} could not be asked"
            hint = "A gateway is checked as soon as it answers, before anything is sent to it."
            findings.append(Finding("note", "not-checked", message, hint, tuple(missed)))
        findings = [replace(f, gateways=tuple(sorted(f.gateways))) for f in findings]
        return Checked(await self._secrets.masked(findings, config), groups, failures)

    async def validate(
        self, config: Config, profile: Profile, members: Sequence[Gateway], changed: list[Entity]
    ) -> tuple[Finding, ...]:
        """What one gateway of a profile says of the changed entities."""
        verdict = await self._profiles.verdict(config, profile)
        if not changed or errors(verdict.findings):
            return ()
        asked = next((g for g in members if not self._paused(g)), None)
        if self._read_only or not asked:
            found = [not_validated("kongtui is read-only" if asked else "its gateways are paused")]
        else:
            answers = recent(self._answers, (profile.key, config.digest), {})
            try:
                found = await validate(asked.admin, verdict.rendered, changed, answers)
            except GatewayError as failure:
                found = [not_validated(f"{asked.name}: {failure.message}")]
        names = tuple(sorted(gateway.name for gateway in members))
        return await self._secrets.masked([replace(f, gateways=names) for f in found], config)

    def _paused(self, gateway: Gateway) -> bool:
        return self._journal.ledger.gateway_pause(gateway.name, time.time()) is not None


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
            own = [plugin for plugin in custom if not enterprise.comes_later(build, plugin[0])]
            plugins = tuple(sorted([*shipped(stand_in.assumed or "").build.plugins, *own]))
            profiles.append((replace(stand_in, build=replace(build, plugins=plugins)), names))
    return profiles


def _allow_for_guess(verdict: Verdict, profile: Profile) -> Verdict:
    """An older release's schemas lack fields that this one may have, so they prove no error."""
    if shipped(profile.assumed or "").build.release == profile.build.release:
        return verdict
    found = [replace(f, severity="warning") if errors([f]) else f for f in verdict.findings]
    return replace(verdict, findings=tuple(found))
