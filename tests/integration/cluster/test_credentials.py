import asyncio
import json
import shutil
import time
from datetime import UTC, datetime
from pathlib import Path

import httpx
import pytest
import trustme

from engine.backoff import Backoff
from engine.cluster import credentials, exec_plugin
from engine.cluster.api import Api
from engine.cluster.kubeconfig import Kubeconfig
from engine.cluster.resources import Resource
from engine.cluster.tunnel import forward
from engine.errors import Unreachable
from tests.integration.cluster.helpers import fetch, only_target, raw_server, serving
from tests.support.kube import encoded, rule
from tests.support.kube_server import KubeServer, free_ports
from tests.support.waiting import until

VERSION = "client.authentication.k8s.io/v1"


@pytest.fixture(autouse=True)
def _no_pause_between_sign_ins(monkeypatch):
    monkeypatch.setattr(credentials, "_PAUSE", Backoff(0, 0))


class Plugin:
    """An exec plugin beside the kubeconfig, which notes each run."""

    def __init__(self, folder):
        self._script, self._log = folder / "plugin", folder / "runs"
        env = [{"name": "LOG", "value": str(self._log)}]
        plugin = {"apiVersion": VERSION, "command": "./plugin", "env": env}
        self.user = {"exec": plugin | {"provideClusterInfo": True, "installHint": "brew it"}}

    def does(self, shell):
        draft = self._script.with_suffix(".new")
        draft.write_text(f'#!/bin/sh\nprintf "%s\\n" "$KUBERNETES_EXEC_INFO" >> "$LOG"\n{shell}\n')
        draft.chmod(0o700)
        draft.replace(self._script)

    def gives(self, **status):
        reply = {"apiVersion": VERSION, "kind": "ExecCredential", "status": status}
        self.does(f"cat <<'END'\n{json.dumps(reply)}\nEND")

    @property
    def runs(self):
        return [json.loads(line) for line in self._log.read_text().splitlines()]


@pytest.fixture
def plugin(tmp_path):
    return Plugin(tmp_path)


def soon():
    return datetime.fromtimestamp(time.time() + 5, UTC).isoformat()


def admin_pair(kube):
    issued = kube.server.ca.issue_cert(
        "a.test", common_name="a", organization_name="system:masters"
    )
    return issued.cert_chain_pems[0].bytes(), issued.private_key_pem.bytes()


async def read(kube, cluster):
    return await cluster.read_data("configmap", kube.namespace, "config")


async def test_certificates_by_relative_path_serve_requests_and_tunnels(kube, connect, tmp_path):
    cert, key = admin_pair(kube)
    (tmp_path / "me.crt").write_bytes(cert)
    user = {"client-certificate": "me.crt", "client-key-data": encoded(key)}
    async with serving() as port:
        kube.add_gateway(admin=port)
        assert await fetch(only_target(await connect(user))) == "kong"


async def test_impersonation_holds_for_requests_and_tunnels(kube, connect):
    kube.add_gateway()
    kube.create("Role", "look", rules=[rule("pods", "list watch")])
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "look"}
    kube.create("RoleBinding", "look", subjects=[{"kind": "Group", "name": "ops"}], roleRef=role)
    kube.token(rule("pods", "list"))  # Once a later Role counts, so does that one.
    user = {"token": kube.server.token, "as": "ana", "as-user-extra": {"a.test/why": ["on call"]}}
    with pytest.raises(Unreachable, match="may not list pods"):
        await connect(user)
    target = only_target(await connect(user | {"as-groups": ["other", "ops"]}))
    with pytest.raises(httpx.ConnectError, match="may not use pods/portforward"):
        await fetch(target)
    with pytest.raises(Unreachable, match="refused to impersonate"):
        await connect({"token": kube.role_token("watch"), "as": "ana"})


async def test_a_plugin_runs_once_while_its_token_lasts(kube, connect, plugin):
    kube.create("ConfigMap", "config")
    plugin.gives(token=kube.server.token)
    cluster = await connect(plugin.user)
    await asyncio.gather(*(read(kube, cluster) for _ in range(5)))
    (run,) = plugin.runs
    assert (run["spec"]["interactive"], run["spec"]["cluster"]["server"]) == (
        False,
        kube.server.url,
    )


async def test_a_plugin_runs_again_at_expiry_and_its_failure_is_an_error(kube, connect, plugin):
    kube.create("ConfigMap", "config", data={"a": "b"})
    plugin.gives(token=kube.server.token, expirationTimestamp=soon())
    cluster = await connect(plugin.user)
    plugin.does("echo session expired >&2; exit 1")

    async def fails():
        try:
            await read(kube, cluster)
        except Unreachable as error:
            return error.message

    assert "failed: session expired" in await until(fails)
    cert, key = admin_pair(kube)
    plugin.gives(clientCertificateData=cert.decode(), clientKeyData=key.decode())

    async def works():
        return not await fails()

    await until(works)
    assert await read(kube, cluster) == {"a": b"b"}


@pytest.mark.parametrize("kept_in", ["plugin", "token file", "kubeconfig"])
async def test_a_refused_token_is_fetched_again(kube, plugin, tmp_path, kept_in):
    """The first token is read as the process starts, and is wrong by the time that it is sent."""

    def keep(token):
        plugin.gives(token=token)
        (tmp_path / "token").write_text(f"{token}\n")
        users = {"plugin": plugin.user, "token file": {"tokenFile": "token"}, "kubeconfig": token}
        return str(shutil.copy(kube.kubeconfig(users[kept_in]), tmp_path / "config"))

    pod = kube.add_gateway()
    for tunnel in (False, True):
        api = Api(Kubeconfig.find(keep("revoked")).choose(None), read_only=True, timeout=10)
        await api.credentials.login()
        keep(kube.server.token)
        if tunnel:
            socket = await forward(api, kube.namespace, pod, 8001)
            assert socket.subprotocol == "v4.channel.k8s.io"
            socket.transport.abort()
        else:
            assert pod in (await api.send("list", Resource("pods", kube.namespace))).text
        await api.close()


@pytest.mark.parametrize(
    ("shell", "words"),
    [
        (None, "cannot be run: No such file or directory. brew it"),
        ("echo hunter2", "printed no ExecCredential"),
        ("""echo '{"status": {}}'""", "neither a token nor"),
        ("read answer", "exit code 1"),
        ("sleep 60", "did not finish"),
    ],
)
async def test_a_broken_plugin_is_never_anonymous(connect, plugin, monkeypatch, shell, words):
    if shell:
        plugin.does(shell)
    if shell == "sleep 60":
        monkeypatch.setattr(exec_plugin, "PLUGIN_TIMEOUT", 0.1)
    with pytest.raises(Unreachable) as caught:
        await connect(plugin.user)
    assert words in f"{caught.value.message} {caught.value.hint}"
    assert "hunter2" not in caught.value.message


async def test_an_oidc_provider_gives_its_token_and_the_file_is_untouched(kube, connect):
    config = {"id-token": kube.server.token, "refresh-token": "r"}
    path = kube.kubeconfig({"auth-provider": {"name": "oidc", "config": config}})
    before = await asyncio.to_thread(Path(path).read_bytes)
    kube.add_gateway()
    assert only_target(await connect(kubeconfig=path))
    assert await asyncio.to_thread(Path(path).read_bytes) == before


async def test_a_server_that_fails_says_how(kube, connect):
    stranger = {"certificate-authority-data": encoded(trustme.CA().cert_pem.bytes())}
    async with serving("<html>") as port:
        for user, cluster, words in (
            ("wrong", {}, "refused the credentials of test"),
            (None, stranger, "is not trusted"),
            (None, {"tls-server-name": "other.test"}, "is not trusted: Hostname mismatch"),
            (None, {"server": f"https://127.0.0.1:{free_ports(1)[0]}"}, "connection refused"),
            (
                None,
                {"server": f"http://127.0.0.1:{port}"},
                "does not answer like a Kubernetes API server",
            ),
        ):
            with pytest.raises(Unreachable, match=words) as caught:
                await connect(kubeconfig=kube.kubeconfig(user, cluster=cluster))
            assert caught.value.hint
    unchecked = kube.kubeconfig(cluster=stranger | {"insecure-skip-tls-verify": True})
    assert (await connect(kubeconfig=unchecked)).fleets() == ()


async def test_a_proxy_carries_requests_and_tunnels(kube, connect):
    """The server's name here is known to the proxy alone, and is not in its certificate."""

    async def pipe(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)

    async def proxy(reader, writer):
        assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"CONNECT behind.test:443 ")
        upstream, to_upstream = await asyncio.open_connection("127.0.0.1", kube.server.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        try:
            await asyncio.gather(pipe(reader, to_upstream), pipe(upstream, writer))
        finally:
            to_upstream.close()

    async with raw_server(proxy) as proxy_port, serving() as port:
        kube.add_gateway(admin=port)
        cluster = {
            "server": "https://behind.test",
            "proxy-url": f"http://127.0.0.1:{proxy_port}",
            "tls-server-name": KubeServer.SERVER_NAME,
        }
        target = only_target(await connect(kubeconfig=kube.kubeconfig(cluster=cluster)))
        assert await fetch(target) == "kong"
