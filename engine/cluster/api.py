"""Requests to the API server, and its failures in words that an operator can act on."""

import asyncio
import ipaddress
import os
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar
from urllib.parse import urlsplit
from urllib.request import getproxies_environment, proxy_bypass

import httpx
import msgspec

from engine.backoff import Backoff
from engine.cluster.credentials import Credentials, Login
from engine.cluster.kubeconfig import Context
from engine.cluster.objects import Page, Status
from engine.cluster.resources import Resource
from engine.errors import BadInput, Unreachable
from engine.http import new_client, seconds_in

T = TypeVar("T")
Query = Mapping[str, str | int]

MANAGER = "kongtui"
"""The server notes this name against each field that we write."""
_PAGE = 500
_METHODS = {"create": "POST", "update": "PUT", "patch": "PATCH", "delete": "DELETE"}
_THROTTLED = Backoff(first=1.0, longest=300.0)


class ApiError(Unreachable):
    """The server answered with an error status."""

    def __init__(self, status: int, message: str, hint: str) -> None:
        super().__init__(message, hint)
        self.status = status
        self.retry_after: float | None = None


class Api:
    def __init__(self, context: Context, *, read_only: bool, timeout: float) -> None:
        self.context = context
        self.timeout = timeout
        self.proxy = _proxy(context)
        self.credentials = Credentials(context)
        self._read_only = read_only
        self._clients: dict[ssl.SSLContext, httpx.AsyncClient] = {}
        self._dated: tuple[str | None, float] = (None, 0.0)
        self._throttled: tuple[float, ApiError] | None = None

    def now(self) -> float:
        """The time by the server's clock, to compare with the times in its objects."""
        date, received = self._dated
        with suppress(ValueError):
            return time.time() + parsedate_to_datetime(date or "").timestamp() - int(received)
        return time.time()

    async def signed_in(self, attempt: Callable[[Login], Awaitable[T]]) -> T:
        """Try again after a 401 with new credentials, and after a 429 when the server says.

        The server has done nothing in either case, so a write is safe to repeat.
        """
        loop = asyncio.get_running_loop()
        deadline, throttles = loop.time() + self.timeout, 0
        login, renewed = await self.credentials.login(), False
        while True:
            # One 429 holds back every request, not only the one that got it.
            while self._throttled and (wait := self._throttled[0] - loop.time()) > 0:
                if self._throttled[0] > deadline:
                    error = self._throttled[1]
                    raise ApiError(error.status, error.message, error.hint)
                await asyncio.sleep(wait)
            try:
                return await attempt(login)
            except ApiError as error:
                if error.status == 429:
                    throttles += 1
                    until = loop.time() + _THROTTLED.delay(throttles, error.retry_after)
                    if not self._throttled or until > self._throttled[0]:
                        self._throttled = until, error
                    continue
                if error.status != 401 or renewed:
                    raise
                former, login, renewed = login, await self.credentials.login(login), True
                if login is former:
                    raise

    async def close(self) -> None:
        await self.credentials.close()
        for client in list(self._clients.values()):
            await client.aclose()

    async def get(self, resource: Resource, shape: type[T], *, bare: bool = False) -> T | None:
        """None if there is no such object. With `bare`, only its metadata is read."""
        try:
            response = await self.send("get", resource, bare=bare)
        except ApiError as error:
            if error.status == 404:
                return None
            raise
        return self.decode(response.content, shape)

    async def pages(
        self, resource: Resource, shape: type[T], query: Query, *, bare: bool = False
    ) -> AsyncIterator[Page[T]]:
        paging: Query = {"limit": _PAGE}
        while True:
            response = await self.send("list", resource, query={**query, **paging}, bare=bare)
            page = self.decode(response.content, Page[shape])  # type: ignore[valid-type]
            yield page
            if not page.metadata.next_page:
                return
            paging = {"limit": _PAGE, "continue": page.metadata.next_page}

    async def send(self, verb: str, resource: Resource, **options: Any) -> httpx.Response:
        async with self.stream(verb, resource, **options) as response:
            await response.aread()
        return response

    @asynccontextmanager
    async def stream(
        self,
        verb: str,
        resource: Resource,
        *,
        query: Query | None = None,
        body: object = None,
        bare: bool = False,
        patience: float = 0.0,
    ) -> AsyncIterator[httpx.Response]:
        """`verb` is RBAC's. `patience` is how long the server is expected to stay silent."""
        headers = [("Accept", _accept(verb, bare)), ("User-Agent", MANAGER)]
        if body is not None:
            kind = "merge-patch+json" if verb == "patch" else "json"
            headers.append(("Content-Type", f"application/{kind}"))

        async def attempt(login: Login) -> httpx.Response:
            client = await self._client(login.tls)
            request = client.build_request(
                _METHODS.get(verb, "GET"),
                self.context.server + resource.path,
                params=query,
                headers=headers + login.headers,
                content=None if body is None else msgspec.json.encode(body),
                timeout=httpx.Timeout(self.timeout, read=self.timeout + patience),
            )
            response = await client.send(request, stream=True)
            self._dated = response.headers.get("date"), time.time()
            if response.is_success:
                return response
            try:
                error = self.refusal(response.status_code, await response.aread(), verb, resource)
            finally:
                await response.aclose()
            error.retry_after = seconds_in(response.headers.get("retry-after"))
            raise error

        with self._reaching():
            response = await self.signed_in(attempt)
            try:
                yield response
            finally:
                await response.aclose()

    def decode(self, data: bytes | msgspec.Raw, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(data, type=shape)
        except msgspec.DecodeError as error:
            message = (
                f"{self.context.server} does not answer like a Kubernetes API server: {error}."
            )
            raise Unreachable(message, self._check()) from None

    def refusal(self, status: int, body: bytes, verb: str, resource: Resource) -> ApiError:
        said = ""
        with suppress(msgspec.DecodeError):
            said = msgspec.json.decode(body, type=Status).message.rstrip(".")
        name = self.context.name
        if status == 401:
            hint = f"Sign in again, and check that `kubectl --context {name} get pods` works."
            return ApiError(status, f"The cluster refused the credentials of {name}.", hint)
        if status == 429:
            hint = "Try again later, or give a longer --interval."
            return ApiError(status, "The API server is busy, and answered 429.", hint)
        if status == 403 and "cannot impersonate" in said:
            hint = "Ask for the `impersonate` verb, or remove `as` from the kubeconfig."
            return ApiError(status, f"The cluster refused to impersonate: {said}.", hint)
        # A quota or an admission policy answers 403 too, and no rule would help there.
        if status == 403 and (not said or " cannot " in said):
            action = "use" if resource.part else verb
            message = f"Context {name} may not {action} {resource.kind} in {resource.scope}."
            return ApiError(status, message, f"Ask for the RBAC rule {resource.rule(verb)}.")
        message = f"The API server answered {status} for {resource.kind} in {resource.scope}"
        return ApiError(status, f"{message}: {said}." if said else f"{message}.", self._check())

    def unreachable(self, error: BaseException) -> Unreachable:
        server = f"The API server at {self.context.server}"
        if isinstance(error, httpx.TimeoutException | TimeoutError):
            return Unreachable(f"{server} does not answer.", self._check())
        while (cause := error.__cause__ or error.__context__) and not _is_specific(error):
            error = cause
        if isinstance(error, ssl.SSLCertVerificationError):
            hint = "Check certificate-authority and tls-server-name in the kubeconfig."
            return Unreachable(f"{server} is not trusted: {error.verify_message}.", hint)
        reason = str(error).rstrip(".") or "the connection was lost"
        if isinstance(error, ConnectionError) and error.errno:
            reason = os.strerror(error.errno).lower()
        return Unreachable(f"{server} cannot be reached: {reason}.", self._check())

    def _check(self) -> str:
        if self.context.in_cluster:
            return "Check the API server, and any NetworkPolicy on this pod."
        return f"Check your network, and `kubectl --context {self.context.name} get pods`."

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (httpx.RequestError, httpx.InvalidURL, ssl.SSLError) as error:
            raise self.unreachable(error) from error

    async def _client(self, tls: ssl.SSLContext) -> httpx.AsyncClient:
        """A new client certificate needs new connections. The last client may still be in use."""
        client = self._clients.pop(tls, None) or new_client(
            read_only=self._read_only, verify=tls, proxy=self.proxy
        )
        self._clients[tls] = client
        if len(self._clients) > 2:
            await self._clients.pop(next(iter(self._clients))).aclose()
        return client


def _is_specific(error: BaseException) -> bool:
    if isinstance(error, ssl.SSLWantReadError):
        return False
    return isinstance(error, OSError) and error.errno is not None


def _accept(verb: str, bare: bool) -> str:
    if not bare:
        return "application/json"
    kind = "PartialObjectMetadataList" if verb == "list" else "PartialObjectMetadata"
    return f"application/json;as={kind};g=meta.k8s.io;v=v1"


def _proxy(context: Context) -> str | None:
    server = urlsplit(context.server)
    proxy = context.cluster.get("proxy-url")
    if not proxy and not _exempt(server.hostname or ""):
        proxy = getproxies_environment().get(server.scheme)
    if not proxy:
        return None
    url = str(proxy) if "://" in str(proxy) else f"http://{proxy}"
    with suppress(httpx.InvalidURL):
        if httpx.URL(url).scheme in ("http", "https"):
            return url
    hint = "Use an http:// or https:// proxy, or forward the server's port with `ssh -L`."
    raise BadInput(f"The proxy for context {context.name} is not an HTTP proxy.", hint)


def _exempt(host: str) -> bool:
    """As in kubectl, loopback is never proxied and NO_PROXY may hold address ranges."""
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        if address.is_loopback:
            return True
        for entry in getproxies_environment().get("no", "").split(","):
            with suppress(ValueError):
                if address in ipaddress.ip_network(entry.strip(), strict=False):
                    return True
    return host == "localhost" or bool(proxy_bypass(host))
