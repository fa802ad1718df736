"""What nginx and Kong refuse before any plugin runs."""

from typing import NamedTuple

from engine.config.model import Entity
from engine.routing import uri
from engine.routing.kong import Kong
from engine.routing.request import Request
from engine.routing.routers.entries import protocols_of

_LONGEST_LINE = 8000
"""nginx takes lines of 8 KB by default."""
_ONLY_ONCE = ("host", "authorization", "content-length", "transfer-encoding")


class Refusal(NamedTuple):
    status: int | None = None
    reason: str = ""
    doubt: str = ""


def by_nginx(request: Request) -> Refusal:
    names = [name.lower() for name, _ in request.headers]
    if uri.is_refused(request.raw_path):
        return Refusal(400, "nginx refuses this path")
    if not request.method.replace("-", "").replace("_", "").isalpha():
        return Refusal(400, "nginx refuses this method")
    if twice := next((name for name in _ONLY_ONCE if names.count(name) > 1), None):
        return Refusal(400, f"nginx refuses a second {twice} header")
    if any(text in request.host for text in ("..", "/", " ")):
        return Refusal(400, "nginx refuses this host")
    if request.method in ("TRACE", "CONNECT"):
        return Refusal(405, f"nginx refuses {request.method}")
    if max(map(len, (request.target, *map(": ".join, request.headers)))) > _LONGEST_LINE:
        return Refusal(doubt="nginx refuses a URL or a header of more than 8 KB by default")
    return Refusal()


def by_route(route: Entity, request: Request, kong: Kong) -> Refusal:
    """For a request whose protocol the route does not take."""
    protocols = set(protocols_of(route, kong))
    if protocols <= {"ws", "wss"}:
        return Refusal(doubt="the route is for WebSocket requests, which kongtui does not judge")
    forwarded = request.header("x-forwarded-proto")
    secure = (forwarded[0] if forwarded else request.scheme) == "https"
    doubt = ""
    if secure != (request.scheme == "https") and protocols.isdisjoint(("http", "grpc")):
        doubt = "Kong uses X-Forwarded-Proto only if the sender is in trusted_ips"
    if "https" in protocols and "http" not in protocols and not secure:
        status = route.fields.get("https_redirect_status_code")
        return Refusal(status if type(status) is int else 426, "the route takes only https", doubt)
    if protocols.isdisjoint(("grpc", "grpcs")):
        return Refusal(doubt=doubt)
    if not "".join(request.header("content-type")).startswith("application/grpc"):
        return Refusal(415, "the route takes only gRPC")
    doubt = "Kong answers 426 if this gRPC request does not use HTTP/2"
    if "grpc" not in protocols and not secure:
        return Refusal(200, "the route takes only grpcs, so the answer is a gRPC error", doubt)
    return Refusal(doubt=doubt)
