"""Flags, variables and settings; and that each mistake gets one clear message."""

import re
import ssl
import subprocess
import sys

import click
import pytest
import trustme
from click.testing import CliRunner

from engine.simulator.gateway import Gateway
from engine.simulator.server import Server
from kongtui.cli import kongtui as command
from tests.support.configs import save, shop
from tests.support.gateways import BackgroundFleet

COMMANDS = {"": command, **command.commands}


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_has_a_variable_and_help(name):
    for option in COMMANDS[name].params:
        if isinstance(option, click.Option) and option.name != "version":
            assert option.envvar[0].startswith("KONGTUI_")
            assert option.help


@pytest.mark.parametrize("name", COMMANDS)
def test_help_lists_every_option_and_command_and_cuts_nothing(name):
    text = CliRunner().invoke(command, [*name.split(), "--help"], terminal_width=80).output
    options = [o for p in COMMANDS[name].params if isinstance(p, click.Option) for o in p.opts]
    assert {*options, *([] if name else command.commands)} <= set(re.findall(r"[\w-]+", text))
    assert max(map(len, text.splitlines())) <= 80
    assert not re.search(r"[a-z]\.\.\.$", text, re.MULTILINE)


def test_help_imports_nothing_heavy():
    heavy = "{'textual', 'httpx', 'kubernetes', 'deepdiff', 'yaml'}"
    script = f"import sys, kongtui.cli; print({heavy} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_version_and_completion(kongtui):
    assert kongtui("--version").out.startswith("kongtui, version ")
    asked = {"_KONGTUI_COMPLETE": "bash_complete", "COMP_WORDS": "kongtui re", "COMP_CWORD": "1"}
    assert kongtui(env=asked).out.split() == ["plain,resume", "plain,revert"]


@pytest.mark.parametrize(
    ("args", "code", "says"),
    [
        (["status", "--kong-admin-url", "localhost:8001"], 2, "http://HOST:8001"),
        (["status", "--kong-admin-url", "http://me:planted@[oops"], 2, "not"),
        (["status", "--kong-admin-url", "http://127.0.0.1:99999"], 2, "not"),
        (["status", "--kubeconfig", "absent"], 2, "absent"),
        (["status"], 2, "--kong-admin-url"),
        (["status", "--interval", "0"], 2, "more than zero"),
        (["status", "--kong-admin-header", "planted"], 2, "NAME:VALUE"),
        (["status", "--kong-admin-token-file", "absent"], 2, "Cannot read absent"),
        (["status", "--kong-admin-tls-client-cert", "x"], 2, "together"),
        (["push", "--probe", "orders"], 2, "PATH=STATUS"),
        (["revert", "--to", "last"], 2, "revision number"),
        (["stats"], 2, "No such command"),
        (["--sync", "status"], 2, "Options must come after"),
    ],
)
def test_bad_usage(kongtui, args, code, says):
    result = kongtui.json(*args, code=code)
    assert says in result.json["error"] + result.json["hint"]
    assert "planted" not in result.text


def test_the_console_says_that_it_needs_a_terminal(kongtui):
    result = kongtui("watch")
    assert (result.code, result.out) == (2, "")
    assert "kongtui status" in result.err


def test_a_bad_file_names_its_line(kongtui, fleet, file):
    assert "Cannot read" in kongtui.json("push", "-f", file, "--yes", code=2).json["error"]
    save(file, "services:\n  - name: a\n    name: b\n")
    assert f"{file}:3" in kongtui.json("push", "-f", file, "--yes", code=2).json["error"]
    assert kongtui.json("history").json["revisions"] == []


def test_the_controllers_variables_a_token_file_and_a_path_prefix(kongtui, tmp_path):
    with BackgroundFleet(Gateway(token="s3cret", prefix="/admin")) as fleet:
        kongtui.env["CONTROLLER_KONG_ADMIN_URL"] = fleet.urls
        assert "--kong-admin-token" in kongtui.json("status", code=4).json["hint"]
        (tmp_path / "token").write_bytes(b"\xef\xbb\xbfs3cret\r\n")
        kongtui.json("status", "--kong-admin-token-file", tmp_path / "token", code=1)
        headers = "Accept: a/b, c/d,kong-admin-token:s3cret"
        kongtui.json(
            "status",
            "--kong-admin-token",
            "wrong",
            env={"CONTROLLER_KONG_ADMIN_HEADER": headers},
            code=1,
        )
        assert fleet.gateways[0].requests[-1].headers["accept"] == "a/b, c/d"


def test_tls_is_verified_unless_the_operator_says_otherwise(kongtui, tmp_path):
    ca = trustme.CA()
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    ca.issue_cert("kong.example").configure_cert(context)
    trust = ["--kong-admin-ca-cert", ca.cert_pem.bytes().decode()]
    with BackgroundFleet() as fleet:
        server = Server(Gateway(), tls=context)
        fleet.run(server.start())
        kongtui.at(server.url)
        assert "not trusted" in kongtui.json("status", code=4).json["error"]
        assert "not trusted" in kongtui.json("status", *trust, code=4).json["error"]
        kongtui.json("status", *trust, "--kong-admin-tls-server-name", "kong.example", code=1)
        kongtui.json("status", "--kong-admin-tls-skip-verify", code=1)
        assert (
            "not PEM" in kongtui.json("status", "--kong-admin-ca-cert", "x", code=2).json["error"]
        )

        ca.configure_trust(context)
        context.verify_mode = ssl.CERT_REQUIRED
        kongtui.json("status", "--kong-admin-tls-skip-verify", code=4)
        ca.issue_cert("operator").private_key_and_cert_chain_pem.write_to_path(tmp_path / "me.pem")
        pair = [
            f"--kong-admin-tls-client-{part}-file={tmp_path / 'me.pem'}" for part in ("cert", "key")
        ]
        kongtui.json("status", "--kong-admin-tls-skip-verify", *pair, code=1)
        fleet.run(server.stop())


def test_probes_come_from_flags_and_files(kongtui, fleet, file, tmp_path):
    (tmp_path / "probes").write_bytes(
        b"# smoke\r\n\r\n/orders?a=b=200; X-Who: on-call\r\nx.example/no=404"
    )
    push = ["push", "-f", save(file, shop()), "--yes", "--no-canary", "--wave", "3"]
    kongtui.json(*push, "--probes", tmp_path / "probes")
    save(file, shop(port=9))
    assert (
        kongtui.json(*push, "--probe", "/orders=200", code=1).all_of("result")
        == ["rolled-back"] * 3
    )


def test_the_settings_file_names_a_fleet_and_makes_it_read_only(kongtui, fleet, file, tmp_path):
    del kongtui.env["KONGTUI_KONG_ADMIN_URL"]
    settings = tmp_path / "config" / "kongtui" / "settings.toml"
    settings.parent.mkdir(parents=True)
    table = f'[fleets.prod]\nkong-admin-url = "{fleet.urls}"\nfile = "{save(file, shop())}"\n'
    settings.write_text(table + "read-only = true\nwave = 2\n")
    assert len(kongtui.json("status", "--fleet", "prod", code=1).json["gateways"]) == 3
    kongtui.json("push", "--fleet", "prod", "--yes", code=3)
    kongtui.json("push", "--fleet", "prod", "--yes", "--no-read-only")
    assert kongtui.json("status", "--kong-admin-url", fleet.urls).json["last_valid"] == 1

    for line, says in (("read-onyl = true", "read-only?"), ("wave = 0", "wave"), ("= 1", "line 4")):
        settings.write_text(f"{table}{line}\n")
        result = kongtui.json("push", "--fleet", "prod", "--yes", code=2)
        assert says in result.json["error"] + result.json["hint"]


def test_doctor_names_the_gateway_that_fails(kongtui, fleet):
    assert kongtui.json("doctor").json["ok"]
    fleet.gateways[1].fail(401)
    assert fleet.servers[1].name in kongtui.json("doctor", code=1).json["error"]
