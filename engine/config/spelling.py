"""The rewrites that Kong itself makes when it loads a config: URLs, targets and old paths."""

import ipaddress
import re
from urllib.parse import unquote

from engine.config.model import Fields

URL = re.compile(
    r"(?P<protocol>[A-Za-z][\w+.-]*)://(?:(?P<login>[^/?#]*)@)?"
    r"(?:\[(?P<ipv6>[^\]/]+)\]|(?P<host>[^/?#:]+))(?::(?P<port>[0-9]{1,9}))?"
    r"(?P<path>/[^?#;]*)?(?P<rest>[?#;].*)?",
    re.DOTALL,
)
_TARGET_PORT = 8000
_TARGET = re.compile(r"(\[[^\]]*\]|[^:]*)(?::([0-9]{1,5}))?")
_IPV4 = re.compile(r"[0-9]{1,3}(\.[0-9]{1,3}){3}")
PLAIN_PATH = re.compile(r"[A-Za-z0-9._~/%-]*")
"""Kong 2 takes any other path for a regex."""
_ESCAPES = re.compile(r"(?:%[0-9A-Fa-f]{2})+")
_RESERVED = "!*'();:@&=+$,/?%#[]"
_REGEX_SIGNS = ".^-{}\\|"


def url_fields(url: re.Match[str]) -> Fields:
    protocol = url["protocol"]
    port = int(url["port"] or (443 if protocol == "https" else 80))
    fields = {"protocol": protocol, "host": url["host"] or url["ipv6"], "port": port}
    return fields | {"path": url["path"]} if url["path"] else fields


def full_target(target: str) -> str:
    """As a database gateway stores it: with a port, and an IP address in one fixed form."""
    found = _TARGET.fullmatch(target)
    host, port = (found[1], int(found[2] or _TARGET_PORT)) if found else (target, _TARGET_PORT)
    if _IPV4.fullmatch(host):
        host = ".".join(str(int(part)) for part in host.split("."))
    elif ":" in host:
        try:
            host = f"[{ipaddress.IPv6Address(host.strip('[]')).exploded}]"
        except ValueError:
            return target
    return f"{host}:{port}"


def is_address(target: str) -> bool:
    """Whether a target is an IP address, and not a host name."""
    try:
        ipaddress.ip_address(target.rpartition(":")[0].strip("[]"))
    except ValueError:
        return False
    return True


def migrated_path(path: str) -> str:
    """A path as Kong 2 reads it, in the spelling of Kong 3."""
    if not PLAIN_PATH.fullmatch(path):
        return "~" + _decoded(path, _REGEX_SIGNS)
    path = _decoded(path, "")
    if not path.startswith("/"):
        return path
    kept: list[str] = []
    *segments, last = path[1:].split("/")
    for segment in (*segments, last):
        if segment == "..":
            del kept[-1:]
        elif segment not in ("", "."):
            kept.append(segment)
    return "/" + "/".join([*kept, ""] if last in ("", ".", "..") else kept)


def _decoded(path: str, escaped: str) -> str:
    def decode(found: re.Match[str]) -> str:
        try:
            text = unquote(found[0], errors="strict")
        except UnicodeDecodeError:
            return found[0].upper()
        return "".join(
            f"%{ord(c):02X}" if c in _RESERVED else f"\\{c}" if c in escaped else c for c in text
        )

    return _ESCAPES.sub(decode, path)
