"""What the authentication plugins make of a request."""

import base64
import binascii
import json
import re
from typing import NamedTuple
from urllib.parse import unquote_plus

from engine.config.mask import is_reference
from engine.config.model import Entity
from engine.config.values import texts
from engine.routing import uri
from engine.routing.catalog import CREDENTIALS, EXTERNAL_AUTHENTICATION
from engine.routing.passage import Passage, Settings, settings_of
from engine.routing.request import Request

_BASIC = re.compile(r"[Bb]asic\s*(.+)")
_BEARER = re.compile(r"[Bb]earer\s+(.+)")
_HEADERS = ("proxy-authorization", "authorization")
_SKIP_PREFLIGHTS = ("key-auth", "key-auth-enc", "jwt", "vault-auth", "oauth2-introspection")
# With no credential, these refuse with a 401 or send the client to a login page.
_MAY_REDIRECT = ("openid-connect", "saml")


class _Login(NamedTuple):
    ok: bool
    consumer: str | None = None
    reason: str = "it has no credential"


def key_names(settings: Settings) -> list[str]:
    return texts(settings.get("key_names", ["apikey"]))


def authenticate(plugin: Entity, passage: Passage) -> None:
    name, settings = str(plugin.fields.get("name")), settings_of(plugin)
    preflight = passage.request.method == "OPTIONS" and name in _SKIP_PREFLIGHTS
    if preflight and settings.get("run_on_preflight") is False:
        return
    anonymous = settings.get("anonymous")
    if anonymous and passage.authenticated:
        return
    if name == "oauth2" and re.search(r"/oauth2/(token|authorize)/?$", passage.request.path):
        passage.cannot_judge(plugin, "oauth2 answers this path by itself")
        return
    login = _presented(name, plugin, passage) or _assumed(name, passage)
    if login.ok:
        passage.consumer, passage.authenticated = login.consumer, True
    elif not anonymous:
        passage.answer(plugin, 401, login.reason)
        if name in _MAY_REDIRECT:
            passage.doubts.append(f"{name} may redirect to a login page instead of answering 401")
    elif consumer := passage.consumers.find(str(anonymous)):
        passage.consumer = consumer.key
    else:
        passage.consumer = None
        passage.cannot_judge(plugin, f"the anonymous consumer of {name} is not in the config")
    if name == "jwt-signer" and settings.get("access_token_optional"):
        passage.cannot_judge(plugin, "jwt-signer may let a request with no token through")


def _assumed(name: str, passage: Passage) -> _Login:
    """For a request that is said to come from a consumer."""
    request, consumers = passage.request, passage.consumers
    consumer = consumers.find(request.consumer) if request.consumer else None
    if name in EXTERNAL_AUTHENTICATION:
        if not request.consumer:
            return _Login(False)
        passage.doubts.append(f"{name} decides outside Kong's config who is let in")
        return _Login(True, consumer.key if consumer else None)
    if request.credentials is not None:
        held = (consumers.accepting(c) for c in request.credentials if c.type == CREDENTIALS[name])
        own = next(filter(None, held), None)
    else:
        owned = consumers.credentials.get(consumer.key, ()) if consumer else ()
        own = next((c for c in owned if c.type == CREDENTIALS[name]), None)
    if own:
        return _Login(True, consumers.key_of(own))
    if request.consumer:
        return _Login(False, reason=f"{request.consumer} has no such credential")
    return _Login(False)


def _presented(name: str, plugin: Entity, passage: Passage) -> _Login | None:
    """None if the request holds nothing that this plugin reads."""
    settings, request = settings_of(plugin), passage.request
    if name in ("key-auth", "key-auth-enc"):
        return _key(name, settings, passage)
    if name == "basic-auth":
        return _basic(passage)
    if name == "jwt":
        return _jwt(settings, passage)
    if name in ("mtls-auth", "header-cert-auth"):
        header = str(settings.get("certificate_header_name") or "")
        carries = bool(request.header(header))
    else:
        names = (*_HEADERS, "cookie") if name in _MAY_REDIRECT else _HEADERS
        carries = any(map(request.header, (*names, "access_token")))
        carries = carries or not request.arguments.keys().isdisjoint(("access_token", "id_token"))
    if not carries or request.consumer:
        return None
    passage.doubts.append(f"the credential for {name} cannot be verified here")
    return _Login(True)


def _key(name: str, settings: Settings, passage: Passage) -> _Login | None:
    request = passage.request
    for key_name in key_names(settings):
        values: tuple[str | None, ...] = ()
        if settings.get("key_in_header") is not False:
            values = request.header(key_name)
        if not values and settings.get("key_in_query") is not False:
            values = request.arguments.get(key_name, ())
        if len(values) > 1:
            return _Login(False, reason="it has two keys")
        if not values or values[0] is None:
            continue
        if settings.get("hide_credentials") and key_name in request.arguments:
            pairs = (passage.query or "").split("&")
            kept = [p for p in pairs if unquote_plus(p.partition("=")[0]) != key_name]
            passage.query = "&".join(kept) or None
            if len(kept) > 1:
                passage.doubts.append(f"{name} may reorder the query as it removes the key")
        logins = passage.consumers.logins(CREDENTIALS[name])
        if (credential := logins.get(uri.readable(values[0]))) is None:
            if name != "key-auth" or settings.get("identity_realms"):
                passage.doubts.append(f"{name} may know keys that are not in the config")
            return _Login(False, reason="no consumer has that key")
        if credential.fields.get("ttl"):
            passage.doubts.append("the key has a ttl, and may have expired")
        return _Login(True, passage.consumers.key_of(credential))
    return None


def basic_login(header: str) -> tuple[str, str] | None:
    found = _BASIC.search(header)
    try:
        decoded = base64.b64decode(found[1] + "==").decode() if found else ""
    except ValueError:
        return None
    user, colon, password = decoded.partition(":")
    return (user, password) if user and colon else None


def _basic(passage: Passage) -> _Login | None:
    consumers = passage.consumers
    given = [values[0] for values in map(passage.request.header, _HEADERS) if values]
    logins = list(filter(None, map(basic_login, given)))
    for user, password in logins:
        if credential := consumers.logins("basicauth_credentials").get(user):
            if consumers.has_password(credential, password):
                return _Login(True, consumers.key_of(credential))
            stored = str(credential.fields.get("password"))
            if is_reference(stored) or (credential.hashed and len(stored) != 40):
                passage.doubts.append("the password is stored in a form that cannot be compared")
            return _Login(False, reason="the password is wrong")
    return _Login(False, reason="no consumer has that username") if logins else None


def _tokens(settings: Settings, request: Request) -> list[str]:
    found = [
        value
        for name in texts(settings.get("uri_param_names", ["jwt"]))
        for value in request.arguments.get(name, ())
        if value
    ]
    for name in texts(settings.get("cookie_names")):
        cookies = "; ".join(request.header("cookie"))
        found += re.findall(rf"(?:^|;\s*){re.escape(name)}=([^;]+)", cookies)
    for name in texts(settings.get("header_names", ["authorization"])):
        found += [m[1] for value in request.header(name) if (m := _BEARER.search(value))]
    return found


def _jwt(settings: Settings, passage: Passage) -> _Login | None:
    tokens = _tokens(settings, passage.request)
    if not tokens:
        return None
    try:
        head, claims = (
            json.loads(base64.urlsafe_b64decode(part + "==")) for part in tokens[0].split(".")[:2]
        )
        issuer = (head | claims).get(settings.get("key_claim_name", "iss"))
    except (ValueError, TypeError, AttributeError, binascii.Error, RecursionError):
        return _Login(False, reason="its token is not a JWT")
    credential = passage.consumers.logins("jwt_secrets").get(str(issuer))
    if credential is None:
        return _Login(False, reason="no consumer has the token's key")
    passage.doubts.append("the token's signature and dates are not verified here")
    return _Login(True, passage.consumers.key_of(credential))
