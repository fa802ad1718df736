"""From flags, variables and the settings file to the engine's options."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import platformdirs
from click.core import ParameterSource

from engine.errors import BadInput
from engine.options import AdminOptions, ClusterOptions, KnownFleet, Options, RolloutOptions
from kongtui.settings import Settings, close_name, entry_values, read_settings, with_fleet
from kongtui.values import effect_kinds, header, probe, probes_in, split, text_of

Values = dict[str, Any]
_FOR_ANY_FLEET = (
    "kubeconfig",
    "state",
    "state_dir",
    "interval",
    "timeout",
    "read_only",
    "show_secrets",
)
_FOR_ONE_FLEET = {"fleet": "--fleet", "file": "-f", "sync": "--sync", "self_heal": "--self-heal"}
_PICK_PODS = ("context", "namespace", "all_namespaces", "selector", "kong_admin_svc")


def configure(context: click.Context, **fixed: bool) -> tuple[Options, Values]:
    """The engine's options, and every value of the command. `fixed` overrides some of them."""
    settings = read_settings(context.params.get("settings"))
    if context.params.get("all_fleets"):
        _forget_one_fleet(context)
    given: Values = with_fleet(settings, context) | fixed
    _choose_discovery(context, given)
    name = context.params.get("fleet")
    options = replace(
        _options(given, settings),
        name=name if name in settings.fleets else None,
        known=tuple(_known(settings, name, context, fixed) for name in settings.fleets),
        all_fleets=given.get("all_fleets", False),
        warning=close_name(settings, name),
    )
    return options, given


def _forget_one_fleet(context: click.Context) -> None:
    """A source that a variable or the settings give must not reach a fleet of the overview."""
    for key, option in _FOR_ONE_FLEET.items():
        if context.get_parameter_source(key) is ParameterSource.COMMANDLINE:
            raise click.UsageError(f"--all-fleets only reads, and {option} is for one fleet.")
        if key in context.params:
            context.params[key] = _unset(context.params[key])


def _known(
    settings: Settings, name: str, context: click.Context, fixed: dict[str, bool]
) -> KnownFleet:
    entry, typed = settings.fleets[name], context.params

    def options() -> Options:
        """Takes only the typed options that suit any fleet: not a token, and not a source."""
        given = {key: _unset(value) for key, value in typed.items() if key != "bake"}
        own = entry_values(settings, name, context, context.find_root().command)
        given |= {key: typed[key] for key in _FOR_ANY_FLEET} | own
        for key in _FOR_ANY_FLEET:
            if context.get_parameter_source(key) is not ParameterSource.DEFAULT:
                given[key] = typed[key]
        try:
            return replace(_options(given | fixed, settings), name=name)
        except click.UsageError as error:
            raise BadInput(f"{settings.path}: [fleets.{name}] {error.message}") from None

    def text(key: str) -> str | None:
        return str(entry[key]) if entry.get(key) else None

    urls = entry.get("kong-admin-url", [])
    return KnownFleet(
        name,
        options,
        urls=split(tuple(map(str, urls if isinstance(urls, list) else [urls]))),
        context=text("context"),
        namespace=text("namespace"),
        workload=text("fleet"),
        by_selector=bool(text("selector") or text("kong-admin-svc")),
        workspace=None if text("kong-workspace") == "default" else text("kong-workspace"),
        read_only=bool(entry.get("read-only")) and typed["read_only"] is not False,
    )


def _unset(value: object) -> object:
    return type(value)() if isinstance(value, tuple | bool) else None


def _options(given: Values, settings: Settings) -> Options:
    state_dir = given["state_dir"] or platformdirs.user_state_dir("kongtui")
    return Options(
        state_dir=Path(state_dir).expanduser(),
        urls=split(given["kong_admin_url"]),
        admin=_admin(given),
        cluster=ClusterOptions(
            kubeconfig=given["kubeconfig"] and os.path.expanduser(given["kubeconfig"]),
            context=given["context"],
            namespace=given["namespace"],
            all_namespaces=given["all_namespaces"],
            selector=given["selector"],
            service=given["kong_admin_svc"],
            port_names=split(given["kong_admin_svc_port_names"]) or ClusterOptions.port_names,
            tls_secret=given["kong_admin_tls_secret"],
        ),
        rollout=_rollout(given),
        sources=tuple(map(os.path.expanduser, given.get("file", ()))),
        fleet=given["fleet"],
        state=given["state"] or "auto",
        interval=given["interval"],
        timeout=given["timeout"],
        read_only=bool(given["read_only"]),
        read_only_contexts=frozenset()
        if given["read_only"] is False
        else settings.read_only_contexts,
        sync=given.get("sync", False),
        self_heal=given.get("self_heal", False),
        show_secrets=given["show_secrets"],
        ignore=settings.ignore.union(split(given["ignore"])),
        stand_ins=given.get("stand_ins", False),
    )


def _choose_discovery(context: click.Context, given: Values) -> None:
    """A flag beats a variable that was left in the shell, so a write goes where it was told to."""

    def typed(name: str) -> bool:
        return context.get_parameter_source(name) is ParameterSource.COMMANDLINE

    if typed("kong_admin_url"):
        if not split(given["kong_admin_url"]):
            raise click.UsageError("--kong-admin-url is empty.")
        if not typed("kong_admin_svc"):
            given["kong_admin_svc"] = None
    elif any(map(typed, _PICK_PODS)):
        given["kong_admin_url"] = ()
    if given["kong_admin_url"] and given["kong_admin_svc"]:
        raise click.UsageError("Give --kong-admin-url or --kong-admin-svc, not both.")
    if given["namespace"] and given["all_namespaces"]:
        raise click.UsageError("Give -n or -A, not both.")


def _admin(given: Values) -> AdminOptions:
    def inline_or_file(name: str) -> str | None:
        option, key = f"--kong-admin-{name}", "kong_admin_" + name.replace("-", "_")
        if given[key] and given[f"{key}_file"]:
            raise click.UsageError(f"Give {option} or {option}-file, not both.")
        path = given[f"{key}_file"]
        text = text_of(path, f"{option}-file") if path else given[key]
        if text is not None and not text.strip() and path:
            raise click.UsageError(f"{path}, given to {option}-file, is empty.")
        return str(text).strip() if text else None

    token = inline_or_file("token")
    if token and not (token.isascii() and token.isprintable()):
        raise click.UsageError("The Admin API token must be one line of ASCII text.")
    cert, key = inline_or_file("tls-client-cert"), inline_or_file("tls-client-key")
    if bool(cert) != bool(key):
        raise click.UsageError("A client certificate and its key must be given together.")
    # As in the controller, commas separate headers. Other commas belong to a value.
    parts = [p for text in given["kong_admin_header"] for p in re.split(r",(?=\s*[\w-]+:)", text)]
    return AdminOptions(
        token=token,
        headers=tuple(header(part, "--kong-admin-header") for part in parts if part.strip()),
        ca_cert=inline_or_file("ca-cert"),
        client_cert=cert,
        client_key=key,
        server_name=given["kong_admin_tls_server_name"],
        skip_verify=given["kong_admin_tls_skip_verify"],
        workspace=_workspace(given["kong_workspace"]),
    )


def _workspace(name: str | None) -> str | None:
    if name and not re.fullmatch(r"[\w~-][\w.~-]*", name):  # It becomes a part of every URL.
        raise click.UsageError("--kong-workspace takes a name: letters, digits and . _ ~ -")
    return name if name and name != "default" else None


def _rollout(given: Values) -> RolloutOptions:
    written = [text.strip() for text in given.get("probe", ())]
    probes = [probe(text) for text in written if text not in ("", "auto")]
    probes += probes_in(given["probes"]) if given.get("probes") else []
    return RolloutOptions(
        canary=not given.get("no_canary"),
        wave=given.get("wave"),
        bake=given.get("bake", 0.0),
        probes=tuple(probes),
        auto_probes="auto" in written,
        deny=effect_kinds(given.get("deny", ()), "--deny"),
        traffic_gate=given.get("traffic_gate"),
        expect=effect_kinds(given.get("expect", ()), "--expect"),
        proxy_port=given.get("proxy_port"),
        allow_deletes=given.get("allow_deletes", False),
        adopt=given.get("adopt", False),
        isolate=given.get("isolate", False),
        force=given.get("force", False),
    )
