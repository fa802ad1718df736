"""What changed at a given time, and who did it."""

import os
import shutil
import subprocess
from datetime import UTC, datetime

import httpx
import pytest

from tests.support.configs import save, shop
from tests.support.gateways import BackgroundFleet

GUARDED = shop("/orders", plugins=[{"name": "key-auth"}])


@pytest.fixture
def kong(kongtui):
    with BackgroundFleet("3.9") as fleet:
        kongtui.at(fleet.urls)
        yield fleet.gateways[0]


def push(kongtui, file, document):
    kongtui.json("push", "-f", save(file, document), "--yes")
    return now()


def now():
    return datetime.now(UTC).isoformat()


def listed(kongtui, *options):
    return kongtui.json("history", *options).json["revisions"]


def test_each_revision_says_what_it_did_and_can_be_found_again(kongtui, kong, file):
    start, first = now(), push(kongtui, file, GUARDED)
    second = push(kongtui, file, shop("/orders", "/cart", "/pay"))
    kongtui.json("revert", "--yes")
    reverted = now()
    kongtui.json("resume")
    third = shop("/orders", plugins=[{"name": "key-auth"}], port=81)
    third["services"][0]["routes"][0]["strip_path"] = True  # A default is no change.
    push(kongtui, file, third)

    assert [(r["summary"], r["impact"]) for r in listed(kongtui)] == [
        ("~service shop (port)", None),  # Nobody has a key, so no request reaches the port.
        ("+2 routes, -key-auth on shop", "exposed"),
        ("+route orders, +key-auth on shop, +service shop", None),
    ]
    assert "exposed  +2 routes, -key-auth on shop" in kongtui("history").out
    assert [r["number"] for r in listed(kongtui, "--since", reverted)] == [3]
    assert [r["number"] for r in listed(kongtui, "--since", second)] == [3, 1]
    assert [len(r["reverts"]) for r in listed(kongtui)] == [0, 0, 1]
    assert "restored 20" in kongtui("history").out.splitlines()[-1]
    assert [r["number"] for r in listed(kongtui, "--entity", "orders")] == [1]
    newest, _ = listed(kongtui, "--entity", "service/shop")
    assert newest["entity_changes"][0]["fields"] == {"port": {"before": None, "after": 81}}
    events = kongtui.json("history", "--events", "--entity", "cart").json["events"]
    assert {(e["action"], e["revision"]) for e in events} == {("push", 2), ("revert", 1)}

    def routes_at(time):
        return len(kongtui.json("export", "--at", time).json["routes"])

    assert [routes_at(time) for time in (first, second, reverted)] == [1, 3, 1]
    assert "no revision" in kongtui.json("export", "--at", start, code=2).json["error"]
    assert kongtui.json("diff", f"@{first}", f"@{reverted}").json["changes"] == []
    (change,) = kongtui.json("diff", "--at", first, code=1).json["changes"]
    assert change["fields"] == {"port": {"before": 81, "after": None}}


def test_the_impact_knows_expressions_and_says_when_it_cannot_tell(kongtui, file):
    def routed(*plugins):
        document = shop(plugins=list(plugins))
        document["services"][0]["routes"] = [{"name": "a", "expression": 'http.path ^= "/a"'}]
        return document

    lua = {"name": "pre-function", "config": {"access": ["kong.response.exit(403)"]}}
    with BackgroundFleet("3.9-expressions") as fleet:
        kongtui.at(fleet.urls)
        push(kongtui, file, routed({"name": "key-auth"}))
        push(kongtui, file, routed(lua))
        lua["config"]["access"] = ["return"]
        push(kongtui, file, routed(lua))
        assert [r["impact"] for r in listed(kongtui)] == ["unknown", "exposed", None]


def test_a_time_also_gives_what_others_had_in_a_database(kongtui, file):
    with BackgroundFleet("3.9-postgres") as fleet:
        kongtui.at(fleet.urls)
        before = push(kongtui, file, shop())
        httpx.post(f"{fleet.urls}/plugins", json={"name": "request-termination"})
        kongtui.json("status")
        after = push(kongtui, file, shop("/orders", "/cart"))
        assert [(r["summary"], r["impact"]) for r in listed(kongtui)[:2]] == [
            ("+route cart", "added"),
            ("+request-termination (global)", "locked-out"),
        ]
        assert "plugins" not in kongtui.json("export", "--all", "--at", before).json
        whole = kongtui.json("export", "--all", "--at", after).json
        assert (len(whole["plugins"]), len(whole["routes"])) == (1, 2)
        assert "plugins" not in kongtui.json("export", "--at", after).json


@pytest.mark.skipif(not shutil.which("git"), reason="the test makes its repository with git")
def test_a_revision_has_the_commit_of_its_source(kongtui, kong, tmp_path):
    repo, link = tmp_path / "repo", tmp_path / "current"
    (repo / "kong").mkdir(parents=True)

    def git(*args):
        who = ["-c", "user.name=Ann", "-c", "user.email=ann@shop.test"]
        command = ["git", "-C", repo, *who, *args]
        return subprocess.check_output(command, text=True, env=kongtui.env).strip()

    def pushed(source, *options, code=0):
        kongtui.json("push", "-f", source, "--yes", *options, env={"PATH": ""}, code=code)
        return listed(kongtui)[0]["commit"]

    save(repo / "kong/shop.yaml", shop())
    save(repo / "kong/users.yaml", {"consumers": [{"username": "ann"}]})
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "Open the shop\n\nWith a body.")
    git("gc", "-q")
    (repo / "notes.txt").write_text("Not part of the source.")
    commit = {
        "id": git("rev-parse", "HEAD"),
        "author": "Ann <ann@shop.test>",
        "subject": "Open the shop",
        "dirty": False,
    }
    assert pushed(repo / "kong") == commit

    (repo / "kong/users.yaml").unlink()
    assert pushed(repo / "kong") == commit | {"dirty": True}
    assert f'{commit["id"][:7]}-dirty "Open the shop"' in kongtui("history").out

    # git-sync keeps each commit in a work tree of its own, behind a symlink.
    save(repo / "kong/shop.yaml", shop("/cart"))
    git("commit", "-qam", "Add the cart")
    git("worktree", "add", "-q", "--detach", ".worktrees/one")
    (repo / ".worktrees/one/.git").write_text("gitdir: ../../.git/worktrees/one\n")
    os.symlink("repo/.worktrees/one", link)
    synced = commit | {"id": git("rev-parse", "HEAD"), "subject": "Add the cart"}
    git("commit", "-q", "--allow-empty", "-m", "Later")
    assert pushed(link / "kong") == synced

    save(repo / "kong/shop.yaml", shop("/cart", "/new"))
    save(repo / "kong/broken.yaml", "services: [")
    assert pushed(repo / "kong", "--isolate", code=1)["subject"] == "Later"
    (repo / "kong/broken.yaml").unlink()

    shutil.rmtree(repo / ".git/objects")
    save(repo / "kong/shop.yaml", shop("/pay"))
    assert pushed(repo / "kong") is None
