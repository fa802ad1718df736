"""Running a kubeconfig's exec plugin.

The `kubernetes` package would log a failure and go on anonymously, and would hand the plugin the
terminal that the console is drawing on.
"""

import asyncio
import os
import signal
from contextlib import suppress
from datetime import datetime
from subprocess import DEVNULL, PIPE

import msgspec

from engine.cluster.kubeconfig import Context, Entry
from engine.errors import BadInput, Unreachable

PLUGIN_TIMEOUT = 60.0
"""Long enough to sign in with a browser."""
_CLUSTER_KEYS = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url")


class Issued(msgspec.Struct, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


class _Reply(msgspec.Struct):
    status: Issued


class _Variable(msgspec.Struct):
    name: str
    value: str


class _Plugin(msgspec.Struct, rename="camel"):
    command: str
    api_version: str
    args: list[str] | None = None
    env: list[_Variable] | None = None
    install_hint: str | None = None
    provide_cluster_info: bool = False


async def run_plugin(context: Context) -> Issued:
    try:
        plugin = msgspec.convert(context.user["exec"], _Plugin)
    except msgspec.ValidationError as error:
        message = f"The exec section of context {context.name} is wrong: {error}."
        raise BadInput(message, "Fix it in the kubeconfig.") from None
    try:
        output = await _output(plugin, context)
        issued = msgspec.json.decode(output, type=_Reply).status
    except OSError as error:
        hint = plugin.install_hint or "Install it, or fix its path in the kubeconfig."
        message = f"The credential plugin {plugin.command} cannot be run: {error.strerror}."
        raise Unreachable(message, hint.strip()) from None
    except msgspec.DecodeError:
        raise _failed(plugin, context, "printed no ExecCredential.") from None
    if not (issued.token or (issued.client_certificate_data and issued.client_key_data)):
        raise _failed(plugin, context, "gave neither a token nor a certificate with its key.")
    return issued


async def _output(plugin: _Plugin, context: Context) -> bytes:
    spec: Entry = {"interactive": False}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(context.cluster)
    info = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    env = os.environ | {variable.name: variable.value for variable in plugin.env or ()}
    env["KUBERNETES_EXEC_INFO"] = msgspec.json.encode(info).decode()
    process = await asyncio.create_subprocess_exec(
        plugin.command,
        *plugin.args or (),
        env=env,
        stdin=DEVNULL,
        stdout=PIPE,
        stderr=PIPE,
        start_new_session=True,
    )
    try:
        async with asyncio.timeout(PLUGIN_TIMEOUT):
            output, complaint = await process.communicate()
    except TimeoutError:
        raise _failed(plugin, context, f"did not finish in {PLUGIN_TIMEOUT:g} s.") from None
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
    if process.returncode:
        said = " ".join(complaint.decode(errors="replace").split())[-400:]
        raise _failed(plugin, context, f"failed: {said or f'exit code {process.returncode}.'}")
    return output


def _cluster_info(cluster: Entry) -> Entry:
    keys = (*_CLUSTER_KEYS, "certificate-authority-data")
    info = {key: cluster[key] for key in keys if key in cluster}
    if path := cluster.get("certificate-authority"):
        with suppress(OSError), open(path, "rb") as file:  # Loading TLS reports a missing file.
            info.setdefault("certificate-authority-data", file.read())
    for extension in cluster.get("extensions", ()):
        if extension.get("name") == "client.authentication.k8s.io/exec":
            info["config"] = extension.get("extension")
    return info


def _failed(plugin: _Plugin, context: Context, what: str) -> Unreachable:
    hint = f"Sign in, and check that `kubectl --context {context.name} get pods` works."
    return Unreachable(f"The credential plugin {plugin.command} {what}", hint)
