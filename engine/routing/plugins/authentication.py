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
from engine.routing.plugins import Settings, name_of, settings_of
from engine.routing.plugins.catalog import CREDENTIALS, EXTERNAL_AUTHENTICATION
from engine.routing.plugins.passage import Passage
from engine.routing.request import Request

_BASIC = re.compile(r"[Bb]asic\s*(.+)")
_BEARER = re.compile(r"[Bb]earer\s+(.+)")
_HEADERS = ("proxy-authorization", "authorization")
_TOKEN_PLACES = (*_HEADERS, "access_token", "id_token")
_KEYS = ("key-auth", "key-auth-enc")
# With no credential, these refuse with a 401 or send the client to a login page.
_MAY_REDIRECT = ("openid-connect", "saml")


class _Login(NamedTuple):
    ok: bool
    consumer: str | None = None
    reason: str = "it has no credential"


class KeyPlace(NamedTuple):
    name: str
    in_query: bool


def key_places(plugin: Entity) -> list[KeyPlace]:
    """Where a plugin looks for a key, in order. Empty for a plugin that takes no keys."""
    settings = settings_of(plugin)
    return [
        KeyPlace(name, field == "key_in_query")
        for name in texts(settings.get("key_names", ["apikey"]))
        for field in ("key_in_header", "key_in_query")
        if settings.get(field) is not False and name_of(plugin) in _KEYS
    ]


def authenticate(plugin: Entity, passage: Passage) -> None:
    name, settings = name_of(plugin), settings_of(plugin)
    if passage.request.method == "OPTIONS" and settings.get("run_on_preflight") is False:
        return
    anonymous = settings.get("anonymous")
    if anonymous and passage.authenticated:
        return
    if name == "oauth2" and re.search(r"/oauth2/(token|authorize)/?$", passage.request.path):
        passage.cannot_judge(plugin, "oauth2 answers this path by itself")
        return
    principals = settings.get("principals")
    if isinstance(principals, dict) and principals.get("enabled"):
        passage.cannot_judge(plugin, f"{name} asks Kong Identity who is let in")
    login = _presented(name, plugin, passage) or _assumed(name, passage)
    reads_body = name in ("oauth2", "oauth2-introspection") or any(
        map(settings.get, ("key_in_body", "tokens_in_body"))
    )
    if not login.ok and reads_body and passage.request.has_body:
        passage.doubts.append(f"{name} may find a credential in the body")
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
    if request.consumer and not consumer:
        return _Login(False, reason=f"the config has no consumer {request.consumer}")
    if request.consumer:
        return _Login(False, reason=f"{request.consumer} has no {name} credential")
    return _Login(False)


def _presented(name: str, plugin: Entity, passage: Passage) -> _Login | None:
    """None if the request holds nothing that this plugin reads."""
    settings, request = settings_of(plugin), passage.request
    if name in _KEYS:
        return _key(name, plugin, passage)
    if name == "basic-auth":
        return _basic(passage)
    if name == "jwt":
        return _jwt(settings, passage)
    # A setting can name one more header or argument, as in `access_token_request_header`.
    named = [text.partition(":")[0] for v in settings.values() for text in texts(v) or [str(v)]]
    places = named if name in ("mtls-auth", "header-cert-auth") else [*named, *_TOKEN_PLACES]
    places += ["cookie"] if name in _MAY_REDIRECT else []
    carries = any(request.header(place) or place in request.arguments for place in places)
    if request.consumer or not (carries or (name == "mtls-auth" and request.has_certificate)):
        return None
    passage.doubts.append(f"the credential for {name} cannot be verified here")
    return _Login(True)


def _key(name: str, plugin: Entity, passage: Passage) -> _Login | None:
    settings, request = settings_of(plugin), passage.request
    hides = settings.get("hide_credentials", passage.kong.hides_credentials)
    for key_name, in_query in key_places(plugin):
        values = request.arguments.get(key_name, ()) if in_query else request.header(key_name)
        if len(values) > 1:
            return _Login(False, reason="it has two keys")
        if not values or values[0] is None:
            continue
        if hides and key_name in request.arguments:
            pairs = (passage.query or "").split("&")
            kept = [p for p in pairs if unquote_plus(p.partition("=")[0]) != key_name]
            passage.query = "&".join(kept) or None
            if len(kept) > 1:
                passage.doubts.append(f"{name} may reorder the query as it removes the key")
        logins = passage.consumers.logins(CREDENTIALS[name])
        if (credential := logins.get(uri.readable(values[0]))) is None:
            in_a_vault = passage.kong.enterprise and any(map(is_reference, logins))
            if name != "key-auth" or settings.get("identity_realms") or in_a_vault:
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
