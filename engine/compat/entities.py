"""The findings of one profile about the entities of a rendered config."""

from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime

from engine.compat import certificates, enterprise, linked, names, quirks
from engine.compat.defaults import OMIT, default_of, value_at
from engine.compat.dialect import Dialect, remembering
from engine.compat.lineage import Path
from engine.compat.plugins import plugin_problems
from engine.compat.problem import Collector, Problem, Problems, error, warning
from engine.compat.profile import Build
from engine.compat.render import Rendered
from engine.compat.route_order import tie_problems
from engine.compat.routes import protocols_of, route_problems
from engine.compat.shipped import shipped
from engine.compat.validate import validator
from engine.config.finding import Finding
from engine.config.kinds import KINDS, LONGEST_TTL
from engine.config.model import Config, Entity, Fields
from engine.config.schema import Field
from engine.config.typos import did_you_mean
from engine.config.values import texts

Inspector = Callable[[Fields], Problems]


def entity_findings(config: Config, rendered: Rendered, now: float) -> tuple[Finding, ...]:
    collector = Collector(config, rendered.profile.build.label)
    inspectors: dict[Dialect, Inspector] = {}
    for entity in rendered.settled:
        dialect = rendered.dialects.of(entity)
        if dialect not in inspectors:
            inspectors[dialect] = _inspector(dialect, rendered)
        if problems := inspectors[dialect](entity.fields):
            given = config.of(entity.type)[entity.key].fields
            collector.add(entity, dict.fromkeys(dialect.as_written(p, given) for p in problems))
    for entity, problem in (
        *tie_problems(rendered.settled),
        *_unreached_plugins(rendered),
        *_key_ends(rendered, now),
    ):
        collector.add(entity, [problem])
    return collector.findings()


def _inspector(dialect: Dialect, rendered: Rendered) -> Inspector:
    if refusal := _refusal(dialect, rendered):
        return lambda _: (refusal,)
    if dialect.schema is None:
        return lambda _: (_NO_SCHEMA,)
    validate, spell = validator(dialect, dialect.schema), dialect.spell
    always = () if dialect.complete else (_NO_SCHEMA,)
    faults = names.faults_for(dialect.build, dialect.type).items()
    generated = list(_generated(dialect.schema, ()))
    special = _special(dialect)

    def by_schema(fields: Fields) -> Problems:
        if "partials" not in fields or "partials" not in dialect.hidden_fields:
            return validate(spell(fields))
        if whole := linked.merged(fields, rendered.settled, dialect.schema):
            return validate(spell(whole))
        # What seems to be missing may be in a partial that is someone else's.
        return [p for p in validate(spell(fields)) if p.rule not in _ABOUT_MISSING_FIELDS]

    def inspect(fields: Fields) -> Problems:
        found = [*always, *by_schema(fields)]
        if dialect.borrowed and found:
            found = [_unproven(problem, rendered) for problem in found]
        for name, fault in faults:
            if name in fields:
                found += names.text_problems(name, fields[name], fault)
        for path, problem in generated:
            if value_at(fields, path) is OMIT and not _is_unused(dialect.type, fields, path):
                found.append(problem)
        if special:
            found += special(fields)
        return found

    return inspect


def _unproven(problem: Problem, rendered: Rendered) -> Problem:
    """Enterprise takes more than the open-source schemas that stand in for its own."""
    in_config = problem.path.partition(".")[0] == "config" or problem.rule == "field-combination"
    if not (problem.rule.startswith("unknown-") or (in_config and problem.severity == "error")):
        return problem
    release = "{}.{}".format(*shipped(rendered.profile.assumed or "").build.release)
    text = f"{problem.text} {problem.before_version or 'on'} open-source {release}"
    hint = f"{problem.hint} Kong Enterprise may take it as it is."
    return warning("not-checked", problem.path, f"{text}, whose schemas stand in", hint, "for")


_ABOUT_MISSING_FIELDS = ("missing-field", "field-combination")
_NO_SCHEMA = Problem(
    "note",
    "not-checked",
    "",
    "was not checked: no schema for it is at hand",
    "The gateway may still refuse it.",
    "for",
)


def _refusal(dialect: Dialect, rendered: Rendered) -> Problem | None:
    """Why the gateway takes no entity of this type or plugin."""
    profile = rendered.profile
    advice = dialect.lineage.advice([other for other, _ in dialect.lineage.relatives])
    if dialect.schema is None and not (profile.assumed and dialect.type not in KINDS):
        remedy = "install the plugin that provides it"
        advice = enterprise.advice(profile.build, dialect.type) or advice
        hint = advice or _unfamiliar(_likely_type(dialect.type), remedy, profile.build)
        return error("unknown-type", "", "is a type of entity unknown", hint, "to")
    installed = [name for name, _ in profile.build.plugins]
    if dialect.plugin is None or dialect.plugin in {*installed, *rendered.settled.defined_plugins}:
        return None
    if any(other.build.release <= dialect.release for other, _ in dialect.lineage.relatives):
        advice = ""
    remedy = "install it, and list it under `plugins` in kong.conf"
    if needs := enterprise.plugin_advice(profile.build, dialect.plugin):
        hint = needs
    elif dialect.lineage.relatives or dialect.plugin in enterprise.plugins():
        hint = advice or f"{remedy.capitalize()}."
    else:
        hint = _unfamiliar(did_you_mean(dialect.plugin, installed), remedy, profile.build)
    return error("missing-plugin", "", "is not installed", hint)


def _unfamiliar(guess: str, remedy: str, build: Build) -> str:
    """For a name that no profile knows. One that looks like a typo may still be a real one."""
    hint = f"{guess} If not, {remedy}." if guess else f"{remedy.capitalize()}."
    return hint if build.enterprise else f"{hint} It may need Kong Enterprise."


def _likely_type(name: str) -> str:
    """The Admin API calls credentials by their plugin's name, as in `key-auth`."""
    meant = next((t for t, kind in KINDS.items() if kind.singular == name), name)
    return did_you_mean(meant, KINDS)


def _generated(record: Field, at: Path) -> Iterator[tuple[Path, Problem]]:
    text = "is not set, so each gateway or database makes up its own"
    for name, field in record.fields.items():
        path = (*at, name)
        if field.type == "string" and field.rules.get("auto") and not field.rules.get("uuid"):
            hint = "Set it, so that clients are treated alike everywhere."
            yield path, warning("generated-value", ".".join(path), text, hint, "")
        elif default_of(field) is not None:
            yield from _generated(field, path)


def _is_unused(entity_type: str, fields: Fields, path: Path) -> bool:
    """Only the HS algorithms verify a token with a JWT's secret."""
    is_jwt_secret = (entity_type, path) == ("jwt_secrets", ("secret",))
    return is_jwt_secret and not str(fields.get("algorithm", "HS256")).startswith("HS")


def _special(dialect: Dialect) -> Callable[[Fields], Iterable[Problem]] | None:
    build = dialect.build
    if dialect.type == "routes" and dialect.schema and "paths" in dialect.schema.fields:
        return lambda route: route_problems(route, build)
    if dialect.type == "certificates":
        return certificates.check_certificate
    if dialect.type == "ca_certificates":
        return certificates.check_ca
    if dialect.type == "jwt_secrets":
        return certificates.check_jwt
    if name := dialect.plugin:
        of_config = remembering(lambda config: plugin_problems(name, config, dialect))
        return lambda plugin: of_config(plugin.get("config", {}))
    return None


def _unreached_plugins(rendered: Rendered) -> Iterator[tuple[Entity, Problem]]:
    """Plugins with none of the protocols of what they are on. A database refuses them."""
    config = rendered.settled
    routes = config.of("routes")
    by_service: dict[str, set[str]] = {}
    for route in routes.values():
        by_service.setdefault(str(route.fields.get("service")), set()).update(
            protocols_of(route.fields)
        )
    report = warning if rendered.profile.build.dbless else error
    for plugin in config.of("plugins").values():
        fields = plugin.fields
        if own_route := routes.get(str(fields.get("route"))):
            scope, offered = "route", set(protocols_of(own_route.fields))
        elif "service" in fields:
            scope, offered = "service's routes", by_service.get(str(fields["service"]), set())
        else:
            continue
        dialect = rendered.dialects.of(plugin)
        schema = dialect.schema if dialect.complete and not dialect.borrowed else None
        own = fields.get("protocols") or (schema and schema.fields["protocols"].default)
        if offered and own and offered.isdisjoint(texts(own)):
            text = f"has none of the protocols of its {scope}, so it never runs,"
            yield plugin, report("plugin-protocols", "protocols", text, "Give them one in common.")


def _key_ends(rendered: Rendered, now: float) -> Iterator[tuple[Entity, Problem]]:
    for key in rendered.settled.of("keyauth_credentials").values():
        end = quirks.ends_at(key) if "ttl" in key.fields else None
        if end and end - now > LONGEST_TTL and not rendered.profile.build.dbless:
            text = f"ends over {LONGEST_TTL:,} s from now, which is refused"
            yield key, error("key-ttl", "ttl", text, "End it within three years, or give no ttl.")
        elif end and end < now:
            text = f"ran out on {datetime.fromtimestamp(end, UTC):%Y-%m-%d %H:%M} UTC"
            yield key, warning("key-ttl", "ttl", text, "Remove the key, or extend it.", "")
