"""What Kong's own plugins can do to a request's fate. Any other plugin may do anything."""

from engine.routing.kong import Kong


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


CREDENTIALS = {
    "key-auth": "keyauth_credentials",
    "key-auth-enc": "keyauth_enc_credentials",
    "basic-auth": "basicauth_credentials",
    "hmac-auth": "hmacauth_credentials",
    "jwt": "jwt_secrets",
    "oauth2": "oauth2_credentials",
}
"""Authentication plugins whose credentials are in the config, each with their type."""

EXTERNAL_AUTHENTICATION = _names("""
    ldap-auth ldap-auth-advanced openid-connect mtls-auth header-cert-auth jwt-signer saml
    oauth2-introspection vault-auth konnect-application-auth ai-mcp-oauth2
""")
AUTHENTICATION = EXTERNAL_AUTHENTICATION | CREDENTIALS.keys()
GUARDS = AUTHENTICATION | _names("acl ip-restriction request-termination")

BACKENDS = _names("""
    aws-lambda azure-functions ai-proxy ai-proxy-advanced kafka-upstream kafka-consume confluent
    confluent-consume solace-upstream solace-consume
""")
"""They call a backend of their own, in place of the service."""

REWRITERS = _names("""
    request-transformer-advanced route-transformer-advanced route-by-header canary grpc-gateway
    grpc-web degraphql forward-proxy
""")
"""They refuse nothing, but may change where a request goes."""

AFTER_AN_ANSWER = _names("""
    prometheus statsd statsd-advanced datadog zipkin opentelemetry app-dynamics file-log http-log
    tcp-log udp-log syslog loggly kafka-log solace-log response-transformer correlation-id cors
    response-transformer-advanced post-function
""")
"""They work on the response or the log, so they run even if an earlier plugin has answered."""

PASSING = AFTER_AN_ANSWER - {"cors", "post-function"} | _names("""
    rate-limiting rate-limiting-advanced response-ratelimiting graphql-rate-limiting-advanced
    ai-rate-limiting-advanced service-protection proxy-cache
    proxy-cache-advanced graphql-proxy-cache-advanced upstream-timeout upstream-oauth
    tls-handshake-modifier tls-metadata-headers websocket-size-limit metering-and-billing
""")
"""They pass a request on unchanged, if it is within its limits and not in a cache."""

# Only a 3.x gateway reports priorities, and only for the plugins that it has.
_PRIORITIES = {
    "pre-function": 1000000,
    "zipkin": 100000,
    "bot-detection": 2500,
    "cors": 2000,
    "session": 1900,
    "acme": 1705,
    "oauth2-introspection": 1700,
    "mtls-auth": 1600,
    "jwt": 1450,
    "oauth2": 1400,
    "vault-auth": 1350,
    "key-auth": 1250,
    "key-auth-enc": 1250,
    "ldap-auth": 1200,
    "ldap-auth-advanced": 1200,
    "basic-auth": 1100,
    "openid-connect": 1050,
    "hmac-auth": 1030,
    "jwt-signer": 1020,
    "ai-mcp-oauth2": 1015,
    "saml": 1010,
    "header-cert-auth": 1009,
    "request-validator": 999,
    "grpc-gateway": 998,
    "ip-restriction": 990,
    "konnect-application-auth": 960,
    "request-size-limiting": 951,
    "acl": 950,
    "opa": 920,
    "rate-limiting": 910,
    "rate-limiting-advanced": 910,
    "response-ratelimiting": 900,
    "route-by-header": 850,
    "request-transformer-advanced": 802,
    "request-transformer": 801,
    "response-transformer": 800,
    "route-transformer-advanced": 780,
    "response-transformer-advanced": 800,
    "redirect": 779,
    "aws-lambda": 750,
    "azure-functions": 749,
    "proxy-cache": 100,
    "proxy-cache-advanced": 100,
    "prometheus": 13,
    "http-log": 12,
    "statsd": 11,
    "datadog": 10,
    "file-log": 9,
    "udp-log": 8,
    "tcp-log": 7,
    "loggly": 6,
    "syslog": 4,
    "grpc-web": 3,
    "request-termination": 2,
    "correlation-id": 1,
    "post-function": -1000,
}
_BEFORE_3 = {
    "acme": 1007,
    "jwt": 1005,
    "oauth2": 1004,
    "key-auth": 1003,
    "ldap-auth": 1002,
    "basic-auth": 1001,
    "hmac-auth": 1000,
    "rate-limiting": 901,
}
UNKNOWN_PRIORITY = 10_000
"""Before every guard, so that a plugin which may answer first is always seen."""


def priorities(kong: Kong) -> dict[str, int]:
    """Plugins with greater ones run first."""
    reported = {name: priority for name, priority in kong.priorities if priority is not None}
    return _PRIORITIES | (_BEFORE_3 if kong.release < (3, 0) else {}) | reported
