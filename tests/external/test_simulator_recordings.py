"""The simulator gives the answers that were recorded from real Kong."""

import json
import re

import httpx
import pytest
import yaml
from deepdiff import DeepDiff

from engine.simulator.gateway import PORTS, Gateway
from engine.simulator.transport import Transport
from tests.support.shared import SHARED, needs_shared

pytestmark = needs_shared

KONG = SHARED / "kong"
VERSIONS = ("2.8.5", "3.4.2", "3.7.1", "3.9.3")
RANDOM_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[0-9a-f]{4}-(?!0{11})[0-9a-f]{12}")
# Values that differ from run to run, or that quote a C library.
VARYING = {"created_at", "updated_at", "offset", "total_requests", "secret", "provision_key"}
QUOTED = re.compile(r"(PCRE returned|failed parsing declarative configuration): .*")


def client_of(gateway):
    return httpx.AsyncClient(transport=Transport(gateway), base_url="http://kong:8001")


def steady(value, key=None):
    """A reply without what varies between runs, and with its lists of entities in one order."""
    if key in VARYING and value is not None:
        return "varies"
    if key == "config" and isinstance(value, str):
        return steady(yaml.safe_load(value))
    if key == "memory":
        return sorted(value)
    if key == "server":
        return {name: type(count) for name, count in value.items()}
    if isinstance(value, dict):
        return {steady(k): steady(v, k) for k, v in value.items()}
    if isinstance(value, list):
        items = [steady(item) for item in value]
        rows = all(isinstance(item, dict) for item in items)
        return sorted(items, key=lambda v: json.dumps(v, sort_keys=True)) if rows else items
    if isinstance(value, str):
        value = re.sub(r"offset=.*", "offset=", value)
        value = re.sub(r"'[\w.]+'(, '[\w.]+')+", lambda m: str(sorted(m[0].split(", "))), value)
        return RANDOM_ID.sub("random", QUOTED.sub(r"\1", value))
    return value


def differences(got, recorded):
    return DeepDiff(steady(recorded), steady(got), threshold_to_diff_deeper=0).pretty()


async def replay(gateway, recording):
    async with client_of(gateway) as client:
        for line in (KONG / recording / "exchanges.jsonl").read_text().splitlines():
            exchange = json.loads(line)
            sent, recorded, note = exchange["request"], exchange["response"], exchange["note"]
            reply = await client.request(
                sent["method"],
                f"http://kong:{PORTS[sent['api']]}{sent['path']}",
                content=json.dumps(sent["json"]) if "json" in sent else sent.get("text"),
                headers={"Content-Type": sent["content_type"]} if "content_type" in sent else {},
            )
            assert reply.status_code == recorded["status"], (note, reply.text)
            assert {h: reply.headers[h] for h in recorded["headers"]} == recorded["headers"], note
            yield note, reply.json() if reply.content else None, recorded["body"]


@pytest.mark.parametrize("mode", ["dbless", "postgres"])
@pytest.mark.parametrize("version", VERSIONS)
async def test_exchanges(version, mode):
    gateway = Gateway(version[:3] + ("-postgres" if mode == "postgres" else ""))
    async for note, got, recorded in replay(gateway, f"{version}-{mode}"):
        if note == "this hash cannot be predicted":
            assert re.fullmatch("[0-9a-f]{32}", got.pop("configuration_hash"))
            del recorded["configuration_hash"]
        if note == "first page":  # Which entity comes first depends on random ids.
            got["data"], recorded["data"] = (sorted(p["data"][0]) for p in (got, recorded))
        assert not differences(got, recorded), note


async def test_control_plane_exchanges():
    gateway = Gateway("3.9-postgres", role="control_plane")
    gateway.data_planes += [Gateway(name, role="data_plane") for name in ("3.9", "3.4")]
    async for note, got, recorded in replay(gateway, "3.9.3-control_plane"):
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
