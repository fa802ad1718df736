"""TLS contexts for the Admin API. They are costly to build, so a fleet shares them."""

import ssl
import tempfile
from functools import lru_cache
from pathlib import Path

from engine.errors import BadInput
from engine.fleet import Target
from engine.options import AdminOptions


def context_for(target: Target, options: AdminOptions) -> ssl.SSLContext:
    secure = (target.url or "").startswith("https:")
    trusted_path = target.tunnelled and not options.ca_cert
    verify = secure and not options.skip_verify and not trusted_path
    return build_context(verify, options.ca_cert, options.client_cert, options.client_key)


@lru_cache(maxsize=16)
def build_context(
    verify: bool, ca: str | None = None, cert: str | None = None, key: str | None = None
) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif ca is None:
        context.load_default_certs()
    else:
        try:
            context.load_verify_locations(cadata=ca)
        except (ssl.SSLError, ValueError, TypeError):
            hint = "Give --kong-admin-ca-cert-file a file that starts with BEGIN CERTIFICATE."
            raise BadInput("The Admin API's CA certificate is not PEM.", hint) from None
    if cert:
        _load_client_pair(context, cert, key or "")
    return context


def _load_client_pair(context: ssl.SSLContext, cert: str, key: str) -> None:
    # The ssl module reads a key only from a file.
    with tempfile.TemporaryDirectory() as private:
        pair = Path(private, "pair.pem")
        pair.write_text(f"{cert}\n{key}\n")
        try:
            context.load_cert_chain(pair, password="")
        except ssl.SSLError:
            raise BadInput(
                "The client certificate and key are not a matching pair.",
                "Give both as PEM, and the key without a passphrase.",
            ) from None
