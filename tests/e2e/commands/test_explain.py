"""`explain`, the impact in diffs and pushes, and what a pull request's job runs."""

import re
from pathlib import Path

import httpx
import pytest

from tests.support.configs import line_of, posts, push_as_controller, save, shop
from tests.support.gateways import BackgroundFleet

KEY = "mobile-key-0123"
MOBILE = [{"username": "mobile", "keyauth_credentials": [{"key": KEY}]}]
GUARDED = shop("/orders", plugins=[{"name": "key-auth"}], consumers=MOBILE)
OPEN = shop("/orders", consumers=MOBILE)
CONTRACT = "gateways route service status upstream_url consumer plugins certain why rivals"


def kinds(result):
    return [effect["kind"] for effect in result.json["impact"]]


def test_explain_needs_no_gateway_and_names_files_and_lines(kongtui, file):
    save(file, GUARDED)
    offline = "-f", file, "--against", "3.9,2.8"
    curl = f"curl -H 'apikey: {KEY}' shop.test/orders/42"

    data = kongtui.json("explain", "POST", "shop.test/orders", *offline).json
    text = kongtui("explain", curl, *offline).out

    (request,) = data["requests"]
    (answer,) = request["answers"]
    assert (data["ok"], request["method"], request["headers"]) == (True, "POST", {})
    assert {*CONTRACT.split(), "near_misses"} <= answer.keys()
    assert (answer["gateways"], answer["status"]) == (["2.8", "3.9"], 401)
    assert f"{file}:{line_of(file, 'name: key-auth')}]" in text
    assert "http://127.0.0.1/42" in text
    assert KEY not in text


def test_a_file_of_requests_and_routers_that_disagree(kongtui, file, tmp_path):
    document = shop("/a")
    routes = [
        {"name": "get", "paths": ["/a"], "methods": ["GET"]},
        {"name": "re", "paths": ["~/a"]},
    ]
    document["services"][0]["routes"] = routes
    requests = tmp_path / "requests.txt"
    requests.write_bytes("# two\r\nGET a.test/a\r\nPUT a.test/a; X-A: 1\r\n".encode("utf-16"))
    args = "--requests", requests, "-f", save(file, document), "--against", "2.8,3.9"

    first, second = kongtui.json("explain", *args, code=1).json["requests"]

    assert {a["gateways"][0]: a["route"] for a in first["answers"]} == {"2.8": "get", "3.9": "re"}
    assert (second["headers"], len(second["answers"])) == ({"X-A": "1"}, 1)


def test_expression_routes_need_their_router_and_against_can_name_it(kongtui, fleet, file):
    document = shop("/a")
    document["services"][0]["routes"] = [{"name": "a", "expression": 'http.path ^= "/a"'}]
    asked = "explain", "a.test/a", "-f", save(file, document)
    both = "--against", "3.4-expressions,3.9-postgres-expressions"

    live, refused, taken = (
        kongtui.json(*asked, *more).json["requests"][0]["answers"][0]
        for more in ((), ("--against", "3.9"), both)
    )

    assert "Kong would refuse this config" in refused["why"]
    assert "Kong would refuse this config" in live["why"]
    assert (taken["route"], taken["certain"]) == ("a", True)
    assert kongtui("check", "-f", file, *both).code == 0
    assert kongtui("check", "-f", file, "--against", "2.8-expressions").code == 2


def test_explain_finds_the_odd_gateway_and_the_revision_that_changed_it(kongtui, fleet, file):
    kongtui.json("push", "-f", save(file, OPEN), "--yes")
    kongtui.json("push", "-f", save(file, GUARDED), "--yes", "-m", "lock it")

    text = kongtui("explain", "shop.test/orders", "--history", "--send")
    old = kongtui.json("explain", "shop.test/orders", "--revision", "1").json
    tagged = shop("/orders")
    tags = ["k8s-kind:Ingress", "k8s-namespace:shop", "k8s-name:orders"]
    tagged["services"][0]["routes"][0]["tags"] = tags
    push_as_controller(fleet.servers[0].url, tagged)
    split = kongtui.json("explain", "shop.test/orders", "--read-only", code=1).json

    assert text.code == 0, text.text
    assert re.search(r"r2 .* orders -> 401 key-auth  lock it", text.out)
    assert "kongtui revert --to 1" in text.out
    assert "401 Unauthorized: as expected" in text.out
    assert old["requests"][0]["answers"][0]["status"] is None
    most, odd = split["requests"][0]["answers"]
    assert (most["status"], odd["gateways"]) == (401, [fleet.servers[0].name])
    assert odd["entities"][0]["object"] == "Ingress shop/orders"


def test_send_says_when_kong_answers_otherwise_and_sends_only_safe_methods(kongtui, fleet, file):
    kongtui.json("push", "-f", save(file, OPEN), "--yes")
    asked = "shop.test/orders", "-f", save(file, GUARDED), "--send"

    differs = kongtui.json("explain", *asked, code=1).json["requests"][0]["answers"][0]

    assert (differs["status"], differs["sent"]["status"]) == (401, 200)
    assert "as a consumer" in kongtui.json("explain", *asked, "--consumer=mobile", code=2).text
    assert "never sent" in kongtui.json("explain", "DELETE", *asked, code=2).json["error"]


def test_on_a_database_the_entities_of_others_count(kongtui, file):
    with BackgroundFleet("3.9-postgres") as fleet:
        kongtui.at(fleet.urls).json("push", "-f", save(file, GUARDED), "--yes")
        theirs = {"name": "basic-auth", "tags": ["platform"]}
        httpx.post(f"{fleet.urls}/plugins", json=theirs).raise_for_status()
        source = "-f", save(file, OPEN)

        explained = kongtui.json("explain", "shop.test/orders", *source).json
        diff = kongtui.json("diff", *source, "--deny", "exposed", code=1)

    assert explained["requests"][0]["answers"][0]["status"] == 401
    assert kinds(diff) == ["rewritten"]


def test_deny_refuses_a_push_and_a_revert_and_nothing_else_does(kongtui, fleet, file):
    first = kongtui.json("push", "-f", save(file, OPEN), "--yes", "--deny", "exposed")
    kongtui.json("push", "-f", save(file, GUARDED), "--yes")
    sent = posts(*fleet.gateways)

    refused = kongtui.json("push", "-f", save(file, OPEN), "--yes", "--deny=exposed", code=3)
    unreverted = kongtui("revert", "--yes", env={"KONGTUI_DENY": "unrouted,exposed"})
    untouched = posts(*fleet.gateways)
    pushed = kongtui.json("push", "-f", file, "--yes", "--deny", "unrouted")

    assert (kinds(first), kinds(refused), kinds(pushed)) == (["added"], ["exposed"], ["exposed"])
    assert (unreverted.code, untouched) == (3, sent)
    assert re.search(r"! EXPOSED +GET any.example/orders +401 key-auth +-> +orders", unreverted.out)
    assert pushed.json["impact_complete"] is True
    assert len(pushed.json["impact"][0]["gateways"]) == 3
    assert "exposd" in kongtui.json("push", "--deny", "exposd", code=2).json["error"]


def test_run_holds_back_a_denied_change_and_takes_the_next(kongtui, fleet, file):
    with kongtui.background("run", "-f", save(file, GUARDED), "--deny", "exposed") as run:
        run.said("r1 landed")
        sent = posts(*fleet.gateways)
        save(file, OPEN)
        assert "exposed" in run.said("holds back")
        assert posts(*fleet.gateways) == sent
        save(file, shop("/orders", "/cart", plugins=[{"name": "key-auth"}], consumers=MOBILE))
        run.said("r2 landed")


def test_probe_auto_fails_a_canary_whose_guard_is_not_up(kongtui, fleet, file, monkeypatch):
    kongtui.json("push", "-f", save(file, OPEN), "--yes")
    args = "push", "-f", save(file, GUARDED), "--yes", "--probe", "auto"
    for gateway in fleet.gateways:
        monkeypatch.setattr(gateway, "handle", _without_keys(gateway.handle))

    failed = kongtui(*args)
    monkeypatch.undo()
    passed = kongtui(*args)

    assert (failed.code, passed.code) == (1, 0), failed.text + passed.text
    assert "probe http://any.example/orders=401 got 200" in failed.out
    assert "1 probe from the impact" in passed.out


def _without_keys(handle):
    """A proxy that lets every request in, as if its plugins had not been rebuilt."""

    async def lenient(listener, method, path, headers=(), *more, **options):
        headers = dict(headers) | {"apikey": KEY} if listener == "proxy" else headers
        return await handle(listener, method, path, headers, *more, **options)

    return lenient


def documented_job():
    page = (Path(__file__).parents[3] / "docs/impact.md").read_text()
    return [line.split() for line in re.findall(r"^ +kongtui (.*?)(?: >.*| \|.*)?$", page, re.M)]


@pytest.fixture
def pull_request(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    secret = [{"username": "mobile", "keyauth_credentials": [{"key": "KEY"}]}]
    for folder, plugins in (("base/kong", [{"name": "key-auth"}]), ("kong", [])):
        (tmp_path / folder).mkdir(parents=True)
        path = Path(save(tmp_path / folder / "a.yaml", shop(plugins=plugins, consumers=secret)))
        text = path.read_text().replace("KEY", '${{ env "DECK_KEY" }}')
        path.write_text(text.replace("port: 80", 'port: ${{ env "DECK_PORT" }}'))


def test_the_job_in_the_docs_stops_a_pull_request_that_opens_a_route(kongtui, pull_request):
    check, diff = (kongtui(*command) for command in documented_job())

    assert (check.code, diff.code) == (0, 3), check.text + diff.text
    assert "::notice title=not-checked::These variables are not set" in check.out
    assert "| **EXPOSED** | `GET any.example/orders` | `401 key-auth` |" in diff.out
    assert "- plugin key-auth on service shop" in diff.out
    assert "--stand-ins" in kongtui("check", "-f", "kong", "--against", "3.9").text


def test_an_impact_that_is_not_complete_is_denied(kongtui, tmp_path):
    def lua(name, code):
        plugins = [{"name": "pre-function", "config": {"access": [code]}}]
        return save(tmp_path / name, shop(plugins=plugins))

    args = "diff", "-f", lua("new.yaml", "b()"), "--base", lua("old.yaml", "a()"), "--against=3.9"

    assert kongtui.json(*args, code=1).json["impact_complete"] is False
    assert kongtui.json(*args, "--deny", "exposed", code=3).json["changes"]


def test_strict_ignore_and_annotations(kongtui, fleet, file, tmp_path):
    document = shop("/orders")
    document["services"][0]["routes"].append({"name": "all", "paths": ["~/api/*"]})
    args = "check", "-f", save(file, document), "--against", "3.9"
    settings = tmp_path / "settings.toml"
    settings.write_text('ignore = ["glob-in-regex"]')

    strict = kongtui(*args, "--strict", "-o", "github")
    status = kongtui.json("status", "-f", file, "--settings", settings, code=1).json

    assert (kongtui(*args).code, strict.code) == (0, 1)
    assert f"::warning file={file},line={line_of(file, 'paths:') + 3},title=glob-in" in strict.out
    assert kongtui(*args, "--strict", "--ignore", "glob-in-regex").code == 0
    assert [f for f in status["findings"] if f["rule"] == "glob-in-regex"] == []


def test_a_fleets_settings_for_check_do_not_change_what_diff_and_explain_are_about(
    kongtui, fleet, file, tmp_path
):
    kongtui.json("push", "-f", save(file, GUARDED), "--yes", "--fleet", "shop")
    settings = tmp_path / "settings.toml"
    settings.write_text(f'[fleets.shop]\nfile = "{save(file, OPEN)}"\nagainst = "3.9"')
    named = "--settings", settings, "--fleet", "shop"

    (answer,) = kongtui.json("explain", "a.test/orders", *named).json["requests"][0]["answers"]

    assert (answer["status"], answer["entities"][0]["file"]) == (401, str(file))
    assert kinds(kongtui.json("diff", *named, code=1)) == ["exposed"]
