"""Three teams in one folder, on each real gateway that KONGTUI_TEST_KONG_URLS lists."""

import pytest

from tests.external.test_real_kong import ANN, Kong, backend
from tests.support.command import kongtui
from tests.support.configs import save
from tests.support.gateways import real_gateways_lock, real_urls
from tests.support.waiting import wait_until

__all__ = ["backend", "kongtui"]
pytestmark = pytest.mark.skipif(not real_urls(), reason="KONGTUI_TEST_KONG_URLS lists no gateways")
GUARDS = [{"name": "key-auth"}, {"name": "acl", "config": {"allow": ["staff"]}}]
BOB = {"username": "bob", "keyauth_credentials": [{"key": "bobs-key"}]}


@pytest.fixture(params=real_urls())
def kong(request):
    with real_gateways_lock():
        gateway = Kong.at(request.param)
        gateway.wipe()
        yield gateway


def test_one_team_breaks_its_file_and_the_others_go_on(kongtui, kong, backend, tmp_path):
    folder = tmp_path / "kong"
    folder.mkdir()

    def write(team, *paths, plugins=(), **more):
        routes = [{"name": path.strip("/"), "paths": [path]} for path in (f"/{team}", *paths)]
        service = {"name": team, "url": f"http://127.0.0.1:{backend}", "routes": routes}
        document = {"_format_version": "3.0", "services": [service | {"plugins": list(plugins)}]}
        save(folder / f"{team}.yaml", document | more)

    def pay(*paths, plugins=GUARDS):
        write("pay", *paths, plugins=plugins, consumers=[ANN, BOB])

    def answers(path):
        keys = ({}, {"apikey": "bobs-key"}, {"apikey": "anns-key"})
        return [kong.get(path, headers=headers) for headers in keys]

    breakages = {
        "cannot be read": lambda: save(folder / "pay.yaml", "services:\n  - [oops\n"),
        "key-auht": lambda: pay("/refunds", plugins=[{"name": "key-auht"}, GUARDS[1]]),
        # Only Kong can tell that this is no Lua.
        "pre-function": lambda: pay(
            "/refunds", plugins=[{"name": "pre-function", "config": {"access": ["if then"]}}]
        ),
    }
    pay()
    write("shop")
    write("blog")
    with kongtui.at(kong.url).background("run", "-f", folder, "--isolate") as run:
        wait_until(lambda: answers("/pay") == [401, 403, 200])
        for number, (because, spoil) in enumerate(breakages.items()):
            spoil()
            for team in ("shop", "blog"):
                write(team, path := f"/new-{team}-{number}")
                wait_until(lambda path=path: kong.get(path) == 200)
            assert (answers("/pay"), kong.get("/refunds")) == ([401, 403, 200], 404)
            assert kong.get(f"/new-shop-{number - 1}") == 404
            assert because in str(kongtui.json("status", code=1).json["held"])
        pay("/refunds")
        run.said("released")
        wait_until(lambda: answers("/refunds") == [401, 403, 200])
    assert kongtui.json("status").json["held"] == []
