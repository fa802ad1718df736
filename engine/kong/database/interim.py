"""Temporary versions of a row. All are tagged as ours, so any later plan fixes them."""

import hashlib
from datetime import UTC, datetime

from engine.config.kinds import ROUTE_MATCHERS
from engine.kong.database.layout import Group, Layout
from engine.kong.tables import Row

_NO_DOMAIN = ".kongtui.invalid"
_NO_SOURCE = "255.255.255.255"
_NAMES = ("name", "username", "custom_id", "prefix", "instance_name", "client_id")


def parked(route: Row, layout: Layout) -> Row:
    """A route that exists, so that plugins can be put on it, but that no request can match."""
    host = route["id"] + _NO_DOMAIN
    protocols = layout.protocols("routes", route)
    matchers: Row
    if route.get("expression"):
        matchers = {"expression": f'net.protocol == "{host}"'}
    elif protocols & {"tcp", "tls", "udp", "tls_passthrough"}:
        matchers = {"sources": [{"ip": _NO_SOURCE}]}
        if "tls_passthrough" in protocols:
            matchers["snis"] = [host]
    else:
        # A client can send any Host, but no path goes on after its end.
        matchers = {"hosts": [host], "paths": ["/$parked" if layout.legacy_paths else "~/$parked"]}
    return layout.tagged({k: v for k, v in route.items() if k not in ROUTE_MATCHERS} | matchers)


def is_parked(route: Row) -> bool:
    matcher = route.get("expression") or route.get("hosts") or route.get("sources")
    return _NO_DOMAIN in str(matcher) or _NO_SOURCE in str(matcher)


def with_placeholders(
    entity_type: str, row: Row, groups: list[Group], layout: Layout
) -> Row | None:
    """The row with placeholders for unique values that others need. None if it cannot have any.

    An API key cannot, because anyone who guessed the placeholder would be let in.
    """
    aside = dict(row)
    for name, *others in groups:
        if entity_type == "ca_certificates":
            aside[name] = _placeholder_ca(row["id"])
        elif not others and (name in _NAMES or entity_type == "jwt_secrets"):
            aside[name] = f"kongtui-{row['id']}"
        else:
            return None
    return layout.tagged(aside)


def _placeholder_ca(row_id: str) -> str:
    """A CA whose public key is a hash. It has no private key, so it cannot sign anything."""
    seed = hashlib.sha256(row_id.encode()).digest()
    # Slow to import, and seldom needed.
    from cryptography import x509
    from cryptography.hazmat.primitives.asymmetric.ed25519 import (
        Ed25519PrivateKey,
        Ed25519PublicKey,
    )
    from cryptography.hazmat.primitives.serialization import Encoding

    name = x509.Name.from_rfc4514_string(f"CN=kongtui-{row_id}")
    certificate = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(Ed25519PublicKey.from_public_bytes(seed))
        .serial_number(1)
        .not_valid_before(datetime(2000, 1, 1, tzinfo=UTC))
        .not_valid_after(datetime(2999, 1, 1, tzinfo=UTC))
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .sign(Ed25519PrivateKey.from_private_bytes(seed), None)
    )
    return certificate.public_bytes(Encoding.PEM).decode()
