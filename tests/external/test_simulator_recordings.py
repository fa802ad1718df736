"""The simulator gives the answers that were recorded from real Kong."""

import json
import re

import pytest
import yaml
from deepdiff import DeepDiff

from engine.simulator.gateway import Gateway
from tests.support.recordings import client_of, differences, replay
from tests.support.shared import SHARED, needs_shared

pytestmark = needs_shared

KONG = SHARED / "kong"
VERSIONS = ("2.8.5", "3.4.2", "3.7.1", "3.9.3")


@pytest.mark.parametrize("mode", ["dbless", "postgres"])
@pytest.mark.parametrize("version", VERSIONS)
async def test_exchanges(version, mode):
    gateway = Gateway(version[:3] + ("-postgres" if mode == "postgres" else ""))
    async for note, got, recorded in replay(gateway, KONG / f"{version}-{mode}/exchanges.jsonl"):
        if note == "this hash cannot be predicted":
            assert re.fullmatch("[0-9a-f]{32}", got.pop("configuration_hash"))
            del recorded["configuration_hash"]
        if note == "first page":  # Which entity comes first depends on random ids.
            got["data"], recorded["data"] = (sorted(p["data"][0]) for p in (got, recorded))
        assert not differences(got, recorded), note


async def test_control_plane_exchanges():
    gateway = Gateway("3.9-postgres", role="control_plane")
    gateway.data_planes += [Gateway(name, role="data_plane") for name in ("3.9", "3.4")]
    async for note, got, recorded in replay(gateway, KONG / "3.9.3-control_plane/exchanges.jsonl"):
        if note == "data planes":
            got, recorded = (
                {p["version"]: (p["sync_status"], sorted(p)) for p in page["data"]}
                for page in (got, recorded)
            )
        assert not differences(got, recorded), note


@pytest.mark.parametrize("mode", ["dbless", "postgres"])
@pytest.mark.parametrize("version", VERSIONS)
async def test_root(version, mode):
    recorded = json.loads((KONG / f"{version}-{mode}" / "root.json").read_text())
    async with client_of(
        Gateway(version[:3] + ("-postgres" if mode == "postgres" else ""))
    ) as kong:
        got = (await kong.get("/")).json()
    assert got.keys() == recorded.keys()
    assert got["configuration"].keys() >= recorded["configuration"].keys()
    assert got["version"] == recorded["version"]
    # One plugin has a version number of its own, which profiles do not keep.
    own_version = "root['available_on_server']['opentelemetry']['version']"
    assert not DeepDiff(recorded["plugins"], got["plugins"], exclude_paths=own_version)


@pytest.mark.parametrize("version", VERSIONS)
async def test_verdicts(version):
    verdicts = json.loads((KONG / f"{version}-dbless" / "verdicts.json").read_text())
    wrong = {}
    for case, verdict in verdicts.items():
        text = (KONG / "cases" / f"{case}.yaml").read_text()
        if version == "2.8.5":
            text = text.replace('"3.0"', '"2.1"').replace("~/", "/")
        async with client_of(Gateway(version[:3])) as kong:
            yaml_type = {"Content-Type": "text/yaml"}
            reply = await kong.post("/config?flatten_errors=1", content=text, headers=yaml_type)
            export = (await kong.get("/config")).json()["config"]
        # Kong 3.7.1 crashes on this one. The simulator refuses it, as the other versions do.
        status = 400 if (version, case) == ("3.7.1", "route-expression") else verdict["status"]
        if reply.status_code != status:
            wrong[case] = reply.text
        elif status == 201 and (found := differences(yaml.safe_load(export), verdict["export"])):
            wrong[case] = found
    assert wrong == {}
