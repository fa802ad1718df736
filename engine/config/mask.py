"""The mask, and how to recognise a secret by its name or by its form."""

import re
from collections.abc import Iterator
from functools import lru_cache

Span = tuple[int, int]

MASK = "<masked-secret>"
CHANGED_MASK = "<masked-secret, changed>"

_SECRET_NAME = re.compile(
    r"(password|passwd|passphrase|secret|token|authorization|(api|access|private|secret)key"
    r"|secret_(id|v1)|access_key_id|service_account_json|authorization_value|auth_nonce|client_jwk"
    r"|(^|[_-])(key|auth|pass|credentials?|signature))s?$",
    re.IGNORECASE,
)
_VAULT_REFERENCE = re.compile(r"\{vault://[^{}\s]+\}")
_INLINE = re.compile(
    # In `host:8080/a@b` the part after the colon is a port.
    r"""://[^\s/:@"']{0,256}:(?![0-9]+/)(?P<password>[^\s"']{1,512})@"""
    r"""|[?&](?P<name>[\w-]{1,40})=(?P<query>[^\s&#"']+)"""
    r"|\b(?:Bearer|Basic)\ (?P<token>(?=[A-Za-z]*[0-9=._-])[\w.~+/=-]{12,})"
    r"|PRIVATE\ KEY-----(?P<pem>[^-]+)"
)


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def sounds_secret(variable: str) -> bool:
    return any(is_secret_name(word) or word == "WEBHOOK" for word in variable.upper().split("_"))


def is_secret_header(name: str) -> bool:
    return len(name) < 100 and (is_secret_name(name) or name.lower() in ("cookie", "set-cookie"))


def is_reference(text: str) -> bool:
    """Whether it is a vault reference. That says where a secret is, and is not secret."""
    return text[:1] == "{" and bool(_VAULT_REFERENCE.fullmatch(text))


def inline_secrets(text: str) -> Iterator[Span]:
    """Where text has a URL's password or token, an HTTP credential, or a private key."""
    for found in _INLINE.finditer(text):
        part = found.lastgroup or 0
        if part != "query" or is_secret_name(found["name"]):
            yield found.span(part)


def hide(text: str, spans: list[Span]) -> str:
    parts, done = list[str](), 0
    for start, end in sorted(spans):
        if end > start >= done:
            parts += text[done:start], MASK
        done = max(done, end) if end > start else done
    return "".join([*parts, text[done:]]) if parts else text
