"""What Kong Enterprise releases after 3.4 do differently with the same config.

The facts come from Kong's list of breaking changes, and from its published schemas.
"""

from collections.abc import Callable, Iterator
from typing import Any

from engine.compat import enterprise
from engine.compat.defaults import OMIT, value_at
from engine.compat.problem import Collector, dotted, warning
from engine.compat.profile import Release
from engine.config.finding import Finding
from engine.config.model import Config, Entity, Fields
from engine.config.values import texts

EARLIEST = (3, 4)

Changes = Iterator[tuple[str, str, str]]
"""The field, what changes, and what to do."""

_HIDE_CREDENTIALS = (
    *("basic-auth", "hmac-auth", "key-auth", "key-auth-enc", "konnect-application-auth"),
    *("ldap-auth", "ldap-auth-advanced", "oauth2", "oauth2-introspection", "openid-connect"),
    "vault-auth",
)
_RUNS_LUA = ("pre-function", "post-function", "exit-transformer")
_TLS_PROTOCOLS = ("https", "tls", "grpcs", "wss")
_VERIFY_FIELDS = ("ssl_verify", "tls_verify", "ssl_validate_certificate")
# Plugin -> the field that turns on the check of the certificate of a server that it calls.
_CALLS_OUT = {
    **dict.fromkeys(("ai-aws-guardrails", "ai-azure-content-safety", "aws-lambda"), "ssl_verify"),
    **dict.fromkeys(("header-cert-auth", "http-log", "mtls-auth", "tcp-log"), "ssl_verify"),
    **dict.fromkeys(("azure-functions", "forward-proxy"), "https_verify"),
    **dict.fromkeys(("ldap-auth", "ldap-auth-advanced"), "verify_ldap_host"),
    **dict.fromkeys(
        ("solace-consume", "solace-log", "solace-upstream"), "session.ssl_validate_certificate"
    ),
    "jwt-signer": "access_token_endpoints_ssl_verify",
    "openid-connect": "ssl_verify",
    "upstream-oauth": "client.ssl_verify",
}
_CAN_GO_WITHOUT_TLS: dict[str, Callable[[Fields], object]] = {
    "http-log": lambda config: str(config.get("http_endpoint")).startswith("http:"),
    "tcp-log": lambda config: not config.get("tls"),
    "ldap-auth": lambda config: not (config.get("ldaps") or config.get("start_tls")),
    "ldap-auth-advanced": lambda config: not (config.get("ldaps") or config.get("start_tls")),
}
_BODY_LIMITED = (
    *("ai-llm-as-judge", "ai-prompt-decorator", "ai-prompt-guard", "ai-prompt-template"),
    *("ai-proxy", "ai-proxy-advanced", "ai-request-transformer", "ai-response-transformer"),
    "ai-semantic-response-guard",
)
_TRUST = "Make sure that Kong trusts the server's CA, or set tls_certificate_verify=off."


def upgrade_findings(config: Config, old: Release, new: Release) -> tuple[Finding, ...]:
    """For the releases after `old`, up to `new`. Pass the config as written, with its defaults."""
    collector = Collector(config)
    for release, changes in _BY_RELEASE.items():
        since = "from Kong Enterprise {}.{}".format(*release)
        for entity in config if old < release <= new else ():
            if entity.type in ("services", "routes", "plugins", "partials"):
                found = changes(entity, _plugin(entity), _config(entity))
                collector.add(
                    entity,
                    (warning("upgrade", at, f"{text} {since}", fix, "") for at, text, fix in found),
                )
    return collector.findings()


def _plugin(entity: Entity) -> str:
    return str(entity.fields.get("name")) if entity.type == "plugins" else ""


def _config(entity: Entity) -> Fields:
    config = entity.fields.get("config")
    return config if isinstance(config, dict) else {}


def _new_default(config: Fields, path: str, was: object, now: object) -> Changes:
    if value_at(config, tuple(path.split("."))) is OMIT:
        text = f"is not set, and its default is {now} instead of {was}"
        yield f"config.{path}", text, f"Set it to {was} to keep the old behaviour."


def _in_3_5(_: Entity, plugin: str, config: Fields) -> Changes:
    if plugin == "session":
        yield from _new_default(config, "read_body_for_logout", "true", "false")


def _in_3_6(_: Entity, plugin: str, config: Fields) -> Changes:
    if plugin == "azure-functions":
        text = "no longer adds the request's path to the function's URL"
        yield "", text, "Make sure that the function does not need the path."
    elif plugin == "saml":
        text = "runs earlier, with priority 1010,"
        yield "", text, "Make sure that no plugin relies on running before it."


def _in_3_10(_: Entity, plugin: str, config: Fields) -> Changes:
    if plugin in ("ai-proxy", "ai-request-transformer", "ai-response-transformer"):
        model = "model" if plugin == "ai-proxy" else "llm.model"
        yield from _new_default(config, f"{model}.options.max_tokens", 256, "no limit")
    elif plugin == "opentelemetry":
        yield from _new_default(config, "queue.max_batch_size", 1, 200)
    elif plugin == "service-protection":
        text = "runs after the rate limiting plugins, and not before them,"
        yield "", text, "Check its limits: it no longer counts the requests that they refuse."
    elif plugin == "ai-rate-limiting-advanced":
        for path, provider in _records(config.get("llm_providers"), "config.llm_providers"):
            for name in ("limit", "window_size"):
                if isinstance(provider.get(name), int | float):
                    yield f"{path}.{name}", "must be a list", "Put the number in [ ]."


def _in_3_12(entity: Entity, plugin: str, _: Fields) -> Changes:
    if plugin == "kafka-consume" and "service" in entity.fields:
        yield "service", "is set, but the plugin does not run on a service", "Put it on a route."


def _in_3_13(_: Entity, plugin: str, config: Fields) -> Changes:
    if plugin in _BODY_LIMITED:
        yield from _new_default(config, "max_request_body_size", 8192, 1048576)


def _in_3_14(entity: Entity, plugin: str, config: Fields) -> Changes:
    if entity.type == "routes" and "protocols" not in entity.fields:
        text = "is not set, so the route takes only HTTPS, and answers 426 to HTTP,"
        yield "protocols", text, "Write `protocols: [http, https]` to keep taking HTTP."
    if plugin in _HIDE_CREDENTIALS:
        yield from _new_default(config, "hide_credentials", "false", "true")
    if plugin == "hmac-auth" and not texts(config.get("algorithms")):
        text = "is not set, so clients that sign with hmac-sha1 are refused"
        hint = f"Have them use one of {', '.join(enterprise.HMAC_ALGORITHMS)}, or list hmac-sha1."
        yield "config.algorithms", text, hint
    if plugin in _RUNS_LUA:
        text = "runs Lua in a stricter sandbox, with no network access,"
        yield "", text, "Test the code on that release, and see untrusted_lua in kong.conf."
    yield from _certificate_checks(entity, plugin, config)


def _certificate_checks(entity: Entity, plugin: str, config: Fields) -> Changes:
    """From 3.14, Kong checks the certificates of the servers that it calls."""
    settings: dict[str, Any] = {}
    if entity.type == "services" and entity.fields.get("protocol") in _TLS_PROTOCOLS:
        settings["tls_verify"] = entity.fields.get("tls_verify")
    if plugin in _CALLS_OUT and not _CAN_GO_WITHOUT_TLS.get(plugin, lambda _: False)(config):
        field = _CALLS_OUT[plugin]
        settings[f"config.{field}"] = value_at(config, tuple(field.split(".")), None)
    for path, record in _records(config, "config"):
        if record.get("ssl") is True:  # Redis, Postgres or Kafka.
            settings[f"{path}.ssl_verify"] = record.get("ssl_verify")
        elif record.get("ssl") is not False and "." in path:
            settings |= {f"{path}.{n}": record[n] for n in _VERIFY_FIELDS if n in record}
    for path, value in settings.items():
        if value is None:
            yield path, "is not set, so the server's certificate is checked", _TRUST
        elif value is False:
            yield path, "is false, which is refused", f"Remove it. {_TRUST}"


def _records(value: Any, path: str) -> Iterator[tuple[str, Fields]]:
    if isinstance(value, dict):
        yield path, value
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _records(item, dotted(path, name))


_BY_RELEASE: dict[Release, Callable[[Entity, str, Fields], Changes]] = {
    (3, 5): _in_3_5,
    (3, 6): _in_3_6,
    (3, 10): _in_3_10,
    (3, 12): _in_3_12,
    (3, 13): _in_3_13,
    (3, 14): _in_3_14,
}
