"""Checks a row, in a gateway's own spelling, against that gateway's schema."""

from functools import partial
from typing import Any

from engine.compat import enterprise
from engine.compat.across import Rule, compile_rules
from engine.compat.defaults import default_of, field_at
from engine.compat.dialect import Dialect, remembering
from engine.compat.lineage import Path, offers
from engine.compat.problem import Problem, Problems, error, listed, warning
from engine.compat.quirks import is_legacy, proxies_without_database
from engine.compat.values import REQUIRED, Check, compile_value, not_a_choice, shown, use_one_of
from engine.config.kinds import CHILDREN
from engine.config.model import Fields
from engine.config.schema import Field
from engine.config.typos import did_you_mean


def validator(dialect: Dialect, schema: Field) -> Check:
    return _Compiler(dialect).entity(schema)


class _Compiler:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._lineage = dialect.lineage

    def entity(self, schema: Field) -> Check:
        checks, rules = self._checks(schema, ()), list(compile_rules(schema))
        checks |= dict.fromkeys(self._dialect.hidden_fields, _anything)
        if self._dialect.plugin is None or "config" not in schema.fields:
            return self._by_variant(schema, (), self._record(schema, (), checks, rules))

        # Many plugins share a config, and most rules read nothing else.
        inner = [rule for rule in rules if rule.reads == {"config"}]
        only = Field({"fields": [{"config": schema.fields["config"].rules}]})
        values, checks["config"] = checks["config"], _anything
        with_rules = self._record(only, (), {"config": values}, inner)
        shorthands = schema.fields["config"].shorthands.keys()

        @remembering
        def config(value: Any) -> Problems:
            opaque = isinstance(value, dict) and not shorthands.isdisjoint(value)
            problems = with_rules({"config": value})
            return [p for p in problems if p.rule != "field-combination"] if opaque else problems

        rest = self._record(schema, (), checks, [rule for rule in rules if rule not in inner])
        absent = schema.fields["config"].default or {}
        return lambda fields: (*rest(fields), *config(fields.get("config", absent)))

    def _checks(self, record: Field, at: Path) -> dict[str, Check]:
        named = record.shorthands | record.fields
        # An old name that is still there clashes with the new one, which settling has reported.
        clashing = {old[-1] for old in self._dialect.outdated if old[:-1] == at}
        return dict.fromkeys(clashing, _anything) | {
            name: self._value(field, (*at, name))
            for name, field in named.items()
            if self._dialect.has(record, (*at, name))
        }

    def _value(self, field: Field, at: Path, *, required: bool = False) -> Check:
        return compile_value(
            field,
            self._inside(field, at),
            required=required,
            refuse=partial(self._not_a_choice, at),
            on_reference=partial(self._on_reference, field, at),
        )

    def _inside(self, field: Field, at: Path) -> Check | None:
        if field.type == "record" and not field.rules.get("abstract"):
            return self._by_variant(field, at, self._whole_record(field, at))
        if field.elements:
            each = self._value(field.elements, at, required=True)
            if field.type == "set":  # Its order is no longer the file's.
                return lambda items: [p for item in items for p in each(item)]
            return lambda items: [p.under(n) for n, item in enumerate(items) for p in each(item)]
        if field.keys and field.values:
            key, value = (self._value(f, at, required=True) for f in (field.keys, field.values))
            return lambda items: [p.under(k) for k, v in items.items() for p in key(k) or value(v)]
        return None

    def _whole_record(self, record: Field, at: Path) -> Check:
        return self._record(record, at, self._checks(record, at), list(compile_rules(record)))

    def _by_variant(self, record: Field, at: Path, base: Check) -> Check:
        if not record.variants:
            return base
        checks = {variant: self._whole_record(variant, at) for variant in record.variants.values()}
        return lambda fields: checks.get(record.variant(fields), base)(fields)

    def _record(
        self, record: Field, at: Path, checks: dict[str, Check], rules: list[Rule]
    ) -> Check:
        # What leaving a field out costs, and what each rule says of the defaults, is known now.
        if_absent = {
            name: problems
            for name, field in record.fields.items()
            if (problems := _absent(field, checks[name]))
        }
        on_defaults = [(rule, rule.run({})) for rule in rules]
        shorthands = record.shorthands.keys() - record.fields.keys()

        def check(fields: Fields) -> Problems:
            found: list[Problem] = []
            for name, value in fields.items():
                if name not in checks:
                    found.append(self._unknown(record, (*at, name)).under(name))
                elif problems := checks[name](value):
                    found += [problem.under(name) for problem in problems]
            if shorthands and not shorthands.isdisjoint(fields):
                return found  # Only the gateway knows which fields the shorthand fills.
            for name, problems in if_absent.items():
                if name not in fields:
                    found += [problem.under(name) for problem in problems]
            for (reads, run), on_default in on_defaults:
                problem = on_default if reads.isdisjoint(fields) else run(fields)
                if problem and problem not in found:
                    found.append(problem)
            return found

        return check

    def _unknown(self, record: Field, path: Path) -> Problem:
        having = [profile for profile, _ in self._dialect.elsewhere(path)]
        if self._dialect.type == "routes" and path[0] in ("expression", "priority"):
            hint = (
                "Use paths, hosts and methods, or set router_flavor=expressions in kong.conf. "
                "With --against, name that router, as in 3.9-expressions."
            )
            return error("router-flavor", "", "needs the expressions router, not in use", hint)
        if self._dialect.type == "routes" and "expression" in record.fields and having:
            hint = "Write the route as an expression. From Kong 3.7, that router takes both kinds."
            return error("router-flavor", "", "is not taken by the expressions router", hint)
        nested = CHILDREN.get(self._dialect.type, ()) if len(path) == 1 else ()
        hint = (
            enterprise.advice(self._dialect.build, self._dialect.type, ".".join(path))
            or self._lineage.advice(having)
            or self._misplaced(record, path)
            or did_you_mean(path[-1], [*record.fields, *nested])
            or "Remove it, or check its spelling and indentation."
        )
        return error("unknown-field", "", "is unknown", hint, "to")

    def _misplaced(self, record: Field, path: Path) -> str:
        """Where a field belongs, if it is one level off or is written as a dotted name."""
        at, name = path[:-1], path[-1]
        if "." in name and field_at(record, tuple(name.split("."))):
            return "Write each part of the name on a line of its own, indented under the last."
        inner = [
            ".".join((*at, key))
            for key, field in record.fields.items()
            if name in field.fields or name in field.shorthands
        ]
        if inner:
            return f"Indent it under {listed(inner, 'or')}."
        if at and field_at(self._dialect.schema, (*at[:-1], name)):
            return f"Move it out of {'.'.join(at)}, one level up."
        return ""

    def _on_reference(self, field: Field, path: Path) -> Problems:
        if not field.rules.get("referenceable"):
            others = (f.elements or f.values or f for _, f in self._dialect.elsewhere(path))
            report = error if any(f.rules.get("referenceable") for f in others) else warning
            text = "cannot come from a vault, and would be used as plain text,"
            return (report("vault-reference", "", text, "Give the value itself."),)
        if is_legacy(self._dialect.build):
            text = "comes from a vault, and vaults are off by default"
            return (warning("vault-reference", "", text, "Make sure that it has vaults=bundled."),)
        return ()

    def _not_a_choice(self, path: Path, value: Any, choices: list[Any]) -> Problem:
        problem = not_a_choice(value, choices)
        if proxies_without_database(self._dialect.build) and self._lineage.needs_database(
            path, value
        ):
            text = f"is {shown(value)}, but the proxy has no database"
            return error("needs-database", "", text, use_one_of(choices))
        having = [p.build.release for p, f in self._dialect.elsewhere(path) if offers(f, value)]
        if newer := [release for release in having if release > self._dialect.release]:
            hint = "{} Kong {}.{} has it.".format(use_one_of(choices), *newer[0])
            return problem._replace(hint=hint)
        return problem


def _anything(_: Any) -> Problems:
    return ()


def _absent(field: Field, check: Check) -> Problems:
    if field.default is not None or field.rules.get("auto") or field.rules.get("abstract"):
        return ()
    if default_of(field) is not None:
        return check({})
    return (REQUIRED,) if field.rules.get("required") else ()
