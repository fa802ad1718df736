"""Certificates and their keys: whether Kong can load them, and when they end."""

import re
from dataclasses import replace
from functools import lru_cache
from typing import Any

from engine.compat.problem import Problem, Problems, error
from engine.compat.values import is_vault_reference
from engine.config.certificate import PEM_FIELDS, SOON, certificate_in, end_date
from engine.config.finding import Finding
from engine.config.kinds import kind_of
from engine.config.model import Config, Fields

_RULE = "invalid-certificate"
# PEM, or a JSON Web Key.
_KEY_START = re.compile(r'-----BEGIN [A-Z ]+-----\s*\n|^\s*\{\s*"')


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and value != "" and not is_vault_reference(value)


@lru_cache(maxsize=4096)
def _key_fault(pem: str, cert: str | None) -> str:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    try:
        key = load_pem_private_key(pem.encode(), None, unsafe_skip_rsa_key_validation=True)
    except UnsupportedAlgorithm:
        return ""
    except TypeError:
        return "is protected by a passphrase"
    except ValueError:
        return "" if pem.lstrip().startswith("{") else "is not a PEM private key"
    owner = certificate_in(cert)
    if owner and owner.public_key and owner.public_key != key.public_key():
        return "does not belong to the certificate"
    return ""


def _unreadable(fields: Fields, name: str) -> list[Problem]:
    if not _is_text(fields.get(name)) or certificate_in(fields[name]):
        return []
    hint = "Give the whole PEM text, with its line breaks."
    return [error(_RULE, name, "is not a PEM certificate", hint, "")]


def check_certificate(fields: Fields) -> Problems:
    problems = []
    for cert, key in (("cert", "key"), ("cert_alt", "key_alt")):
        problems += _unreadable(fields, cert)
        pem = fields[cert] if _is_text(fields.get(cert)) else None
        if _is_text(fields.get(key)) and (fault := _key_fault(fields[key], pem)):
            hint = "Give the certificate's own private key, as PEM text with no passphrase."
            problems.append(error(_RULE, key, fault, hint, ""))
    main, other = certificate_in(fields.get("cert")), certificate_in(fields.get("cert_alt"))
    if main and other and main.public_key and type(main.public_key) is type(other.public_key):
        text = "has the same type of key as cert"
        problems.append(error(_RULE, "cert_alt", text, "Pair an RSA key with an ECDSA key.", ""))
    return problems


def check_ca(fields: Fields) -> Problems:
    cert = certificate_in(fields.get("cert"))
    if not cert:
        return _unreadable(fields, "cert")
    if fields["cert"].count("-----BEGIN CERTIFICATE-----") > 1:
        return [error(_RULE, "cert", "holds several certificates", "List each on its own.", "")]
    if not cert.is_ca:
        return [error(_RULE, "cert", "is not marked as a CA", "Give the issuer's certificate.", "")]
    return ()


def check_jwt(fields: Fields) -> Problems:
    """Kong reads a key in several formats, so only text that is in none of them is refused."""
    key = fields.get("rsa_public_key")
    if not str(fields.get("algorithm")).startswith(("RS", "PS")) or not isinstance(key, str):
        return ()
    if not key or _KEY_START.search(key):
        return ()
    hint = "Give the whole PEM text, with its line breaks."
    return [error(_RULE, "rsa_public_key", "is not a PEM key", hint, "")]


def expiry_findings(config: Config, now: float) -> tuple[Finding, ...]:
    """Certificates that have ended or end within two weeks. Kong refuses a CA that has ended."""
    found = []
    for entity in (*config.of("ca_certificates").values(), *config.of("certificates").values()):
        for name in PEM_FIELDS:
            cert = certificate_in(entity.fields.get(name))
            if not cert or cert.ends > now + SOON:
                continue
            kind, expired = kind_of(entity.type).singular, cert.ends < now
            verb = "expired" if expired else "expires"
            text = f"{kind} {cert.summary(now)} {verb} on {end_date(cert.ends)}"
            finding = config.finding(
                "warning", "certificate-expiry", entity, name, text, "Renew it."
            )
            if expired and entity.type == "ca_certificates":
                hint = "Renew or remove it: Kong refuses an expired CA."
                finding = replace(finding, severity="error", hint=hint)
            found.append(replace(finding, entity=f"{kind} {cert.title}"))
    return tuple(found)
