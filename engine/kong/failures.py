"""The ways in which a request to a gateway fails, except that Kong rejects a config."""

import ssl
from typing import Literal

import httpx

from engine.errors import KongtuiError
from engine.http import seconds_in

Cause = Literal[
    "refused",
    "timeout",
    "tls",
    "unauthorized",
    "unlicensed",
    "busy",
    "crashed",
    "broken",
    "not-kong",
    "no-workspace",
]

_HINTS: dict[Cause, str] = {
    "refused": "Check the address, and that Kong is up and its Admin API listens there.",
    "timeout": "Check the network path, or raise --timeout.",
    "tls": "Check the URL's scheme and the --kong-admin-ca-cert and --kong-admin-tls-* options.",
    "unauthorized": "Check --kong-admin-token, --kong-admin-header and the client certificate.",
    "unlicensed": "Give the gateway a valid Kong Enterprise license. The credentials are fine.",
    "busy": "Try again in a moment.",
    "crashed": "Read the gateway's error log.",
    "broken": "Read the gateway's error log, and check any proxy in front of it.",
    "not-kong": "Give the URL of the Admin API (often port 8001, or 8444 with https).",
    "no-workspace": "Check --kong-workspace, or create the workspace. It needs Kong Enterprise.",
}


class GatewayError(KongtuiError):
    def __init__(self, cause: Cause, message: str, retry_after: float | None = None) -> None:
        super().__init__(message, _HINTS[cause])
        self.cause = cause
        self.retry_after = retry_after

    @property
    def passing(self) -> bool:
        """Whether the same request may succeed in a moment."""
        return self.cause in ("timeout", "busy", "crashed", "broken")


def from_transport(error: httpx.HTTPError | OSError) -> GatewayError:
    root: BaseException = error
    while not isinstance(root, ssl.SSLError) and (inner := root.__cause__ or root.__context__):
        root = inner
    if isinstance(root, ssl.SSLCertVerificationError):
        return GatewayError("tls", f"its certificate is not trusted: {root.verify_message}")
    if isinstance(root, ssl.SSLError) and (reason := getattr(root, "reason", None)):
        words = reason.lower().replace("_", " ")
        wants_ours = "ALERT_CERTIFICATE" in reason or "ALERT_UNKNOWN_CA" in reason
        return GatewayError("unauthorized" if wants_ours else "tls", f"TLS failed: {words}")
    if isinstance(root, ConnectionRefusedError):
        return GatewayError("refused", "connection refused")
    if isinstance(error, httpx.TimeoutException):
        return GatewayError("timeout", "no answer in time")
    if isinstance(error, httpx.ConnectError):
        return GatewayError("refused", str(error) or "cannot connect")
    return GatewayError("broken", str(error) or "the connection broke")


def from_status(status: int, body: bytes, retry_after: str | None = None) -> GatewayError:
    """The body is only searched, never quoted: it may hold secrets."""
    if status == 403 and b"license missing or expired" in body:
        return GatewayError("unlicensed", "it answered 403: its license is missing or has expired")
    if status in (401, 403):
        return GatewayError("unauthorized", f"it answered {status}: the credentials were refused")
    from_nginx = status == 400 and not body.startswith(b"{")
    if from_nginx and b"SSL certificate" in body:
        return GatewayError("unauthorized", "it wants a client certificate that it trusts")
    if from_nginx and b"plain HTTP request" in body:
        return GatewayError("tls", "this port needs https, not http")
    if status in (429, 502, 503, 504):
        wait = seconds_in(retry_after)
        return GatewayError("busy", f"it answered {status}: busy, starting or stopping", wait)
    if status >= 500:
        return GatewayError("crashed", f"it answered {status}")
    if 300 <= status < 400:
        return GatewayError(
            "not-kong", f"it answered with a redirect ({status}), which kongtui does not follow"
        )
    return GatewayError("not-kong", f"it answered {status}, which Kong's Admin API would not")
