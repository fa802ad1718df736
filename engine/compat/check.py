"""Whether every gateway of a fleet would take a config, and behave alike with it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from engine.compat import enterprise
from engine.compat.certificates import expiry_findings
from engine.compat.differences import difference_findings, versions
from engine.compat.entities import entity_findings
from engine.compat.profile import Profile
from engine.compat.reachability import reachability_findings
from engine.compat.render import Rendered, render
from engine.compat.upgrades import EARLIEST, upgrade_findings
from engine.config.finding import Finding, errors, worst_first
from engine.config.model import Config


@dataclass(frozen=True)
class Verdict:
    """One profile's view of a config. Its findings name no gateways yet."""

    findings: tuple[Finding, ...]
    rendered: Rendered


@dataclass(frozen=True)
class Report:
    findings: tuple[Finding, ...]
    verdicts: Mapping[str, Verdict]
    """By `Profile.key`."""

    def rendered(self, profile: Profile) -> Rendered:
        return self.verdicts[profile.key].rendered

    def refuses(self, profile: Profile) -> bool:
        return bool(errors(self.verdicts[profile.key].findings))


def check(
    config: Config, profiles: Sequence[tuple[Profile, Sequence[str]]], *, now: float
) -> Report:
    """Also says what an upgrade to each Enterprise profile changes, from the oldest profile."""
    fleet = {profile.key: profile for profile, _ in profiles}
    verdicts = {k: check_profile(config, p.among(fleet.values()), now) for k, p in fleet.items()}
    oldest = min((profile.build.release for profile in fleet.values()), default=EARLIEST)
    for key, build in ((key, p.build) for key, p in fleet.items() if p.build.enterprise):
        changes = upgrade_findings(config, oldest if len(fleet) > 1 else EARLIEST, build.release)
        verdicts[key] = replace(verdicts[key], findings=(*verdicts[key].findings, *changes))
    report = combine(config, [(p, names, verdicts[p.key]) for p, names in profiles])
    # Such a finding says more than that two defaults differ.
    told = {(f.entity, f.field) for f in report.findings if f.rule == "upgrade"}
    kept = (
        f for f in report.findings if f.rule != "default-differs" or (f.entity, f.field) not in told
    )
    return replace(report, findings=tuple(kept))


def check_profile(config: Config, profile: Profile, now: float) -> Verdict:
    rendered = render(config, profile)
    findings = (
        *entity_findings(config, rendered, now),
        *rendered.findings,
        *expiry_findings(config, now),
        *_whole_config(rendered),
    )
    return Verdict(worst_first(dict.fromkeys(findings)), rendered)


def _whole_config(rendered: Rendered) -> Iterator[Finding]:
    build, assumed = rendered.profile.build, rendered.profile.assumed
    if assumed and build.enterprise:
        yield _stand_in_note(rendered.profile)
    elif assumed:
        message = f"The schemas of {assumed} stand in for those of {build.label}"
        hint = "The gateway's own could not be read, so it may differ from what was checked."
        yield Finding("note", "not-checked", message, hint)
    sent = build.dbless and build.role != "data_plane"
    if sent and build.max_body and (size := len(rendered.payload)) > build.max_body:
        message = (
            f"The config takes {size / 2**20:.1f} MiB, over the limit of "
            f"{build.max_body / 2**20:.3g} MiB on {build.label}"
        )
        hint = "Raise nginx_admin_client_max_body_size in kong.conf."
        yield Finding("error", "too-large", message, hint)


def _stand_in_note(profile: Profile) -> Finding:
    """Says what is checked without an Enterprise release's own schemas."""
    base = f"the schemas of open-source {str(profile.assumed).removesuffix('-postgres')}"
    if all(schema.get(enterprise.STAND_IN) for schema in profile.schemas.plugins.values()):
        message = f"The config of Enterprise plugins is not checked. The rest is checked by {base}"
    else:
        message = f"Plugins are checked by the given schemas. The rest is checked by {base}"
    message += f" and the known changes in {profile.build.label}."
    if profile.build.release > enterprise.NEWEST:
        message += " No change after {}.{} is known.".format(*enterprise.NEWEST)
    hint = "--against RELEASE=FOLDER takes plugin schemas. A live gateway gives all its own."
    return Finding("note", "not-checked", message, hint)


def combine(config: Config, verdicts: Sequence[tuple[Profile, Sequence[str], Verdict]]) -> Report:
    """Merges what profiles have in common, and adds where they differ."""
    fleet = {profile.key: profile for profile, _, _ in verdicts}
    profiles = list(fleet.values())
    groups: dict[tuple[Finding, bool], list[tuple[Profile, Sequence[str], Finding]]] = {}
    for profile, names, verdict in verdicts:
        for finding in verdict.findings:
            stem = finding.message.removesuffix(f" {profile.build.label}")
            alike = replace(finding, message=stem, hint="", gateways=()), stem != finding.message
            groups.setdefault(alike, []).append((fleet[profile.key], names, finding))
    merged = []
    for (stem_finding, versioned), members in groups.items():
        who = f" {versions([profile for profile, _, _ in members], profiles)}" if versioned else ""
        gateways = _in_order(finding.gateways or names for _, names, finding in members)
        message = stem_finding.message + who
        merged.append(replace(members[0][2], message=message, gateways=gateways))
    everyone = _in_order(names for _, names, _ in verdicts)
    for finding in difference_findings(config, profiles):
        values = tuple(
            (value, _in_order(names for profile, names, _ in verdicts if profile.key in keys))
            for value, keys in finding.values
        )
        merged.append(replace(finding, gateways=everyone, values=values))
    merged += (replace(f, gateways=everyone) for f in reachability_findings(config, profiles))
    return Report(worst_first(merged), {profile.key: verdict for profile, _, verdict in verdicts})


def _in_order(groups: Iterable[Sequence[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for names in groups for name in names))
