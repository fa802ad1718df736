"""The first screen, and the screens that only look."""

import re

import pytest
from textual import events

from engine.errors import BadInput
from engine.simulator.gateway import Gateway
from tests.e2e.tui.driver import GOOD, WITH_REALM, WRONG, console, driving, options_for, running


async def test_it_says_that_all_is_well_only_while_that_is_so(folder):
    async with console(folder, running(GOOD), running(GOOD), running(GOOD)) as ui:
        await ui.see("All is well")
        last = max(ui.servers, key=lambda server: server.name)
        await last.stop()
        await ui.see(f"{last.name} is unreachable", "enter details", "2 healthy")
        assert "All is well" not in ui.text
        assert ui.row(last).startswith("▌")
        assert "✗ unreachable" in ui.row(last)
        await last.start()
        await ui.see("3 gateways: 3 healthy")


async def test_a_gateway_that_has_not_answered_is_not_called_healthy_or_dead(folder):
    silent = running(GOOD)
    silent.fail("hang")
    async with console(folder, running(GOOD), silent, timeout=60) as ui:
        await ui.see("Waiting for 1 of 2 gateways", "1 healthy")
        assert "◌ connecting" in ui.row(ui.servers[1])


async def test_the_banner_leads_to_the_diff_of_the_odd_gateway(folder):
    async with console(folder, running(GOOD), running(GOOD), running(WRONG)) as ui:
        odd = ui.servers[2]
        await ui.see(f"{odd.name} is drifted")
        assert ui.line_with("is drifted").endswith("d diff")
        # With the cursor elsewhere, `d` would show another gateway.
        await ui.press("j")
        await ui.wait(lambda: ui.line_with("is drifted").endswith("! diff"))
        await ui.press("!", "enter")
        await ui.see(f"- peers + {odd.name}", '- paths: ["/orders"]', '+ paths: ["/odrers"]')
        await ui.press("a", *ui.servers[0].name, "enter")
        await ui.see(f"- {ui.servers[0].name} + {odd.name}", "~ route orders")


async def test_a_broken_source_is_named_by_its_line_while_the_fleet_keeps_its_config(folder):
    async with console(folder, "3.9", "3.9", source=GOOD, sync=True, size=(80, 24)) as ui:
        (folder / "kong.yaml").write_text(GOOD.replace("key_names", "key_nmaes"))
        await ui.see("is blocked", "kong.yaml:11", "c details")
        row = ui.row(ui.servers[0])
        assert row.lstrip("▌").split()[1:3] == ["3.9.3", "off"]
        assert ui.servers[0].gateway.hash[:6] in row
        assert "r1" in row
        await ui.wait(lambda: "fallback" in ui.row(ui.servers[0]))


async def test_the_matrix_has_a_verdict_for_each_profile(folder):
    source = WITH_REALM.replace("[/orders]", "['~/orders/\\d+']")
    async with console(folder, "3.9", "3.4", "2.8", source=source) as ui:
        await ui.wait(lambda: all("1 error" in ui.row(server) for server in ui.servers[1:]))
        assert "error" not in ui.row(ui.servers[0])
        await ui.press("c")
        await ui.see("fix Remove it", "kong.yaml:12")
        assert ui.line_with("FINDING").split()[1:4] == ["3.9.3", "3.4.2", "2.8.5"]
        assert "✓ ok ✗ refused ✗ refused" in " ".join(ui.line_with("config.realm").split())
        assert "✓ ok ✓ ok ≈ rewritten" in " ".join(ui.line_with("orders paths").split())


async def test_a_large_fleet_opens_grouped_and_the_odd_one_stands_alone(folder):
    fleet = [*(running(GOOD) for _ in range(59)), running(WRONG)]
    async with console(folder, *fleet, interval=1) as ui:
        await ui.see("▸ 59 gateways", "grouped by content", "59 in sync")
        await ui.wait(lambda: "drifted" in ui.row(ui.servers[-1]))
        await ui.press("G", "space", "enter")
        await ui.see("▾ 59 gateways", "59 marked")
        await ui.press("escape", "v", "v", "/", *"!in-sync", "enter")
        await ui.see("Gateways 1 of 60 · worst first")
        assert "marked" not in ui.text


async def test_sorting_the_mouse_copy_and_the_palette(folder):
    async with console(folder, running(GOOD), running(GOOD, "3.4")) as ui:
        new, old = ui.servers
        await ui.see("All is well")
        await ui.press("o", "o")
        await ui.see("by version")
        assert ui.row(old).startswith("▌")
        await ui.click("VERSION")
        await ui.wait(lambda: ui.row(new).startswith("▌"))
        await ui.click(ui.row(old)[1:20])
        await ui.press("C")
        assert ui.app.clipboard == old.name
        await ui.click(ui.row(new)[1:20], times=2)
        await ui.see("3.9.3 community", new.gateway.hash)
        await ui.press("escape", "ctrl+p", *old.name)
        await ui.see(f"{old.name} healthy, in-sync")
        await ui.press("enter")
        await ui.see("3.4.2 community")


async def test_keys_that_arrive_at_once_are_taken_in_order(folder):
    async with console(folder, running(GOOD), running(GOOD), running(GOOD, "3.4")) as ui:
        await ui.see("All is well")
        for key in ["slash", *"healthy", "space", "4", "full_stop", "2", "enter", "space", "s"]:
            character = {"slash": "/", "space": " ", "full_stop": ".", "enter": None}.get(key, key)
            ui.app.post_message(events.Key(key, character))
        await ui.see(f"Pause {ui.servers[2].name} of fleet shop?")


async def test_an_unavailable_action_says_why(folder):
    async with console(folder, running(GOOD), read_only=True) as ui:
        await ui.see("(p push)", "READ-ONLY")
        await ui.press("D")
        await ui.see("There is no source.")
        await ui.press("?")
        await ui.see("would change. Not now: There is no source.")


async def test_the_detail_marks_a_push_under_the_traffic(folder):
    async with console(folder, "3.9", source=GOOD, sync=True) as ui:
        await ui.press("enter")
        await ui.see("requests/s", "connections", "memory MiB")
        (folder / "kong.yaml").write_text(WRONG)
        await ui.wait(lambda: "▲r2" in ui.line_with("pushes"))


INGRESS = """\
        tags: [k8s-kind:Ingress, k8s-namespace:shop, k8s-name:orders-api]
        paths"""
UPSTREAM = """\
upstreams:
  - {name: pool, targets: [{target: "127.0.0.1:9"}]}
"""


async def test_the_browser_searches_and_tells_where_an_entity_came_from(folder):
    source = GOOD.replace("        paths", INGRESS) + UPSTREAM
    async with console(folder, "3.9", source=source, sync=True) as ui:
        (folder / "kong.yaml").write_text(source.replace("[/orders]", "[/v2]"))
        await ui.see("last valid r2")
        await ui.press("b")
        await ui.see("route orders /v2", "plugin key-auth", "mobile")
        await ui.press("/", *"orders-api", "enter")
        await ui.lose("mobile")
        await ui.press("G")
        await ui.see("From Kubernetes: Ingress shop/orders-api", "r2 updated", "r1 created")
        await ui.press("enter")
        await ui.see("mobile")
        assert ui.line_with("route orders  /v2").startswith("▌")
        await ui.press("G")
        await ui.wait(lambda: "health" in ui.line_with("target 127.0.0.1:9  "))


async def test_a_long_diff_can_be_scrolled_to_its_end_and_filtered(folder):
    routes = "".join(f"  - {{name: r{n:04}, paths: [/r{n}]}}\n" for n in range(2000))
    async with console(folder, running(GOOD), source=f"{GOOD}routes:\n{routes}") as ui:
        await ui.press("D")
        await ui.see("+2,000 added", "+ route r0000")

        async def at_the_end():
            await ui.press("G")
            return '["/r1999"]' in ui.text

        await ui.wait(at_the_end)
        await ui.press("/", *"r0777")
        await ui.see('+ route r0777 + paths: ["/r777"]')
        await ui.wait(lambda: ui.text.count("+ route") == 1)


async def test_leaving_a_search_shows_the_entity_among_its_neighbours(folder):
    routes = "".join(f"  - {{name: r{n:03}, paths: [/r{n}]}}\n" for n in range(300))
    async with console(folder, running(f"{GOOD}routes:\n{routes}")) as ui:
        await ui.press("b")
        await ui.see("▸ Routes 300")
        await ui.press("/", *"r250", "enter")
        await ui.see("r250 /r250")
        await ui.press("G", "enter")
        await ui.see("r249 /r249", "▌ r250 /r250")


async def test_what_cannot_be_read_is_a_failure_and_not_an_empty_list(folder):
    async with console(folder, Gateway(token="not given")) as ui:
        await ui.see("✗ unauthorized")
        await ui.press("b")
        await ui.see(f"✗ {ui.servers[0].name}", "token")


async def test_a_first_fleet_that_cannot_be_opened_ends_the_console_with_the_error(folder):
    async with driving(options_for(folder, urls=("ftp://gateway",))) as ui:
        await ui.wait(lambda: ui.app.return_value)
    assert isinstance(ui.app.return_value, BadInput)


@pytest.mark.parametrize("no_color", [False, True])
async def test_no_color_leaves_all_colour_out(folder, monkeypatch, no_color):
    monkeypatch.setenv("NO_COLOR", "1") if no_color else None
    async with console(folder, running(GOOD), "3.9") as ui:
        await ui.see("● healthy", "○ not-ready")
        styles = [s.style for line in ui.app.screen._compositor.render_strips() for s in line]
    colours = [c for style in styles if style for c in (style.color, style.bgcolor) if c]
    assert all(colour.is_default for colour in colours) == no_color


async def test_the_check_shows_each_versions_own_value(folder):
    source = GOOD + "plugins:\n  - name: prometheus\n"
    fleet = Gateway("3.9"), Gateway("2.8")
    async with console(folder, *fleet, source=source, size=(80, 24)) as ui:
        await ui.press("c", "/", *"latency", "enter")
        await ui.see("Findings in kong.yaml · 1 warning")
        assert ui.line_with("FINDING ").split()[1:3] == ["3.9.3", "2.8.5"]
        assert re.search(r" false +true\b", ui.line_with("▌"))
