"""Kong's own examples and test files, against the schemas that Kong publishes for Enterprise."""

import json
import re
from dataclasses import replace
from fnmatch import fnmatch
from functools import cache
from itertools import zip_longest
from uuid import uuid4

import pytest
import yaml

from engine.compat.check import check
from engine.compat.enterprise import STAND_IN
from engine.config import load
from engine.config.finding import errors
from engine.config.model import Config, Entity
from engine.config.secrets import Masker
from engine.errors import BadInput
from engine.simulator.gateway import Gateway
from engine.sync.live.profiles import known_shapes
from engine.sync.planning.offline import profile_named
from tests.integration.sync.conftest import bench  # noqa: F401
from tests.support import published
from tests.support.published import JSON_SCHEMAS, ROOT, TOOLKIT, needs_published

pytestmark = needs_published

TOOLKIT_RELEASES = ["3.4", "3.5", "3.6", "3.7", "3.8", "3.9", "3.10", "3.11"]
NEWEST = "3.15"
# Examples that break the schema that is published beside them.
WRONG_EXAMPLES = {
    "3.[78]/ai-azure-content-safety": "its categories are names, and must be records",
    "3.1[01]/request-callout": "it has no callouts, which are required",
    "3.15/ai-proxy/sdk-azure-deployment": "it has `model` inside `model`",
    "3.15/ai-proxy*/sdk-multiple-azure-deployments": "its config is a list",
    "3.15/ai-proxy*/sdk-two-routes": "it has two configs in one",
    "3.15/ai-proxy-advanced/xai-image-generation": "it has `genai_category` inside a target",
    "3.15/ai-proxy*/video-generation-openai": "`seconds` and `size` are not options of a model",
}
# decK's files that are not a whole, valid config for these releases.
WRONG_FILES = {
    "*/lint/*": "it is a lint rule, a lint result or an OpenAPI document",
    "*/apply/*": "it changes entities that another file has defined",
    "*/select-tagged-dump-*": "it is a dump that leaves out a partial with other tags",
    "*/ai_sync/*": "it is for an AI Gateway whose schemas are not published",
    "*/file_ai2kong/*": "it is for an AI Gateway whose schemas are not published",
    "*/render/00[12]-*": "it has a made-up plugin",
    "*/render/005-diagnostics/*": "it leaves out a plugin's required fields",
    "*/render/deterministic-sort/*": "it has made-up ids and certificates",
    "*/render/003-traditional-routes/input.yaml": "it has `routes` twice",
    "*/057-env-var-masking-tests/*": "it takes certificates from variables that are not set here",
    **dict.fromkeys(
        (
            *("*no_lookup*", "*not-in-state-or-dump*", "*not-found/*", "*not-exists*", "*-wrong*"),
            *("*no-type*", "*no-ids*", "*ill-formatted*", "*-conflict*", "*/049-skip-consumers*"),
        ),
        "decK's own test expects an error",
    ),
}


@cache
def profile(release, mode="-postgres", router="traditional_compatible"):
    folder = TOOLKIT / "schemas" if release != NEWEST else JSON_SCHEMAS / release
    found = profile_named(f"{release}-enterprise{mode}={folder}")
    if router == "expressions":
        routes = Gateway("3.9", router_flavor=router).dialect.entities["routes"]
        schemas = replace(found.schemas, entities={**found.schemas.entities, "routes": routes})
        found = replace(found, schemas=replace(schemas, _compiled={}))
    return replace(found, build=replace(found.build, router_flavor=router))


@cache
def shapes(against):
    return known_shapes([against.schemas])


def refused(data, against):
    env = {name: str(published.sample(name)) for name in re.findall(r'env "(\w+)"', data)}
    workspace = re.search(r'^_workspace: *"?([\w-]+)', data, re.MULTILINE)
    try:
        draft = load.parse([load.SourceFile("kong.yaml", data.encode())], env)
    except BadInput:
        return True
    loaded = load.build(draft, shapes(against), workspace and workspace[1])
    return bool(errors([*loaded.findings, *check(loaded.config, [(against, [])], now=0).findings]))


def documents(plugins, release):
    """Each plugin on a service or route of its own. Global ones of one name need several files."""
    services, global_ones = [], {}
    for at, given in enumerate(plugins):
        plugin = {name: value for name, value in given.items() if name != "service"}
        scopes = profile(release).schemas.of("plugins", plugin["name"]).fields
        service = {"name": f"s{at}", "host": "a.example"}
        if "eq" not in scopes["service"].rules:
            services.append(service | {"plugins": [plugin]})
        elif "eq" not in scopes["route"].rules:
            services.append(service | {"routes": [{"paths": [f"/{at}"], "plugins": [plugin]}]})
        else:
            global_ones.setdefault(plugin["name"], []).append(plugin)
    tables = [{"services": services}] if services else []
    tables += [{"plugins": [*filter(None, row)]} for row in zip_longest(*global_ones.values())]
    return [yaml.safe_dump({"_format_version": "3.0"} | own, width=9999) for own in tables]


@cache
def examples(release):
    """Not those of other vendors' plugins, which have no schema there."""
    found = published.docs_examples() if release == NEWEST else published.toolkit_examples(release)
    known = profile(release).schemas.plugins
    return {f"{release}/{name}": p for name, p in found.items() if p["name"] in known}


def made_up_by_kong(release):
    """A DB-less gateway gives these a new random value each time that it loads a config."""
    schemas = profile(release).schemas
    configs = [schemas.of("plugins", name).fields["config"].fields for name in schemas.plugins]
    return {f"config.{n}" for own in configs for n, field in own.items() if field.rules.get("auto")}


def matching(names, patterns):
    return {name for name in names if any(fnmatch(name, pattern) for pattern in patterns)}


@pytest.mark.parametrize("release", [*TOOLKIT_RELEASES, NEWEST])
def test_the_examples_in_kongs_docs_pass_the_check(release):
    every = examples(release)
    failed = {
        name for name, p in every.items() if refused(*documents([p], release), profile(release))
    }
    print(f"{release}: {len(every)} examples, {len(failed)} refused")
    assert len(every) > 70
    assert failed == matching(every, WRONG_EXAMPLES)


@pytest.mark.parametrize("mode", ["", "-postgres"])
@pytest.mark.parametrize("release", [*TOOLKIT_RELEASES, NEWEST])
async def test_after_a_push_of_the_examples_another_plans_nothing(
    bench,  # noqa: F811
    monkeypatch,
    release,
    mode,
):
    every = examples(release)
    good = [every[name] for name in sorted(every.keys() - matching(every, WRONG_EXAMPLES))]
    if not mode:
        good = [plugin for plugin in good if plugin.get("config", {}).get("storage") != "kong"]
    served = {name: dict(schema) for name, schema in profile(release).schemas.plugins.items()}
    served = {name: schema for name, schema in served.items() if not schema.pop(STAND_IN)}
    (gateway,) = await bench.gateways(Gateway(f"{release}-enterprise{mode}", plugins=served))
    options, pushed = {"sources": (str(bench.file),), "allow_deletes": True}, 0
    for text in documents(good, release):
        for name in re.findall(r'env "(\w+)"', text):
            monkeypatch.setenv(name, "a-key")
        bench.file.write_text(text)
        engine = await bench.ready(**options)
        plan = await engine.plan_push([])
        assert [finding.message for finding in errors(plan.findings)] == []
        outcome = await engine.apply(plan)
        assert outcome.ok, [finding.message for finding in outcome.findings]
        pushed += len(gateway.tables["plugins"])
        again = await (await bench.ready(**options)).plan_push([])
        assert [step.action for step in again.steps] == ["unchanged"]
        if not mode:  # With another hash, the content must be read back and compared.
            gateway.run.config = replace(gateway.run.config, hash=uuid4().hex)
            again = await (await bench.ready(**options)).plan_push([])
            changed = {f.path for group in again.sets for c in group.changes for f in c.fields}
            assert changed <= made_up_by_kong(release)
    print(f"{release}{mode}: {pushed} examples pushed")
    assert pushed == len(good)


def test_decks_test_files_give_no_false_error():
    """A file passes if one of the long-term releases, or the newest, takes it."""
    files = {
        str(path): path.read_text() for path in ROOT.glob("*/tests/integration/testdata/**/*.yaml")
    }
    failed = set()
    for name, text in files.items():
        router = "expressions" if "expression:" in text else "traditional_compatible"
        releases = (NEWEST, "3.10", "3.4", "2.8")
        if all(refused(text, profile(release, router=router)) for release in releases):
            failed.add(name)
    print(f"{len(files)} files, {len(failed)} refused")
    for pattern, reason in WRONG_FILES.items():
        print(len(matching(failed, [pattern])), pattern, reason)
    assert len(files) > 600
    assert failed - matching(failed, WRONG_FILES) == set()


def encrypted(field, path=()):
    if field.rules.get("encrypted"):
        yield path
    for member in (field.elements, field.values, *field.variants.values()):
        yield from encrypted(member, path) if member else ()
    for name, child in field.fields.items():
        yield from encrypted(child, (*path, name))


@pytest.mark.parametrize("release", ["3.4", "3.11", NEWEST])
def test_what_enterprise_encrypts_in_a_bundled_plugin_is_masked_without_its_schema(release):
    schemas, shown, count = profile(release).schemas, [], 0
    for name in profile_named("3.9").schemas.plugins.keys() & schemas.plugins.keys():
        for path in encrypted(schemas.of("plugins", name)):
            fields, count = "do-not-show", count + 1
            for step in reversed(path):
                fields = {step: fields}
            plugin = Entity("plugins", name, {"name": name, **fields})
            if "do-not-show" in json.dumps(
                Masker(known_shapes(), [Config([plugin])]).fields(plugin)
            ):
                shown.append((name, *path))
    assert count > 5
    assert shown == []
