"""Push, revert, pause and steering, by keys alone."""

import asyncio

from engine.options import RolloutOptions
from engine.sync.session import Session
from tests.e2e.tui.driver import GOOD, WITH_REALM, WRONG, console, options_for, paths, running


def writes(ui):
    return [len(server.gateway.writes) for server in ui.servers]


async def test_a_wrong_config_is_reverted_and_stays_so_until_it_is_pushed_again(folder):
    async with console(folder, "3.9", "3.9", "3.4", source=GOOD, sync=True) as ui:

        def all_on(path):
            return all(paths(server) == [path] for server in ui.servers)

        (folder / "kong.yaml").write_text(WRONG)
        await ui.see("last valid r2")
        assert all_on("/odrers")

        await ui.press("h", "j")
        await ui.see("What a revert to r1 would change", '- paths: ["/odrers"]')
        await ui.press("enter")
        await ui.see("Revert to r1: write to 3 of 3 gateways of fleet shop?")
        assert all_on("/odrers")
        await ui.confirm()
        await ui.see("PAUSED", "last valid r1")
        assert all_on("/orders")

        before = writes(ui)
        await ui.press("u")
        await ui.see("Resume fleet shop?")
        await ui.press("y")
        await ui.lose("PAUSED")
        await ui.polls()
        assert all_on("/orders")
        assert writes(ui) == before

        await ui.press("p")
        await ui.confirm()
        assert all_on("/odrers")


async def test_nothing_is_written_until_the_plan_is_confirmed(folder):
    async with console(folder, running(GOOD), running(GOOD), source=WRONG) as ui:
        await ui.press("p")
        await ui.see("~ route orders", '+ paths: ["/odrers"]', "y yes")
        await ui.press("space", "enter")
        await ui.see("The example, before and after")
        await ui.press("y", "escape", "n")
        await ui.see("MANUAL", "GATEWAY")
        assert writes(ui) == [0, 0]

        await ui.press("p")
        await ui.see("y yes")
        await ui.press("m", *"new path", "enter")
        await ui.see("Message: new path")
        await ui.confirm()
        assert writes(ui) == [1, 1]
        await ui.press("h")
        await ui.see("AUTO-REFILL", "new path")


async def test_a_plan_that_a_push_has_overtaken_is_closed_until_it_is_made_again(folder):
    async with console(folder, "3.9", "3.9", source=GOOD, sync=True) as ui:
        (folder / "kong.yaml").write_text(WRONG)
        await ui.see("last valid r2")
        await ui.press("r")
        await ui.see("Revert to r1", "y yes")
        (folder / "kong.yaml").write_text(GOOD.replace("[/orders]", "[/third]"))
        await ui.see("after this plan was made. ctrl+r")
        await ui.press("y", "ctrl+r")
        await ui.see("Revert to r2: write to 2 of 2")
        assert writes(ui) == [3, 3]
        await ui.confirm()
        assert [paths(server) for server in ui.servers] == [["/odrers"]] * 2


async def test_a_blocked_plan_says_why_and_cannot_be_confirmed(folder):
    async with console(folder, "3.9", "3.4", source=WITH_REALM) as ui:
        await ui.press("p")
        await ui.see("Blocked by 1 error", "realm", "kong.yaml:12", "(y confirm)")
        await ui.press("y")
        await ui.polls(1)
        assert "Blocked by 1 error" in ui.text
        assert writes(ui) == [0, 0]


async def test_a_mass_delete_needs_typed_text(folder):
    routes = "".join(f"  - {{name: r{n}, paths: [/r{n}]}}\n" for n in range(9))
    async with console(folder, running(f"{GOOD}routes:\n{routes}"), source=GOOD) as ui:
        await ui.press("p")
        await ui.see("would delete 9 of 10 routes", "y yes")
        await ui.press("y", "y", "enter")
        await ui.see("That does not match", "fleet shop")
        assert writes(ui) == [0]
        await ui.press("backspace", *"delete", "enter")
        await ui.see("enter fleet")
        assert paths(ui.servers[0]) == ["/orders"]


async def test_marks_narrow_a_push_and_a_pause(folder):
    async with console(folder, running(GOOD), running(GOOD), source=WRONG) as ui:
        marked, other = ui.servers
        await ui.press("/", *marked.name, "enter")
        await ui.see("1 of 2")
        await ui.press("space", "escape", "s")
        await ui.see(f"Pause {marked.name} of fleet shop?")
        await ui.press(*"prod quirk", "tab", "enter")
        await ui.wait(lambda: "paused" in ui.row(marked))
        (pause,) = (g.pause for g in ui.app.snapshot.gateways if g.pause)
        assert pause.reason == "prod quirk"
        assert round(pause.until - pause.time) == 900

        await ui.press("u", "y")
        await ui.wait(lambda: "paused" not in ui.row(marked))
        await ui.press("p")
        await ui.confirm()
        assert (paths(marked), paths(other)) == (["/odrers"], ["/orders"])


async def test_a_baking_rollout_is_promoted_and_aborted(folder):
    fleet = [running(GOOD) for _ in range(3)]
    slowly = RolloutOptions(bake=600, wave=1)
    async with console(folder, *fleet, source=WRONG, rollout=slowly) as ui:

        def changed():
            return sum(paths(server) == ["/odrers"] for server in ui.servers)

        await ui.press("p")
        await ui.see("y yes")
        await ui.press("y")
        await ui.see("Baking")
        assert changed() == 1
        await ui.press("p", "y")
        await ui.wait(lambda: changed() == 2)

        await ui.press("q")
        await ui.see("Quit during a rollout?")
        await ui.press("n", "escape", "R")
        await ui.see("Baking")
        await ui.press("a", "y")
        await ui.see("2 rolled-back", "enter fleet")
        assert changed() == 0


async def test_the_rollout_screen_shows_the_newest_rollout_of_any_process(folder):
    async with console(folder, running(GOOD), running(GOOD), source=WRONG) as ui:
        await ui.press("p")
        await ui.confirm()
        await ui.press("R")
        await ui.see("r2 landed")

        slowly = RolloutOptions(bake=600, wave=1)
        session = Session(options_for(folder, ui.servers, WITH_REALM, rollout=slowly))
        await session.connect()
        other = await session.open(session.choose())
        try:
            await other.poll()
            pushing = asyncio.create_task(other.apply(await other.plan_push(())))
            await ui.see("is rolling out r3 from another kongtui", "1 applied 1 waiting")
            assert "r2 landed" not in ui.text
            await ui.press("a")
            await ui.see("Only the kongtui that started this rollout")
            other.steer("abort")
            await pushing
        finally:
            await session.close()
        await ui.see("No rollout is under way", "r3 was rejected")


async def test_conflicts_are_shown_while_a_followed_change_rolls_out(folder):
    fleet = running(GOOD), running(GOOD)
    slowly = RolloutOptions(bake=600)
    async with console(folder, *fleet, source=GOOD, sync=True, rollout=slowly) as ui:
        (folder / "kong.yaml").write_text(GOOD.replace("[/orders]", "['/orders/[0-9]+']"))
        await ui.see("is rolling out")
        await ui.press("c")
        await ui.see("1 warning", "route orders paths")


async def test_a_held_rollout_waits_to_be_promoted(folder):
    fleet = [running(GOOD) for _ in range(8)]
    async with console(folder, *fleet, source=WRONG, rollout=RolloutOptions(bake=1, wave=1)) as ui:
        await ui.press("p")
        await ui.see("y yes")
        await ui.press("y")
        await ui.see("Baking")
        await ui.press("h")
        await ui.see("Held")
        held = sum(writes(ui))
        await ui.polls()
        assert sum(writes(ui)) == held < 8
        await ui.press("p", "y")
        await ui.wait(lambda: sum(writes(ui)) > held)


async def test_a_rejection_is_shown_with_what_kong_said(folder):
    async with console(folder, running(GOOD), source=WRONG) as ui:
        ui.servers[0].gateway.fail(413, method="POST", path="/config")
        await ui.press("p")
        await ui.see("y yes")
        await ui.press("y")
        await ui.see("✗ rejected", "body limit", "enter fleet")
