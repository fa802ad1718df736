"""What each plugin does to a request in the access phase."""

import ipaddress
from collections.abc import Callable

from engine.config.model import Entity
from engine.config.values import texts
from engine.routing import uri
from engine.routing.plugins import catalog, name_of, settings_of
from engine.routing.plugins.authentication import authenticate
from engine.routing.plugins.passage import Passage

Network = ipaddress.IPv4Network | ipaddress.IPv6Network


def run(plugin: Entity, passage: Passage) -> None:
    name = name_of(plugin)
    if name in catalog.PASSING:
        return
    if plugin.fields.get("condition"):
        passage.cannot_judge(plugin, f"{name} runs only if its condition holds")
    if passage.kong.enterprise and passage.request.scheme not in protocols(plugin):
        why = f"{name} may not run, as its protocols do not include {passage.request.scheme}"
        passage.cannot_judge(plugin, why)
    if name in catalog.AUTHENTICATION:
        authenticate(plugin, passage)
    elif name in _BEHAVIOURS:
        _BEHAVIOURS[name](plugin, passage)
    elif name in catalog.BACKENDS:
        passage.backend = passage.backend or plugin
        passage.doubts.append(f"{name} calls a backend of its own")
    elif name in catalog.REWRITERS:
        _rewrites(plugin, passage)
    else:
        passage.cannot_judge(plugin, f"{name} may answer, or change the request")


def protocols(plugin: Entity) -> list[str]:
    """Open-source Kong runs a plugin on both http and https if it names either."""
    return texts(plugin.fields.get("protocols", ["http", "https"]))


def after_an_answer(plugin: Entity, passage: Passage) -> None:
    """Lua that works on the response can still change its status."""
    name = name_of(plugin)
    if name in ("pre-function", "post-function") and settings_of(plugin).get("header_filter"):
        passage.cannot_judge(plugin, f"{name} runs Lua, which may change the answer")


def _rewrites(plugin: Entity, passage: Passage) -> None:
    passage.rewriters.append(plugin)
    passage.doubts.append(f"{name_of(plugin)} may change the backend's URL")


def _acl(plugin: Entity, passage: Passage) -> None:
    settings, consumers = settings_of(plugin), passage.consumers
    names = {name_of(p) for p in passage.plugins}
    if passage.authenticated and names & {"openid-connect", "ldap-auth-advanced"}:
        passage.doubts.append("acl may use groups that come from the identity provider")
    if passage.consumer is None:
        if passage.authenticated:
            passage.answer(plugin, 403, "it has no consumer")
        else:
            passage.answer(plugin, 401, "no plugin has authenticated it")
        return
    groups = consumers.acl_groups.get(passage.consumer, set())
    if settings.get("include_consumer_groups"):
        groups = groups | consumers.consumer_groups.get(passage.consumer, set())
    deny, allow = texts(settings.get("deny")), texts(settings.get("allow"))
    if denied := sorted(groups.intersection(deny)):
        passage.answer(plugin, 403, f"{passage.consumer} is in the denied group {denied[0]}")
    elif not deny and groups.isdisjoint(allow):
        status = 403 if groups or passage.authenticated else 401
        passage.answer(plugin, status, f"{passage.consumer} is not in {' or '.join(allow)}")


def networks(plugin: Entity, field: str) -> list[Network]:
    found = []
    for text in texts(settings_of(plugin).get(field)):
        try:
            found.append(ipaddress.ip_network(text, strict=False))
        except ValueError:
            continue  # `check` reports it.
    return found


def _ip_restriction(plugin: Entity, passage: Passage) -> None:
    allow, deny = networks(plugin, "allow"), networks(plugin, "deny")
    status = settings_of(plugin).get("status") or 403
    if passage.request.ip is None:
        passage.doubts.append("ip-restriction decides by the client's address, which is not given")
        if allow and all(network.prefixlen for network in allow):
            passage.answer(plugin, status, "only listed addresses are allowed")
        return
    address = ipaddress.ip_address(passage.request.ip)
    if any(address in n for n in deny) or (allow and not any(address in n for n in allow)):
        passage.answer(plugin, status, f"{address} is not allowed")


def _termination(plugin: Entity, passage: Passage) -> None:
    settings, request = settings_of(plugin), passage.request
    trigger = str(settings.get("trigger") or "")
    earlier = (p for p in passage.plugins if "request-transformer" in name_of(p))
    if trigger and any(trigger.lower() in str(settings_of(p)).lower() for p in earlier):
        passage.cannot_judge(plugin, f"an earlier plugin may add or remove the trigger {trigger}")
    if not trigger or request.header(trigger) or trigger in request.arguments:
        reason = f"it has the trigger {trigger}" if trigger else "it ends every request"
        passage.answer(plugin, settings.get("status_code", 503), reason)


def _size_limit(plugin: Entity, passage: Passage) -> None:
    settings, request = settings_of(plugin), passage.request
    length = "".join(request.header("content-length"))
    size = settings.get("allowed_payload_size", 128)
    unit = {"bytes": 1, "kilobytes": 1024}.get(str(settings.get("size_unit")), 1024**2)
    if length.isascii() and length.isdecimal():
        if type(size) is int and float(length) > size * unit:
            status = 417 if request.header("expect") == ("100-continue",) else 413
            passage.answer(plugin, status, "its body is too large")
    elif settings.get("require_content_length") and not request.has_body:
        passage.answer(plugin, 411, "it has no Content-Length header")


def _cors(plugin: Entity, passage: Passage) -> None:
    request = passage.request
    asks = request.header("origin") and request.header("access-control-request-method")
    if request.method == "OPTIONS" and asks and not settings_of(plugin).get("preflight_continue"):
        passage.answer(plugin, 200, "it is a CORS preflight")


def _redirect(plugin: Entity, passage: Passage) -> None:
    passage.answer(plugin, settings_of(plugin).get("status_code", 301), "it redirects")


def _transformer(plugin: Entity, passage: Passage) -> None:
    settings = settings_of(plugin)
    actions = [action for action in settings.values() if isinstance(action, dict)]
    replace = settings.get("replace")
    path = str(replace.get("uri") or "") if isinstance(replace, dict) else ""
    if "$(" in path or any(action.get("querystring") for action in actions):
        _rewrites(plugin, passage)
    if path and "$(" not in path:
        passage.path = uri.escape(uri.octets(path))


def _lua(plugin: Entity, passage: Passage) -> None:
    settings = settings_of(plugin)
    if any(map(settings.get, ("functions", "rewrite", "access", "header_filter"))):
        passage.cannot_judge(plugin, f"{name_of(plugin)} runs Lua, which may answer")


def _bots(plugin: Entity, passage: Passage) -> None:
    if passage.request.header("user-agent"):
        passage.cannot_judge(plugin, "bot-detection may refuse this User-Agent")


def _session(plugin: Entity, passage: Passage) -> None:
    if passage.request.header("cookie"):
        passage.cannot_judge(plugin, "session may know the client by its cookie")


def _acme(plugin: Entity, passage: Passage) -> None:
    if passage.request.path.startswith("/.well-known/acme-challenge/"):
        passage.cannot_judge(plugin, "acme may answer this path")


_BEHAVIOURS: dict[str, Callable[[Entity, Passage], None]] = {
    "acl": _acl,
    "ip-restriction": _ip_restriction,
    "request-termination": _termination,
    "request-size-limiting": _size_limit,
    "cors": _cors,
    "redirect": _redirect,
    "request-transformer": _transformer,
    "pre-function": _lua,
    "post-function": _lua,
    "bot-detection": _bots,
    "session": _session,
    "acme": _acme,
}
_KNOWN = catalog.PASSING | catalog.AUTHENTICATION | catalog.BACKENDS | catalog.REWRITERS


def is_known(name: str) -> bool:
    return name in _KNOWN or name in _BEHAVIOURS
