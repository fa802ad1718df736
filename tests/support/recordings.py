"""Comparing the simulator's answers with those that were recorded from real Kong."""

import json
import re

import httpx
import yaml
from deepdiff import DeepDiff

from engine.simulator.gateway import PORTS
from engine.simulator.transport import Transport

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
    """Yields each exchange's note, the simulator's body and Kong's. The rest must be equal."""
    async with client_of(gateway) as client:
        for line in recording.read_text().splitlines():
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
