"""Requests that the random tables do not make, each with the status that real Kong gives."""

from typing import NamedTuple


class Case(NamedTuple):
    route: dict
    request: str
    status: int | None
    certain: bool = True


def _plugin(name, **config):
    return {"plugins": [{"name": name, "config": config}]}


_HTTPS, _GRPC = {"protocols": ["https"]}, {"protocols": ["grpc"], "strip_path": False}
_SIZED = _plugin("request-size-limiting", require_content_length=True)
_SMALL = _plugin("request-size-limiting", allowed_payload_size=1, size_unit="kilobytes")
_GUARD_FOR_HTTPS = {"plugins": [{"name": "key-auth", "protocols": ["https"]}]}
CASES = [
    Case({}, "TRACE a.test/a", 405),
    Case({}, "curl -X GET2 a.test/a", 400),
    Case({}, "PROPFIND a.test/a", None),
    Case({}, "a..test/a", 400),
    Case({}, "a.test/a; Authorization: a; Authorization: b", 400),
    Case(_HTTPS, "a.test/a; X-Forwarded-Proto: https", None, certain=False),
    Case(_HTTPS, "https://a.test/a; X-Forwarded-Proto: http", 426, certain=False),
    Case(_HTTPS, "https://a.test/a; X-Forwarded-Proto: https", None),
    Case({}, "a.test/a; X-Forwarded-Proto: https", None),
    Case(_GRPC, "a.test/a", 415),
    Case(_SIZED, "a.test/a", 411),
    Case(_SIZED, "a.test/a; Content-Length: 0", None),
    Case(_SMALL, "POST a.test/a; Content-Length: 1025", 413),
    Case(_GUARD_FOR_HTTPS, "a.test/a", 401),
    Case(_plugin("key-auth", key_in_body=True), "a.test/a", 401),
    Case(_plugin("hmac-auth"), "a.test/a", 401),
    Case(_plugin("jwt", run_on_preflight=False), "OPTIONS a.test/a", None),
    Case(_plugin("basic-auth"), "OPTIONS a.test/a", 401),
    Case(_plugin("request-transformer", replace={"uri": "/b c"}), "a.test/a?q=1", None),
    Case(_plugin("request-termination", trigger="stop"), "a.test/a?stop", 503),
    Case(_plugin("bot-detection"), "a.test/a", None),
    Case({"headers": {"accept": ["application/json"]}}, "curl --json '' a.test/a", None),
]


def document(case, port=80):
    route = {"name": "odd", "service": "odd", "paths": ["/a"], **case.route}
    services = [{"name": "odd", "host": "127.0.0.1", "port": port}]
    return {"_format_version": "3.0", "services": services, "routes": [route], "plugins": []}
