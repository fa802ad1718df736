"""Where profiles that all take a config would still behave differently."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

from engine.compat import quirks
from engine.compat.defaults import OMIT, default_of, field_at, value_at
from engine.compat.lineage import Lineage, Path, schema_in
from engine.compat.problem import Collector, Problem, listed, warning
from engine.compat.profile import Profile
from engine.compat.renames import moved
from engine.compat.routes import protocols_of
from engine.compat.shipped import shipped
from engine.compat.values import shown
from engine.config.finding import Finding, Severity
from engine.config.model import Config, Entity, canonical_json
from engine.config.schema import Field
from engine.config.values import as_set, equal

# 2.8 reports no priorities. Its bundled plugins run in the same order as those of 3.4.
_ORDER_OF_2_8 = "3.4"


def versions(some: Sequence[Profile], fleet: Sequence[Profile]) -> str:
    """Names profiles as briefly as stays clear: a bare version stands for all of its modes."""
    labels = []
    for profile in sorted(some, key=lambda p: (p.build.release, p.build.label)):
        build = profile.build
        alike = [p for p in fleet if p.build.version == build.version]
        whole = len(alike) > 1 and all(p in some for p in alike)
        namesakes = [p for p in alike if p.build.label == build.label and p not in some]
        routers = namesakes and all(p.build.router_flavor != build.router_flavor for p in namesakes)
        label = f"{build.label} ({build.router_flavor})" if routers else build.label
        labels.append(build.version if whole else label)
    return listed(dict.fromkeys(labels))


def difference_findings(config: Config, profiles: Sequence[Profile]) -> tuple[Finding, ...]:
    if len(profiles) < 2:
        return ()
    collector = Collector(config)
    by_plugin: dict[str, list[Entity]] = {}
    for plugin in config.of("plugins").values():
        by_plugin.setdefault(str(plugin.fields.get("name")), []).append(plugin)
    groups = [(t, None, list(table.values())) for t, table in config.tables.items()]
    for entity_type, name, entities in (*groups, *(("plugins", *p) for p in by_plugin.items())):
        for entity, problem in _defaults(config, profiles, entity_type, name, entities):
            collector.add(entity, [problem])
    for entity, problem in _order(config, profiles, by_plugin):
        collector.add(entity, [problem])
    return (*collector.findings(), *_untouched(config, profiles))


def _leaves(record: Field, default: Any, at: Path) -> Iterator[tuple[Path, Any]]:
    for name, field in record.fields.items():
        value = default[name] if default else default_of(field)
        if field.fields:
            yield from _leaves(field, value, (*at, name)) if value else ()
        elif not field.rules.get("auto"):
            yield (*at, name), value


def _defaults(
    config: Config,
    profiles: Sequence[Profile],
    entity_type: str,
    plugin: str | None,
    entities: list[Entity],
) -> Iterator[tuple[Entity, Problem]]:
    schemas = {p: schema for p in profiles if (schema := schema_in(p, entity_type, plugin))}
    renames = {o: n for p in schemas for o, n in Lineage(p, entity_type, plugin).renames.items()}
    by_path: dict[Path, dict[Profile, Any]] = {}
    for profile, schema in schemas.items():
        for path, value in _leaves(schema, None, ()):
            by_path.setdefault(renames.get(path, path), {})[profile] = value
        for path, value in quirks.BEFORE.get(plugin or "", {}).items():
            if not field_at(schema, path):
                by_path.setdefault(path, {})[profile] = value
    for path, defaults in by_path.items():
        if _agree(list(defaults.values())):
            continue
        problem = Problem(
            _severity(config, path, list(defaults.values())),
            "default-differs",
            ".".join(path),
            f"is not set, and {_each_default(defaults, profiles)}",
            "Set it, to have the same behaviour everywhere.",
            "",
            _values({p: "unset" if v is None else shown(v) for p, v in defaults.items()}),
        )
        names = {old: new for old, new in renames.items() if new == path}
        yield from (
            (e, problem) for e in entities if value_at(moved(e.fields, names), path) is OMIT
        )


def _values(by_profile: Mapping[Profile, str]) -> tuple[tuple[str, tuple[str, ...]], ...]:
    return tuple(
        (value, tuple(profile.key for profile, own in by_profile.items() if own == value))
        for value in dict.fromkeys(by_profile.values())
    )


def _agree(defaults: list[Any]) -> bool:
    """Order aside, as a list in one version can be a set in the next."""
    first, *rest = (as_set(d) if isinstance(d, list) else d for d in defaults)
    return all(equal(first, other) for other in rest)


def _severity(config: Config, path: Path, defaults: list[Any]) -> Severity:
    if path == ("protocols",):
        used = {p for route in config.of("routes").values() for p in protocols_of(route.fields)}
        differs = len({frozenset(used.intersection(d or ())) for d in defaults}) > 1
        return "warning" if differs else "note"
    # A default that only some versions state is mostly what the others do in code.
    stated = [default for default in defaults if default is not None]
    return "note" if _agree(stated) else "warning"


def _each_default(defaults: Mapping[Profile, Any], fleet: Sequence[Profile]) -> str:
    by_text: dict[str, list[Profile]] = {}
    for profile, value in defaults.items():
        by_text.setdefault(canonical_json(value), []).append(profile)
    sides = [(defaults[some[0]], versions(some, fleet)) for some in by_text.values()]
    if any(len(text) > 60 for text in by_text):
        return "its default differs between " + "; ".join(who for _, who in sides)
    return "its default is " + ", but ".join(f"{shown(value)} on {who}" for value, who in sides)


def _priorities(profile: Profile) -> dict[str, int]:
    reported = {name: rank for name, rank in profile.build.plugins if rank is not None}
    if reported or not quirks.is_legacy(profile.build):
        return reported
    installed = dict(profile.build.plugins)
    later = shipped(_ORDER_OF_2_8).build.plugins
    return {name: rank for name, rank in later if name in installed and rank is not None}


def _order(
    config: Config, profiles: Sequence[Profile], by_plugin: Mapping[str, list[Entity]]
) -> Iterator[tuple[Entity, Problem]]:
    priorities = {profile: _priorities(profile) for profile in profiles}
    moves = {
        name: {ranks[name] for ranks in priorities.values() if name in ranks} for name in by_plugin
    }
    swapped: dict[tuple[str, str], list[str]] = {}
    turns: dict[str, dict[Profile, str]] = {}
    for pair in combinations(sorted(name for name in by_plugin if moves[name]), 2):
        # The plugin whose priority moved furthest is the one to name.
        other, mover = sorted(pair, key=lambda name: max(moves[name]) - min(moves[name]))
        both = {p: ranks for p, ranks in priorities.items() if mover in ranks and other in ranks}
        before = [p for p, ranks in both.items() if ranks[mover] > ranks[other]]
        after = [p for p, ranks in both.items() if ranks[mover] < ranks[other]]
        if before and after and _meet(config, by_plugin[mover], by_plugin[other]):
            where = f"on {versions(before, profiles)}, but later on {versions(after, profiles)}"
            swapped.setdefault((mover, where), []).append(other)
            turns[where] = dict.fromkeys(before, "runs first") | dict.fromkeys(after, "runs later")
    for (mover, where), others in swapped.items():
        hint = "Make sure that neither relies on what the other does."
        text = f"runs before {listed(others)} {where}"
        problem = warning("plugin-order", "", text, hint, "")
        yield by_plugin[mover][0], problem._replace(values=_values(turns[where]))


def _meet(config: Config, first: list[Entity], second: list[Entity]) -> bool:
    """Whether one request can pass a plugin of each group."""

    def scopes(plugins: list[Entity]) -> tuple[set[str], set[str], set[str]] | None:
        routes, services = set(), set()
        for plugin in plugins:
            if "route" in plugin.fields:
                routes.add(str(plugin.fields["route"]))
            elif "service" in plugin.fields:
                services.add(str(plugin.fields["service"]))
            else:
                return None
        known = filter(None, map(config.of("routes").get, routes))
        return routes, services, services | {str(r.fields.get("service")) for r in known}

    a, b = scopes(first), scopes(second)
    return not a or not b or bool(a[0] & b[0] or a[1] & b[2] or a[2] & b[1])


def _untouched(config: Config, profiles: Sequence[Profile]) -> Iterator[Finding]:
    installed = [{name for name, _ in profile.build.plugins} for profile in profiles]
    unused = sorted(set.union(*installed) - set.intersection(*installed) - config.plugin_names)
    if unused:
        names = listed(unused if len(unused) < 5 else [*unused[:3], f"{len(unused) - 3} more"])
        message = f"Only some gateways have the plugins {names}. This config does not use them."
        has = {
            profile: f"has {len(own.intersection(unused))} of {len(unused)}"
            for profile, own in zip(profiles, installed, strict=True)
        }
        yield Finding("note", "unused-difference", message, "Nothing to do.", values=_values(has))
