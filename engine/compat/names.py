"""Names, tags, hosts and URL paths of the core entities, which Kong checks in code."""

import ipaddress
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from engine.compat.problem import Problem, error
from engine.compat.profile import Build
from engine.compat.quirks import is_legacy
from engine.compat.values import shown

Fault = Callable[[str], str]
"""Says what is wrong with a text, if anything."""

_NAME = re.compile(r"[A-Za-z0-9._~\x80-\U0010ffff-]*")
_TAG = re.compile(r"[^,/\x00-\x1f\x7f]*")
_HEADER = re.compile(r"[A-Za-z0-9_-]*")
_COOKIE = re.compile(r"""[^\x00-\x20\x7f()<>@,;:\\"/?={}\[\]]*""")
_LABEL = r"[A-Za-z0-9_-]*[A-Za-z0-9_]"
_HOSTNAME = re.compile(rf"(?>{_LABEL})(?:\.(?>{_LABEL}))*\.?")
_URL_PATH = re.compile(r"[A-Za-z0-9._~/%:@!$&'()*+,;=-]*")
_STRAY_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")


def _name(text: str) -> str:
    return "" if _NAME.fullmatch(text) else "may hold only letters, digits and . - _ ~"


def _tag(text: str) -> str:
    return "" if _TAG.fullmatch(text) else "must not hold a comma, a slash or a control character"


def _legacy_tag(text: str) -> str:
    return "must not hold a space" if " " in text else _tag(text)


def _cookie(text: str) -> str:
    return "" if _COOKIE.fullmatch(text) else "has a character that a cookie's name cannot hold"


def header(text: str) -> str:
    return "" if _HEADER.fullmatch(text) else "may hold only letters, digits, - and _"


def url(text: str) -> str:
    return "" if re.match(r"[A-Za-z0-9][\w+.-]*://[^/]", text) else "is not a full URL"


def url_path(text: str) -> str:
    if not _URL_PATH.fullmatch(text):
        return "has a character that must be percent-encoded"
    return "has a % that two hex digits do not follow" if _STRAY_PERCENT.search(text) else ""


def stray_percent(text: str) -> str:
    """Kong looks for one only in a route's path that has nothing but URL characters."""
    return url_path(text) if "%" in text and text[0] == "/" and _URL_PATH.fullmatch(text) else ""


@lru_cache(maxsize=4096)
def _address(text: str) -> tuple[str, bool] | None:
    """Whether it is an IP or a name, and whether it has a port."""
    if text.count(":") > 1:
        parts = re.fullmatch(r"\[(.*)\](?::(\d+))?", text)
        name, port = parts.groups() if parts else (text, None)
        kind = "ip" if _is_ip(name) else ""
    else:
        name, colon, port = text.partition(":")
        if colon and not (port.isascii() and port.isdigit()):
            return None
        if re.fullmatch(r"[\d.]+", name):
            quad = re.fullmatch(r"(\d{1,3}\.){3}\d{1,3}", name)
            kind = "ip" if quad and all(int(part) < 256 for part in name.split(".")) else ""
        else:
            kind = "name" if _HOSTNAME.fullmatch(name) else ""
    return (kind, bool(port)) if kind and float(port or 0) < 65536 else None


def _is_ip(text: str) -> bool:
    try:
        ipaddress.ip_network(text, strict=False)
    except ValueError:
        return False
    return True


def host(*, port: bool, ip: bool = True, wildcard: bool = False) -> Fault:
    def fault(text: str) -> str:
        if wildcard and not port and ("*" in text[1:-1] or text.count("*") > 1):
            return "may hold one *, at its start or its end"
        address = _address(text.replace("*", "any") if wildcard else text)
        if not address:
            return "is not a host name or an IP address" if ip else "is not a host name"
        if address[0] == "ip" and not ip:
            return "must be a name, not an IP address"
        return "must not have a port" if address[1] and not port else ""

    return fault


def network(text: str) -> str:
    is_netmask = "." in text.partition("/")[2]
    return "" if _is_ip(text) and not is_netmask else "is not an IP address or a CIDR range"


def faults_for(build: Build, entity_type: str) -> dict[str, Fault]:
    """By field. For a list it applies to each item, and for a mapping to each key."""
    any_sni = build.release >= (3, 7) and build.router_flavor != "traditional"
    by_type: dict[str, dict[str, Fault]] = {
        "services": {"name": _name, "host": host(port=False), "path": url_path},
        "routes": {
            "name": _name,
            "hosts": host(port=True, wildcard=True),
            "snis": host(port=False, ip=False, wildcard=any_sni),
            "headers": header,
            "sources": network,
            "destinations": network,
        },
        "upstreams": {
            "name": host(port=False, ip=False),
            "host_header": host(port=True),
            "hash_on_header": header,
            "hash_fallback_header": header,
            "hash_on_cookie": _cookie if build.release >= (3, 6) else header,
            "hash_on_cookie_path": url_path,
        },
        "targets": {"target": host(port=True)},
        "snis": {"name": host(port=False, ip=False, wildcard=True)},
        "plugins": {"instance_name": _name},
        "oauth2_credentials": {"redirect_uris": url},
        "filter_chains": {"name": _name},
    }
    return {"tags": _legacy_tag if is_legacy(build) else _tag, **by_type.get(entity_type, {})}


def text_problems(name: str, value: Any, fault: Fault, *, quote: bool = True) -> Iterator[Problem]:
    for item in value if type(value) in (list, dict) else (value,):
        text = item.get("ip") if type(item) is dict else item
        if type(text) is str and text and (why := fault(text)):
            said = f'"{shown(text)}" {why}' if quote else why
            yield error("invalid-value", name, said, "Correct the value.")
