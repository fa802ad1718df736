"""The options, in the groups that commands share. Each has a KONGTUI_* variable."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from kongtui.values import Duration, Lines, Listed, Source

F = TypeVar("F", bound=Callable[..., Any])
_FILE = click.Path(dir_okay=False)


def flag(*names: str, help: str, **more: Any) -> Callable[[F], F]:
    name = next(name for name in names if name.startswith("--"))[2:].partition("/")[0]
    variable = name.upper().replace("-", "_")
    variables = [f"KONGTUI_{variable}"]
    if name.startswith("kong-"):
        variables.append(f"CONTROLLER_{variable}")
    return click.option(*names, envvar=variables, help=help, **more)


def group(*flags: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(command: F) -> F:
        for one in reversed(flags):
            command = one(command)
        return command

    return apply


def _many(metavar: str) -> dict[str, Any]:
    return {"multiple": True, "type": Listed(), "metavar": metavar}


def _pem(name: str, what: str) -> Callable[[F], F]:
    return group(
        flag(f"--kong-admin-{name}", metavar="PEM", help=f"{what}."),
        flag(f"--kong-admin-{name}-file", type=_FILE, help="The same, from a file."),
    )


finding: Callable[[Any], Any] = group(
    flag("--fleet", metavar="NAME", help="Which fleet: from the settings file or the cluster."),
    flag("--kong-admin-url", **_many("A,B"), help="Admin API URLs, instead of Kubernetes."),
    flag("--kubeconfig", metavar="FILE", help="Default: as kubectl."),
    flag("--context", metavar="NAME", help="Default: the current context."),
    flag("-n", "--namespace", metavar="NAME", help="Look only in this namespace."),
    flag("-A", "--all-namespaces", is_flag=True, help="Look in every namespace, or fail."),
    flag("-l", "--selector", metavar="LABELS", help="Make one fleet of the pods that match."),
    flag("--kong-admin-svc", metavar="NS/NAME", help="Make one fleet of a Service's endpoints."),
    flag("--kong-admin-svc-port-names", **_many("A,B"), help="Default: admin-tls,kong-admin-tls."),
    flag("--kong-admin-token", metavar="TOKEN", help="Sent as Kong-Admin-Token."),
    flag("--kong-admin-token-file", type=_FILE, help="The same, from a file."),
    flag(
        "--kong-admin-header",
        multiple=True,
        type=Lines(),
        metavar="NAME:VALUE",
        help="A header for every Admin API request.",
    ),
    _pem("ca-cert", "The CA to trust, instead of the system's"),
    _pem("tls-client-cert", "A client certificate"),
    _pem("tls-client-key", "Its key"),
    flag("--kong-admin-tls-secret", metavar="NS/NAME", help="Read both from this Secret."),
    flag("--kong-admin-tls-server-name", metavar="NAME", help="The name to verify."),
    flag("--kong-admin-tls-skip-verify", is_flag=True, help="Trust any certificate."),
    flag("--kong-workspace", metavar="NAME", help="A workspace of Kong Enterprise."),
    flag("--state", type=click.Choice(["local", "cluster"]), help="Where history is kept."),
    flag("--state-dir", type=click.Path(file_okay=False), help="The folder of local history."),
    flag("--settings", type=_FILE, help="The file that names fleets."),
    flag("--interval", type=Duration(), default="3", help="Seconds between polls. Default: 3."),
    flag("--timeout", type=Duration(), default="10", help="Seconds for a request. Default: 10."),
    flag("--read-only/--no-read-only", default=None, help="Send nothing but GET."),
    flag("--ignore", **_many("RULE"), help="Leave out this rule's warnings and notes. Repeats."),
    flag("--show-secrets", is_flag=True, help="Do not mask secrets in diffs and exports."),
)


def output_as(*more: str) -> Callable[[Any], Any]:
    choices = click.Choice(["table", "json", *more])
    return flag("-o", "--output", type=choices, default="table", help="Default: table.")


output = output_as()

against: Callable[[Any], Any] = flag(
    "--against", **_many("3.4,3.9-postgres,FILE"), help="Use these profiles, and no gateway."
)

stand_ins: Callable[[Any], Any] = flag(
    "--stand-ins", is_flag=True, help="Make up values for DECK_ variables that are not set."
)

deny: Callable[[Any], Any] = flag(
    "--deny",
    **_many("KINDS"),
    help="Refuse a change with this impact on requests, such as exposed,unrouted.",
)

source: Callable[[Any], Any] = flag(
    "-f",
    "--file",
    multiple=True,
    type=Source(),
    metavar="SOURCE",
    help="A file, a folder, - for stdin, configmap:NS/NAME or secret:NS/NAME. Repeats.",
)

adopt: Callable[[Any], Any] = flag(
    "--adopt", is_flag=True, help="Take over entities in a database that clash with the config."
)

isolate: Callable[[Any], Any] = flag(
    "--isolate", is_flag=True, help="Hold back what an error touches, and push the rest."
)

at: Callable[[Any], Any] = flag(
    "--at", metavar="TIME", help="The config that the fleet ran then, such as 02:14 or 2h."
)

all_fleets: Callable[[Any], Any] = flag(
    "--all-fleets", is_flag=True, help="Every fleet of the settings file, and of --context A,B."
)

force: Callable[[Any], Any] = flag(
    "--force", is_flag=True, help="Go on under another controller, or if a config cannot be saved."
)

staging: Callable[[Any], Any] = group(
    flag("--no-canary", is_flag=True, help="Do not send to one gateway per profile first."),
    flag(
        "--wave", type=click.IntRange(1), metavar="N", help="Gateways at once. Default: a quarter."
    ),
    flag("--bake", type=Duration(zero=True), default="0", help="Watch each stage this long."),
    flag(
        "--probe",
        multiple=True,
        type=Lines(),
        metavar="PROBE",
        help="'[METHOD ][https://][HOST]/PATH=STATUS[; NAME: VALUE]': "
        "a request that updated gateways must pass. `auto` takes them from the impact.",
    ),
    flag(
        "--traffic-gate/--no-traffic-gate",
        default=None,
        help="Roll back if real requests get worse during the bake, which is then 15s by default.",
    ),
    flag("--expect", **_many("KINDS"), help="Impact that the gate must accept, such as unrouted."),
    flag("--probes", type=_FILE, help="A file with a probe on each line."),
    flag("--proxy-port", type=click.IntRange(1, 65535), metavar="PORT", help="Where to probe."),
    flag("--allow-deletes", is_flag=True, help="Allow an empty or much smaller config."),
    adopt,
)

self_heal: Callable[[Any], Any] = flag(
    "--self-heal", is_flag=True, help="Overwrite drift too, after saving it."
)

confirming: Callable[[Any], Any] = group(
    flag("-y", "--yes", is_flag=True, help="Do not ask."),
    flag("-m", "--message", default="", metavar="TEXT", help="Why, for the history."),
)

writing: Callable[[Any], Any] = group(
    flag("--gateway", **_many("NAME"), help="Only these gateways. Repeats."),
    confirming,
    flag("--resume", is_flag=True, help="End the pause that is in the way."),
    flag("--keep-paused", is_flag=True, help="Write to a paused fleet, and leave it paused."),
    force,
)

editing: Callable[[Any], Any] = group(deny, source, confirming, force, staging, output, finding)
