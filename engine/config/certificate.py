"""What is in a certificate: its names, its issuer and when it expires."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from engine.config.mask import is_reference
from engine.config.model import Entity

if TYPE_CHECKING:
    from cryptography import x509

DAY = 86_400
SOON = 14 * DAY
"""A certificate with less time left than this gets a warning."""
TYPES = ("certificates", "ca_certificates")
PEM_FIELDS = ("cert", "cert_alt")
_NAMES_SHOWN = 3
_BEGIN = "-----BEGIN CERTIFICATE-----"


@dataclass(frozen=True)
class Certificate:
    names: tuple[str, ...]
    """The hosts that it is for or, if it lists none, its subject."""
    issuer: str
    starts: float
    ends: float
    digest: str
    is_ca: bool
    public_key: object

    @property
    def title(self) -> str:
        return title_of(self.names)

    def summary(self, now: float) -> str:
        return f"{self.title} (issued by {self.issuer}, {time_left(self.ends, now)})"


def title_of(names: tuple[str, ...]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")


def days_left(ends: float, now: float) -> int:
    """Negative once it has expired."""
    return math.floor((ends - now) / DAY)


def time_left(ends: float, now: float) -> str:
    seconds = abs(ends - now)
    unit, size = next(
        ((u, s) for u, s in (("day", DAY), ("hour", 3600)) if seconds >= s), ("minute", 60)
    )
    number = int(seconds // size)
    span = f"{number:,} {unit}{'' if number == 1 else 's'}"
    return f"{span} left" if ends >= now else f"expired {span} ago"


def end_date(ends: float) -> str:
    return f"{datetime.fromtimestamp(ends, UTC):%Y-%m-%d %H:%M} UTC"


def certificate_in(value: Any) -> Certificate | None:
    """The first certificate of a PEM text. None for a vault reference, or anything else."""
    return _read(value) if isinstance(value, str) and value and not is_reference(value) else None


def certificate_of(entity: Entity | None) -> Certificate | None:
    return certificate_in(entity.fields.get("cert")) if entity and entity.type in TYPES else None


def instead_of_pem(value: Any) -> Any:
    """A line for people in place of a certificate's text. Any other value stays as it is."""
    if not (isinstance(value, str) and _BEGIN in value and (found := certificate_in(value))):
        return value
    chain = f", with a chain of {more}" if (more := value.count(_BEGIN) - 1) else ""
    return f"<{found.title}, until {end_date(found.ends)}, SHA-256 {found.digest[:8]}{chain}>"


@lru_cache(maxsize=4096)
def _read(pem: str) -> Certificate | None:
    # Imported here because it is slow to load, and most configs have no certificate.
    from cryptography import x509
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.hashes import SHA256

    try:
        cert = x509.load_pem_x509_certificate(pem.encode())
    except (ValueError, x509.InvalidVersion):
        return None
    # OpenSSL is more lenient about these, so what cannot be read is left to the gateway.
    try:
        extensions = [extension.value for extension in cert.extensions]
        is_ca = any(isinstance(e, x509.BasicConstraints) and e.ca for e in extensions)
    except (ValueError, x509.DuplicateExtension, x509.UnsupportedGeneralNameType):
        extensions, is_ca = [], True
    try:
        public_key = cert.public_key()
    except (ValueError, UnsupportedAlgorithm):
        public_key = None
    try:
        subject, issuer = _common_name(cert.subject), _common_name(cert.issuer)
        issuer = "itself" if cert.subject == cert.issuer else issuer
    except (ValueError, TypeError):
        subject = issuer = "an unreadable name"
    hosts = [
        str(name.value)
        for extension in extensions
        if isinstance(extension, x509.SubjectAlternativeName)
        for name in extension
        if isinstance(name, x509.DNSName | x509.IPAddress)
    ]
    return Certificate(
        names=tuple(hosts or [subject]),
        issuer=issuer,
        starts=cert.not_valid_before_utc.timestamp(),
        ends=cert.not_valid_after_utc.timestamp(),
        digest=cert.fingerprint(SHA256()).hex(),
        is_ca=is_ca,
        public_key=public_key,
    )


def _common_name(name: "x509.Name") -> str:
    from cryptography.x509.oid import NameOID

    for oid in (NameOID.COMMON_NAME, NameOID.ORGANIZATION_NAME):
        for attribute in name.get_attributes_for_oid(oid):
            return str(attribute.value)
    return name.rfc4514_string() or "no name"
