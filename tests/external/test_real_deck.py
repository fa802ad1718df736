"""Moving from decK and back. KONGTUI_TEST_DECK names the program; the gateways are wiped."""

import os
import random
import subprocess

import httpx
import pytest
import yaml

from engine.compat.deck import export_deck
from engine.compat.render import render
from engine.config.model import Config
from engine.config.secrets import Masker
from tests.external.test_real_kong import Kong
from tests.integration.kong.database.configs import SEEDS, certificate, random_config
from tests.support.command import kongtui
from tests.support.configs import save
from tests.support.gateways import real_urls
from tests.support.waiting import wait_until

__all__ = ["kongtui"]
DECK = os.environ.get("KONGTUI_TEST_DECK")
pytestmark = [
    pytest.mark.skipif(not (DECK and real_urls()), reason="needs decK and a real gateway"),
    pytest.mark.timeout(900),
]


def deck(url, *args):
    command = [DECK, "gateway", *map(str, args), "--kong-addr", url, "--analytics=false"]
    return subprocess.run(command, capture_output=True, text=True)


def done(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def assert_clean(url, file):
    done(deck(url, "diff", file, "--non-zero-exit-code"))


def shop(release):
    consumer = {
        "username": "ann",
        "keyauth_credentials": [{"key": "anns-key"}],
        "basicauth_credentials": [{"username": "ann", "password": "open-sesame"}],
        "hmacauth_credentials": [{"username": "ann", "secret": "anns-secret"}],
        "jwt_secrets": [{"key": "issuer", "secret": "signing", "algorithm": "HS256"}],
        "acls": [{"group": "staff"}],
        "plugins": [{"name": "rate-limiting", "config": {"minute": 500, "policy": "local"}}],
    }
    answer = {"name": "request-termination", "config": {"status_code": 200}}
    routes = [
        {"name": "cart", "paths": ["/cart"], "plugins": [{"name": "basic-auth"}, answer]},
        {"name": "item", "paths": [r"~/item/\d+$" if release >= (3, 0) else r"/item/\d+$"]},
    ]
    pair = {"id": "00000000-0000-4000-8000-000000000001", "snis": [{"name": "shop.test"}]}
    pool = {"name": "pool", "targets": [{"target": "127.0.0.1:9", "weight": 5}]}
    return {
        "_format_version": "3.0" if release >= (3, 0) else "1.1",
        "services": [{"name": "shop", "host": "pool", "routes": routes}],
        "upstreams": [pool | {"healthchecks": {"passive": {"unhealthy": {"timeouts": 3}}}}],
        "consumers": [consumer, {"custom_id": "no-name"}],
        "certificates": [pair | certificate(0)],
        "plugins": [{"name": "cors", "config": {"origins": ["*"]}}],
    }


@pytest.mark.parametrize("options", [(), ("--with-id",)], ids=["names", "ids"])
async def test_sync_dump_adopt_change_revert_export(kong, kongtui, tmp_path, options):
    url, file = kong.admin.url, tmp_path / "kong.yaml"
    kongtui.at(url)

    def logs_in():
        return httpx.get(f"{Kong.at(url).proxy}/cart", auth=("ann", "open-sesame")).is_success

    done(deck(url, "sync", save(file, shop(kong.release))))
    wait_until(logs_in)
    theirs = await kong.rows()
    assert_clean(url, save(file, kongtui("export", "--all", "--format=deck", "--show-secrets").out))

    dump = yaml.safe_load(done(deck(url, "dump", *options)))
    found = kongtui.json("diff", "-f", save(file, dump), "--adopt", code=1).json
    assert {(c["action"], *c["fields"]) for c in found["changes"]} == {("update", "tags")}
    assert (len(found["changes"]), found["others"]) == (sum(map(len, theirs.values())), [])
    kongtui.json("push", "-f", file, "--adopt", "--yes")
    adopted = await kong.rows()
    assert {t: rows.keys() for t, rows in adopted.items()} == {
        t: r.keys() for t, r in theirs.items()
    }
    assert all(
        "managed-by-kongtui" in r["tags"] for rows in adopted.values() for r in rows.values()
    )

    dump["services"][0]["retries"] = 1
    kongtui.json("push", "-f", save(file, dump), "--yes")
    assert (await kong.only("services"))["retries"] == 1
    kongtui.json("revert", "--yes")
    assert await kong.rows() == adopted

    await kong.add("/services", name="theirs", host="127.0.0.1")
    assert_clean(url, save(file, kongtui("export", "--format=deck", "--show-secrets").out))
    done(deck(url, "sync", file))
    assert len(await kong.all("services")) == 2
    assert kongtui.json("status").all_of("sync") == ["in-sync"]
    wait_until(logs_in)

    masked = deck(url, "diff", save(file, kongtui("export", "--format=deck").out))
    assert "_comment" in masked.stderr


@pytest.mark.parametrize("seed", SEEDS)
async def test_deck_finds_no_difference_in_the_export_of_any_config(kong, tmp_path, seed):
    chance = random.Random(f"deck {seed} {kong.release}")
    for _ in range(4):
        await kong.sync(random_config(chance, kong.release))
        config = await kong.config()
        masker = Masker(kong.shapes, [], show=True)
        file = export_deck(render(config, kong.profile), masker, tags=config.owner, around=Config())
        assert_clean(kong.admin.url, save(tmp_path / "kong.yaml", file.text))
