"""Watching sends only GET, outside text stays text, and secrets stay off the screen."""

import json

import pytest

from tests.e2e.tui.driver import GOOD, WRONG, console, running
from tui.keysheet import PAGES

ROUTES = {
    "Fleet": [],
    "Gateway": ["enter"],
    "History": ["h"],
    "Diff": ["d"],
    "Check": ["c"],
    "Config browser": ["b"],
    "Events": ["e"],
    "Alerts": ["!"],
}


def every_key(page):
    """All that any screen binds, so that a key is also tried where it is not meant to work."""
    bound = {key for p in (*PAGES, page) for b in p.own_keys() for key in b.key.split(",")}
    return sorted(bound - {"q", "ctrl+c"})


@pytest.mark.parametrize("title", ROUTES)
async def test_every_key_of_watch_sends_only_get(folder, title):
    fleet = running(GOOD), running(GOOD), running(WRONG), "3.4", "3.9-postgres"
    async with console(folder, *fleet, source=WRONG, read_only=True, size=(80, 24)) as ui:
        await ui.see("drifted", "empty")
        await ui.press(*ROUTES[title])
        page = ui.app.screen
        assert title == page.TITLE
        for key in every_key(page):
            await ui.press(key)
            # Say yes to whatever it opened.
            if ui.app.screen is not page and page in ui.app.screen_stack:
                await ui.press("y", "escape")
            if ui.app.screen is not page or page.focused:
                await ui.press("escape")
            if ui.app.screen is not page:
                await ui.home()
                await ui.press(*ROUTES[title])
                page = ui.app.screen
        await ui.see("READ-ONLY")
        await ui.polls(1)
        assert {r.method for server in ui.servers for r in server.gateway.requests} == {"GET"}
        assert ui.app.snapshot.pause is None


async def tour(ui, entities):
    """The text of every screen, with each entity selected in the browser in turn."""
    seen = []

    async def visit(keys, *texts):
        await ui.press(*keys)
        await ui.see(*texts)
        await ui.wait(lambda: "◌" not in ui.text)
        seen.append(ui.text)

    await visit([], "GATEWAY")
    for keys, text in (
        (["enter"], "router"),
        (["D"], "changed"),
        (["p"], "changed"),
        (["h"], "History"),
        (["c"], "Findings"),
        (["e"], "Events"),
        (["!"], "Alerts"),
    ):
        await visit(keys, text)
        await ui.home()
    await visit(["b"], "entities")
    for _ in range(entities):
        await ui.press("j")
        await ui.wait(lambda: "Revisions that" in ui.text or "Select an entity" in ui.text)
        await visit([])
    await ui.home()
    return "\n".join(seen)


def with_secrets(secret):
    plugins = {
        "session": {"secret": f"{secret}-session"},
        "rate-limiting": {"minute": 1, "redis": {"host": "r", "password": f"{secret}-redis"}},
        "request-transformer": {"add": {"headers": [f"Authorization:Bearer {secret}-header"]}},
        "http-log": {"http_endpoint": f"http://log:{secret}-url@logs.internal/in"},
    }
    consumer = {
        "username": "mobile",
        "keyauth_credentials": [{"key": f"{secret}-key"}],
        "basicauth_credentials": [{"username": "mobile", "password": f"{secret}-password"}],
        "jwt_secrets": [{"key": "issuer", "secret": f"{secret}-jwt"}],
    }
    return {
        "_format_version": "3.0",
        "plugins": [{"name": name, "config": config} for name, config in plugins.items()],
        "consumers": [consumer],
    }


@pytest.mark.parametrize("show", [False, True])
async def test_a_planted_secret_is_on_no_screen_unless_asked_for(folder, monkeypatch, show):
    monkeypatch.setenv("DECK_SECRET_HOST", "planted-variable")
    source = json.dumps(with_secrets("planted-new"), indent=1)[:-1]
    source += """, "services": [{"name": "s", "host": '${{ env "DECK_SECRET_HOST" }}'}]}"""
    old = running(json.dumps(with_secrets("planted-old")))
    async with console(folder, old, source=source, show_secrets=show, size=(160, 60)) as ui:
        await ui.see("1 healthy")
        seen = await tour(ui, 9)
    assert "config.redis.password" in seen
    assert ("planted" in seen) == show


HOSTILE = "[/x][bold]b\x1b[31m\x9b2J\u202e\x07$[@click=app.quit]"
SPELLED = r"[/x][bold]b\x1b[31m\x9b2J\u202e\x07$[@click=app.quit]"


def with_hostile_text(suffix):
    plugin = {"name": "request-termination", "config": {"message": HOSTILE + suffix}}
    return {"_format_version": "3.0", "consumers": [{"username": HOSTILE, "plugins": [plugin]}]}


async def test_markup_and_control_characters_do_nothing(folder):
    old, new = json.dumps(with_hostile_text("1")), with_hostile_text("2")
    new["consumers"][0]["plugins"][0]["config"][HOSTILE] = 1
    options = {"source": json.dumps(new), "fleet": HOSTILE, "size": (200, 40)}
    async with console(folder, running(old), **options) as ui:
        await ui.see(f"kongtui {SPELLED}")
        await ui.press("s")
        await ui.see("Pause fleet [/x]")
        await ui.press(*"[/y]", "enter")
        await ui.see("PAUSED", "Paused fleet [/x][bold]b")
        seen = ui.text
        await ui.press(":", *"resume")
        await ui.see("Resume (u)")
        await ui.press("escape", "c")
        await ui.see(SPELLED)
        await ui.press("C")
        seen += ui.text + ui.app.clipboard
        await ui.home()
        await ui.press("b")
        await ui.see("entities")
        await ui.press("j")
        await ui.see(f"consumer {SPELLED}", "Revisions that")
        seen += ui.text
        await ui.home()
        (folder / "kong.yaml").write_text(json.dumps(with_hostile_text("2")))
        seen += await tour(ui, 2)
    assert f"+ config.message: {SPELLED}2" in seen
    assert not set(seen) & set("\x1b\x9b\u202e\x07")
