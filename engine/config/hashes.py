"""Credentials as Kong stores them."""

import base64
import hashlib
import re
from functools import lru_cache

from engine.config.model import Config, Entity

HASHED_FIELD = {"basicauth_credentials": "password", "oauth2_credentials": "client_secret"}
PASSWORD_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
"""SHA-1 or, on Kong Enterprise from 3.14 and in FIPS mode, SHA-256."""
_PBKDF2 = "$pbkdf2-sha512$i=10000,l=32$"
_SALT = re.compile(re.escape(_PBKDF2) + r"([A-Za-z0-9+/]{22})\$")


def basic_auth_hash(password: str, consumer_id: str, like: object = None) -> str:
    """With the algorithm that made the hash `like`, and SHA-1 if there is none."""
    algorithm = hashlib.sha256 if isinstance(like, str) and len(like) == 64 else hashlib.sha1
    return algorithm((password + consumer_id).encode()).hexdigest()


def stored_form(secret: str, credential: Entity, config: Config) -> str:
    """What Kong would hold for `secret` in this credential, with its salt if it has one."""
    if credential.type == "basicauth_credentials":
        key = str(credential.fields.get("consumer"))
        consumer = config.of("consumers").get(key)
        like = credential.fields.get("password") if credential.hashed else config.password_hash
        return basic_auth_hash(secret, consumer.id if consumer else key, like)
    found = _SALT.match(str(credential.fields.get("client_secret")))
    own_salt = hashlib.sha256(credential.id.encode()).digest()[:16]
    return _pbkdf2(secret, base64.b64decode(found[1] + "==") if found else own_salt)


@lru_cache(maxsize=4096)
def _pbkdf2(secret: str, salt: bytes) -> str:
    digest = hashlib.pbkdf2_hmac("sha512", secret.encode(), salt, 10000, 32)
    return _PBKDF2 + "$".join(base64.b64encode(b).decode().rstrip("=") for b in (salt, digest))
