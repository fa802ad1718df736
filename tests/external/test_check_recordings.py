"""Our verdicts and renderings beside what real Kong answered to the same files."""

import json
from functools import cache

import pytest

from engine.compat.profile import Profile, build_from_root, facts_only
from engine.compat.render import read_back, settle
from engine.compat.shipped import RELEASES, shipped
from engine.config.diff import same
from engine.config.finding import errors
from engine.config.schema import Schemas
from tests.support.shared import SHARED, needs_shared
from tests.unit.compat.checking import NOW, SHAPES, loaded, report

pytestmark = needs_shared

KONG = SHARED / "kong"
CASES = sorted(path.stem for path in KONG.glob("cases/*.yaml"))
# Case -> the releases that refuse the file as written, and why they take what kongtui sends.
ADAPTED = {
    "acl-whitelist": (("3.4", "3.7", "3.9"), "whitelist is the old name of allow"),
    "consumer-numeric-id": (RELEASES, "a number in a text field is read as text"),
    "deck-info-block": (RELEASES, "decK's format is read too"),
    "key-auth-realm-null": (("2.8", "3.4"), "a null that the version lacks is left out"),
    "no-format-version": (RELEASES, "nothing in the file depends on the format version"),
    "plugin-instance-name": (("2.8",), "instance_name has no bearing on traffic"),
    "rate-limiting-error-code-at-default": (("2.8",), "a later field at its default is left out"),
    "rate-limiting-redis-nested": (("2.8", "3.4"), "redis.host is sent as redis_host"),
    "reference-as-object": (RELEASES, "{name: ...} is sent as an id"),
    "service-port-as-text": (RELEASES, "digits in a number field are read as a number"),
}
STRICTER = {
    "duplicate-plugin": (("2.8",), "2.8 silently drops one of the two"),
    "duplicate-service-name": (("2.8",), "2.8 silently drops one of the two"),
}


@cache
def recorded(release):
    return json.loads((KONG / f"{shipped(release).build.version}-dbless/verdicts.json").read_text())


@cache
def case(name):
    return loaded((KONG / f"cases/{name}.yaml").read_bytes())


@pytest.mark.parametrize("name", CASES)
def test_the_check_agrees_with_kong_or_differs_for_a_listed_reason(name):
    result = report(case(name).config, *RELEASES)
    ours = {
        r for r in RELEASES if not errors(case(name).findings) and not result.refuses(shipped(r))
    }
    kongs = {r for r in RELEASES if recorded(r)[name]["status"] == 201}

    assert ours - kongs == set(ADAPTED.get(name, [()])[0])
    assert kongs - ours == set(STRICTER.get(name, [()])[0])


@pytest.mark.parametrize("release", RELEASES)
def test_what_kong_exported_reads_back_as_the_settled_file(release):
    # Kong made up a secret in the first two. 2.8 was sent the third as it is, which is a regex.
    others = {"jwt-generated-secret", "session-random-secret"}
    others |= {"route-regex-without-tilde"} if release == "2.8" else set()
    profile, compared, differing = shipped(release), 0, set()
    for name, verdict in recorded(release).items():
        if verdict["status"] == 201 and name not in STRICTER:
            tables = {t: rows for t, rows in verdict["export"].items() if not t.startswith("_")}
            running = read_back(tables, profile, SHAPES, now=NOW)
            compared += 1
            if not same(running, settle(case(name).config, profile)):
                differing.add(name)

    assert compared > 15
    assert differing == others


def served(folder):
    root, schemas = (json.loads((folder / f"{n}.json").read_text()) for n in ("root", "schemas"))
    entities, plugins = (
        {name: facts_only(schema) for name, schema in schemas[part].items()}
        for part in ("entities", "plugins")
    )
    return Profile(build_from_root(root), Schemas(entities, plugins))


@pytest.mark.parametrize("release", RELEASES)
def test_shipped_profiles_are_the_facts_that_two_nodes_of_a_build_share(release):
    version = shipped(release).build.version
    dbless, postgres = (served(KONG / f"{version}-{mode}") for mode in ("dbless", "postgres"))

    assert (dbless.key, postgres.key) == (shipped(release).key, shipped(f"{release}-postgres").key)
    assert dbless.schemas.entities == postgres.schemas.entities
    differing = {n for n, s in dbless.schemas.plugins.items() if s != postgres.schemas.plugins[n]}
    assert differing == {"rate-limiting", "response-ratelimiting"}
