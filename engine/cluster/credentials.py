"""Authenticating to the API server, for as long as the process runs."""

import asyncio
import base64
import functools
import math
import ssl
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from engine.backoff import Backoff
from engine.cluster.exec_plugin import run_plugin
from engine.cluster.kubeconfig import Context, Entry, Kubeconfig
from engine.errors import BadInput, KongtuiError

_PAUSE = Backoff(first=1.0, longest=16.0)
"""The least time between two sign-ins, so that a thousand failing polls run a plugin once."""
_EARLY = 10.0
_TOKEN_FILE_AGE = 60.0
_OWN_CREDENTIALS = {
    "token",
    "tokenFile",
    "username",
    "client-certificate",
    "client-certificate-data",
}
_LOADING = threading.Lock()  # The loader shares its temporary files between calls.


@dataclass(frozen=True)
class Login:
    headers: list[tuple[str, str]] = field(repr=False)
    tls: ssl.SSLContext
    method: str
    expires: float = math.inf


class Credentials:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._attempt: asyncio.Task[Login | KongtuiError] | None = None
        self._ended = 0.0
        self._failures = 0

    async def login(self, refused: Login | None = None) -> Login:
        """The login to use now. One that the server has `refused` is renewed if it can be."""
        if self._attempt is None or (self._attempt.done() and self._due(self._attempt, refused)):
            self._attempt = asyncio.create_task(self._try(again=self._attempt is not None))
        # A caller that gives up must not end a sign-in that others wait for.
        outcome = await asyncio.shield(self._attempt)
        if isinstance(outcome, KongtuiError):
            raise type(outcome)(outcome.message, outcome.hint)
        return outcome

    async def close(self) -> None:
        if self._attempt and self._attempt.cancel():
            await asyncio.wait([self._attempt])

    def _due(self, attempt: "asyncio.Task[Login | KongtuiError]", refused: Login | None) -> bool:
        last = attempt.result()
        spent = not isinstance(last, Login) or last is refused or time.time() >= last.expires
        return spent and time.monotonic() - self._ended >= _PAUSE.delay(self._failures + 1)

    async def _try(self, again: bool) -> Login | KongtuiError:
        try:
            if again:
                await asyncio.to_thread(self._reread)
            login = await _sign_in(self._context)
        except KongtuiError as error:
            self._failures += 1
            return error
        finally:
            self._ended = time.monotonic()
        self._failures = 0
        return login

    def _reread(self) -> None:
        """Signing in from another terminal rewrites the kubeconfig. The server must not move."""
        if self._context.in_cluster:
            return
        with suppress(BadInput):  # It may be half written.
            fresh = Kubeconfig(self._context.files).choose(self._context.name)
            if fresh.server == self._context.server:
                self._context = fresh


async def _sign_in(context: Context) -> Login:
    # As in kubectl, nothing secret is sent over plain HTTP.
    user = dict(context.user) if context.server.startswith("https:") else {}
    if "exec" in user and not user.keys() & _OWN_CREDENTIALS:
        issued = await run_plugin(context)
        user = {
            "token": issued.token,
            "client-certificate-data": base64.b64encode(issued.client_certificate_data.encode()),
            "client-key-data": base64.b64encode(issued.client_key_data.encode()),
        }
        login = await asyncio.to_thread(_load, context, user)
        until = issued.expiration_timestamp
        expires = until.timestamp() - _EARLY if until else math.inf
        return replace(login, method=f"{login.method} from an exec plugin", expires=expires)
    user.pop("exec", None)
    login = await asyncio.to_thread(_load, context, user)
    return replace(login, expires=time.time() + _TOKEN_FILE_AGE) if "tokenFile" in user else login


def _load(context: Context, user: Entry) -> Login:
    from kubernetes.client import Configuration
    from kubernetes.config import ConfigException
    from kubernetes.config.kube_config import KubeConfigLoader

    found = Configuration()
    try:
        document = {
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "clusters": [{"name": "it", "cluster": context.cluster | {"server": context.server}}],
            "users": [{"name": "it", "user": _with_plain_token(context, user)}],
        }
        with _LOADING, tempfile.TemporaryDirectory() as folder:
            loader: Any = KubeConfigLoader  # It has no annotations.
            loader(document, "it", temp_file_path=folder).load_and_set(found)
            ca, cert, key = (
                Path(path).read_bytes() if path else b""
                for path in (found.ssl_ca_cert, found.cert_file, found.key_file)
            )
        tls = _tls(ca, cert, key, found.verify_ssl, found.tls_server_name)
        tokens = [("Authorization", value.strip()) for value in found.api_key.values()]
        headers = tokens[:1] + _impersonation(context.user)
        if not all(value.isascii() and value.isprintable() for _, value in headers):
            raise ValueError("a token or user name has characters that no header can carry")
    except (ConfigException, OSError, ValueError, TypeError, AttributeError) as error:
        reason = "a certificate or key is not valid" if isinstance(error, ssl.SSLError) else error
        message = f"The credentials of context {context.name} cannot be loaded: {reason}."
        raise BadInput(message, "Fix the kubeconfig, or fetch a new one.") from None
    method = "a token" if tokens else "a client certificate" if cert else "no credentials"
    return Login(headers, tls, method)


def _with_plain_token(context: Context, user: Entry) -> Entry:
    """Leaves the loader nothing to refresh: it would spend kubectl's refresh token."""
    user = dict(user)
    if provider := user.pop("auth-provider", None):
        user["token"] = (provider.get("config") or {}).get("id-token")
        if not user["token"]:
            message = f"The auth-provider of context {context.name} has no id-token."
            raise BadInput(message, "Run any kubectl command first, or use an exec plugin.")
    elif "tokenFile" in user:
        user.pop("token", None)
    return user


def _impersonation(user: Entry) -> list[tuple[str, str]]:
    single = {"as": "Impersonate-User", "as-uid": "Impersonate-Uid"}
    headers = [(header, str(user[key])) for key, header in single.items() if key in user]
    headers += [("Impersonate-Group", str(group)) for group in user.get("as-groups", ())]
    for key, values in user.get("as-user-extra", {}).items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", str(value)) for value in values]
    return headers


class _Tls(ssl.SSLContext):
    """Carries tls-server-name itself, as httpcore drops its own setting behind a proxy."""

    server_name: str | None = None

    def wrap_bio(
        self,
        incoming: ssl.MemoryBIO,
        outgoing: ssl.MemoryBIO,
        server_side: bool = False,
        server_hostname: str | bytes | None = None,
        session: Any = None,
    ) -> ssl.SSLObject:
        name = self.server_name or server_hostname
        return super().wrap_bio(incoming, outgoing, server_side, name, session)


@functools.lru_cache(maxsize=8)
def _tls(ca: bytes, cert: bytes, key: bytes, verify: bool, name: str | None) -> ssl.SSLContext:
    """Cached, so that a new token alone does not cost the open connections."""
    tls = _Tls(ssl.PROTOCOL_TLS_CLIENT)
    tls.server_name = name
    if not verify:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    elif ca:
        tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        tls.load_verify_locations(cadata=ca.decode("ascii", errors="ignore"))
    else:
        tls.load_default_certs()
    if cert:
        with tempfile.NamedTemporaryFile() as pair:
            pair.write(cert + b"\n" + key)
            pair.flush()
            tls.load_cert_chain(pair.name, password="")  # Or OpenSSL asks on the terminal.
    return tls
