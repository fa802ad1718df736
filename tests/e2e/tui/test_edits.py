"""Edits from the console."""

from contextlib import nullcontext

from tests.e2e.tui.driver import GOOD, console, running

POOLED = f"""{GOOD}\
upstreams:
  - name: pool
    targets:
      - target: 127.0.0.1:9001
      - target: 127.0.0.1:9002
        weight: 30
"""


def rows(ui, table):
    return list(ui.servers[0].gateway.tables[table].values())


async def pick(ui, words, moves):
    await ui.press("b")
    await ui.see("Services")
    await ui.press("/", *words, "enter")
    await ui.lose("Consumers")
    await ui.press(*"j" * moves)


async def test_a_target_is_drained_in_four_keys_and_its_override_can_be_ended(folder):
    async with console(folder, "3.9", "3.4", source=POOLED, sync=True) as ui:
        await ui.press("U")
        await ui.see("127.0.0.1:9002")
        await ui.press("j", "d")
        await ui.see("Drain target 127.0.0.1:9002 of pool")
        await ui.confirm()
        assert sorted(row["weight"] for row in rows(ui, "targets")) == [0, 100]
        await ui.see("1 OVERRIDE")
        await ui.press("E")
        await ui.see(f"kong.yaml:{len(POOLED.splitlines())}", "weight: 0")
        await ui.press("u")
        await ui.confirm()
        await ui.lose("1 OVERRIDE")
        assert sorted(row["weight"] for row in rows(ui, "targets")) == [30, 100]


async def test_the_browser_disables_a_plugin_and_puts_a_route_into_maintenance(folder):
    async with console(folder, "3.9", source=GOOD, sync=True) as ui:
        await pick(ui, "key-auth route", 3)
        await ui.see("d disable")
        await ui.press("d")
        await ui.see("y yes")
        await ui.press("y")
        await ui.see("This removes protection")
        await ui.press(*"expose", "enter")
        await ui.see("enter fleet")
        await ui.press("enter")
        assert [row["enabled"] for row in rows(ui, "plugins")] == [False]
        await pick(ui, "/orders", 2)
        await ui.press("m")
        await ui.see("answer 503")
        await ui.press(*"Later", "enter")
        await ui.confirm()
        assert "Later" in [row["config"].get("message") for row in rows(ui, "plugins")]
        await pick(ui, "/orders", 2)
        await ui.see("i end maintenance")
        await ui.press("i")
        await ui.see("as before the maintenance")
        await ui.confirm()
        assert len(rows(ui, "plugins")) == 1


async def test_a_mistake_in_the_editor_can_be_corrected_there(folder, monkeypatch):
    monkeypatch.setattr("tui.app.KongtuiApp.suspend", lambda app: nullcontext())
    monkeypatch.setenv("VISUAL", "sed -i -e s/prot:/port:/ -e t -e s/port:.8080/prot:\\ 81/")
    async with console(folder, "3.9", source=GOOD, sync=True) as ui:
        await pick(ui, "orders.internal", 1)
        await ui.press("e")
        await ui.see("Blocked by 1 error", "e edit again")
        await ui.press("e")
        await ui.confirm()
        assert [row["port"] for row in rows(ui, "services")] == [81]


async def test_a_read_only_console_plans_no_edit(folder):
    async with console(folder, running(POOLED), read_only=True) as ui:
        await ui.press("U")
        await ui.see("127.0.0.1:9002")
        await ui.press("d")
        await ui.see("This console is read-only.")
