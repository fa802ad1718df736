"""The rules that Kong keeps in Lua functions, and that its schemas therefore do not show."""

import re
import warnings
from datetime import UTC, datetime
from functools import lru_cache
from urllib.parse import urljoin, urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from engine.simulator.rules import quoted
from engine.simulator.walker import is_vault_reference
from engine.simulator.wire import Row

_HOST = r"(?:[\w-]+(?:\.[\w-]+)*\.?|\[?[0-9a-fA-F:]*:[0-9a-fA-F:]*:[0-9a-fA-F:.]*\]?)"
_HTTP_MATCHERS = ("methods", "hosts", "headers", "paths")
_STREAM_MATCHERS = ("sources", "destinations")
MATCHERS = (*_HTTP_MATCHERS, *_STREAM_MATCHERS, "snis")


def name(text: str) -> str | None:
    if re.search(r"[^A-Za-z0-9._~\x80-\U0010ffff-]", text):
        accepted = "the only accepted ascii characters are alphanumerics or ., -, _, and ~"
        return f"invalid value '{text}': {accepted}"
    return None


def tag(text: str, *, spaces: bool) -> str | None:
    if re.search(r"[\x00-\x1f,/\x7f]", text) or (" " in text and not spaces):
        expected = "expected printable ascii (except `,` and `/`) or valid utf-8 sequences"
        return f"invalid tag '{text}': {expected}"
    return None


def host(text: str) -> str | None:
    if re.fullmatch(_HOST, text, re.ASCII):
        return None
    return "must not have a port" if target(text) is None else f"invalid value: {text}"


def target(text: str) -> str | None:
    valid = re.fullmatch(_HOST + r"(?::\d+)?", text, re.ASCII)
    return None if valid else "Invalid target; not a valid hostname or ip address"


def route_host(text: str) -> str | None:
    return target(text.replace("*", "any")) and f"invalid hostname: {text}"


def upstream_name(text: str) -> str | None:
    if re.fullmatch(r"(\d+\.){3}\d+", text):
        return f"Invalid name ('{text}'); no ip addresses allowed"
    return host(text)


def oauth2_grants(config: Row) -> str | None:
    grants = ("authorization_code", "implicit_grant", "client_credentials", "password_grant")
    names = [f"enable_{grant}" for grant in grants]
    if any(config[name] for name in names):
        return None
    return f"at least one of these fields must be true: {', '.join(names)}"


def url_fields(url: str) -> Row:
    try:
        parts = urlsplit(url)
        port = parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        return {}
    address = re.sub(r"^.*@|:\d*$", "", parts.netloc).strip("[]") or None
    path = parts.path or None
    return {"protocol": parts.scheme or "http", "host": address, "port": port, "path": path}


def looks_like_regex(path: str) -> bool:
    """How Kong 2.8 tells a regex from a prefix."""
    return not re.fullmatch(r"[a-zA-Z0-9._~/%-]*", path)


def regex_of(path: str, *, tilde: bool) -> str | None:
    if tilde:
        return path[1:] if path.startswith("~") else None
    return path if looks_like_regex(path) else None


@lru_cache(maxsize=65536)
def pcre(pattern: str) -> re.Pattern[str]:
    """Python's nearest equal of a PCRE pattern. Unicode and POSIX classes become `\\w`."""
    flags = re.IGNORECASE if "(?i)" in pattern else re.NOFLAG
    pattern = re.sub(r"\(\?<(?=\w)", "(?P<", pattern.replace("(?i)", "").replace(r"\z", r"\Z"))
    with warnings.catch_warnings(action="ignore"):
        return re.compile(re.sub(r"\\p\{\w+\}|\[:[a-z]+:\]", r"\\w", pattern), flags)


def normalized(path: str) -> str:
    """With dot segments resolved, and percent signs only where they are needed."""

    def plain(escape: re.Match[str]) -> str:
        character = chr(int(escape[1], 16))
        return character if re.fullmatch(r"[A-Za-z0-9._~-]", character) else escape[0].upper()

    path = re.sub(r"%([0-9A-Fa-f]{2})", plain, path)
    return urljoin("http://kong", path).removeprefix("http://kong") if "/." in path else path


def route_path(path: str, *, tilde: bool) -> str | None:
    if broken := re.search(r"%(?![0-9A-Fa-f]{2}).{0,2}", path):
        return f"invalid url-encoded value: '{broken[0]}'"
    if tilde and not path.startswith("~") and normalized(path) != path:
        return f"non-normalized path, consider use '{normalized(path)}' instead"
    if (pattern := regex_of(path, tilde=tilde)) is not None:
        try:
            pcre(pattern)
        except re.error as error:
            return f"invalid regex: '{pattern}' (PCRE returned: {error.msg})"
    return None


def route(row: Row, flavor: str) -> str | None:
    protocols, used = row["protocols"], [name for name in MATCHERS if row.get(name)]
    failed = "Router Expression failed validation: "
    if row.get("expression"):
        return f"{failed}cannot set 'expression' with {quoted(used)}" if used else None
    web = protocols[0].startswith(("http", "grpc"))
    if stray := [name for name in (_STREAM_MATCHERS if web else _HTTP_MATCHERS) if name in used]:
        return f"cannot set '{stray[0]}' when 'protocols' is {quoted(protocols)}"
    if not used:
        names = quoted((*(_HTTP_MATCHERS if web else _STREAM_MATCHERS), "snis"))
        return f"must set one of {names} when 'protocols' is '{max(protocols)}'"
    for path in row.get("paths") or ():
        if flavor != "traditional" and path.startswith("~"):
            for piece in re.findall(r"\\.|\(\?<?[=!]", path):
                if piece[0] == "(":
                    return f"{failed}look-around is not supported"
                if piece[1] in "123456789":
                    return f"{failed}backreferences are not supported"
    return None


def certificate(pem: str) -> str | None:
    try:
        x509.load_pem_x509_certificate(pem.encode())
    except ValueError:
        return "invalid certificate: x509.new: not enough data"
    return None


def _public_half(pem: str) -> object:
    key = serialization.load_pem_private_key(
        pem.encode(), None, unsafe_skip_rsa_key_validation=True
    )
    return key.public_key()


def private_key(pem: str) -> str | None:
    try:
        _public_half(pem)
    except (ValueError, TypeError):
        return "invalid key: pkey.new:load_key: unsupported"
    return None


def key_pair(row: Row) -> str | None:
    if is_vault_reference(row["cert"]) or is_vault_reference(row["key"]):
        return None
    public = x509.load_pem_x509_certificate(row["cert"].encode()).public_key()
    return None if public == _public_half(row["key"]) else "certificate does not match key"


def authority(row: Row) -> str | None:
    cert = x509.load_pem_x509_certificate(row["cert"].encode())
    if cert.not_valid_after_utc < datetime.now(UTC):
        return 'certificate expired, "Not After" time is in the past'
    if not any(isinstance(e.value, x509.BasicConstraints) and e.value.ca for e in cert.extensions):
        return (
            'certificate does not appear to be a CA because it is missing the "CA" basic constraint'
        )
    return None


def digest(pem: str) -> str:
    return x509.load_pem_x509_certificate(pem.encode()).fingerprint(hashes.SHA256()).hex()
