"""The options, in the groups that commands share. Each has a KONGTUI_* variable."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import click

from kongtui.help import ADMIN, FLEET, GENERAL, ROLLOUT, Option
from kongtui.values import Duration, Lines, Listed, Source

F = TypeVar("F", bound=Callable[..., Any])
_FILE = click.Path(dir_okay=False)


def flag(*names: str, help: str, **more: Any) -> Callable[[F], F]:
    name = next(name for name in names if name.startswith("--"))[2:].partition("/")[0]
    variable = name.upper().replace("-", "_")
    variables = [f"KONGTUI_{variable}"]
    if name.startswith("kong-"):
        variables.append(f"CONTROLLER_{variable}")
    return click.option(*names, cls=Option, envvar=variables, help=help, **more)


_Flag = Callable[..., Callable[[Any], Any]]
_fleet: _Flag = partial(flag, section=FLEET)
_admin: _Flag = partial(flag, section=ADMIN)
_general: _Flag = partial(flag, section=GENERAL)
_rollout: _Flag = partial(flag, section=ROLLOUT)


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
        _admin(f"--kong-admin-{name}", metavar="PEM", help=f"{what}."),
        _admin(f"--kong-admin-{name}-file", type=_FILE, help="The same, from a file."),
    )


finding: Callable[[Any], Any] = group(
    _fleet("--fleet", metavar="NAME", help="A fleet in the settings file or in the cluster."),
    _fleet("--kong-admin-url", **_many("A,B"), help="Use these Admin APIs, and not Kubernetes."),
    _fleet("--kubeconfig", metavar="FILE", help="Default: the same as for kubectl."),
    _fleet("--context", metavar="NAME", help="Default: the kubeconfig's current context."),
    _fleet("-n", "--namespace", metavar="NAME", help="Look only in this namespace."),
    _fleet(
        "-A",
        "--all-namespaces",
        is_flag=True,
        help="Look in every namespace. Fail if that is not allowed.",
    ),
    _fleet("-l", "--selector", metavar="LABELS", help="The pods with these labels are the fleet."),
    _fleet("--kong-admin-svc", metavar="NS/NAME", help="This Service's pods are the fleet."),
    _fleet(
        "--kong-admin-svc-port-names",
        **_many("A,B"),
        help="That Service's Admin API port. Default: admin-tls,kong-admin-tls.",
    ),
    _fleet("--kong-workspace", metavar="NAME", help="A workspace of Kong Enterprise."),
    _admin("--kong-admin-token", metavar="TOKEN", help="Sent as the Kong-Admin-Token header."),
    _admin("--kong-admin-token-file", type=_FILE, help="The same, from a file."),
    _admin(
        "--kong-admin-header",
        multiple=True,
        type=Lines(),
        metavar="NAME:VALUE",
        help="A header for every Admin API request. Can be repeated.",
    ),
    _pem("ca-cert", "The CA to trust, instead of the system's"),
    _pem("tls-client-cert", "A client certificate"),
    _pem("tls-client-key", "The client certificate's key"),
    _admin(
        "--kong-admin-tls-secret",
        metavar="NS/NAME",
        help="Read the client certificate and its key from this Secret.",
    ),
    _admin(
        "--kong-admin-tls-server-name",
        metavar="NAME",
        help="The name to expect in the server's certificate.",
    ),
    _admin("--kong-admin-tls-skip-verify", is_flag=True, help="Trust any server certificate."),
    _general("--state", type=click.Choice(["local", "cluster"]), help="Where history is kept."),
    _general("--state-dir", type=click.Path(file_okay=False), help="The folder of local history."),
    _general("--settings", type=_FILE, help="The settings file, which names fleets."),
    _general("--interval", type=Duration(), default="3", help="Time between polls. Default: 3s."),
    _general("--timeout", type=Duration(), default="10", help="For one request. Default: 10s."),
    _general("--read-only/--no-read-only", default=None, help="Send only GET requests."),
    _general(
        "--ignore", **_many("RULE"), help="Hide this rule's warnings and notes. Can be repeated."
    ),
    _general("--show-secrets", is_flag=True, help="Do not mask secrets in diffs and exports."),
)


def output_as(*more: str) -> Callable[[Any], Any]:
    choices = click.Choice(["table", "json", *more])
    return flag(
        "-o", "--output", type=choices, default="table", help="The output format. Default: table."
    )


output = output_as()

against: Callable[[Any], Any] = flag(
    "--against",
    **_many("A,B"),
    help="Use these Kong versions instead of gateways, such as 3.4,3.9-postgres. "
    "A file from `kongtui profile` works too.",
)

stand_ins: Callable[[Any], Any] = flag(
    "--stand-ins", is_flag=True, help="Use dummy values for DECK_ variables that are not set."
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
    help="The config: a file, a folder, - for stdin, configmap:NS/NAME or secret:NS/NAME. "
    "Can be repeated.",
)

adopt: Callable[[Any], Any] = flag(
    "--adopt",
    is_flag=True,
    help="Take over other people's database entities that conflict with the config.",
)

isolate: Callable[[Any], Any] = flag(
    "--isolate", is_flag=True, help="Hold back the parts that have errors, and push the rest."
)

at: Callable[[Any], Any] = flag(
    "--at",
    metavar="TIME",
    help="The config that the fleet ran at that time, such as 02:14, or 2h for two hours ago.",
)

all_fleets: Callable[[Any], Any] = flag(
    "--all-fleets",
    is_flag=True,
    help="Show every fleet of the settings file, and of --context A,B.",
)

force: Callable[[Any], Any] = flag(
    "--force",
    is_flag=True,
    help="Write even if a controller manages the fleet, or if the current config cannot be saved.",
)

staging: Callable[[Any], Any] = group(
    _rollout(
        "--no-canary",
        is_flag=True,
        help="Skip the first stage, which updates one gateway of each kind.",
    ),
    _rollout(
        "--wave",
        type=click.IntRange(1),
        metavar="N",
        help="Gateways in each stage. Default: a quarter of the fleet.",
    ),
    _rollout(
        "--bake",
        type=Duration(zero=True),
        default="0",
        help="Watch each stage this long, such as 30s, before the next.",
    ),
    _rollout(
        "--probe",
        multiple=True,
        type=Lines(),
        metavar="PROBE",
        help="A request that each updated gateway must pass, such as shop.example/orders=200 or "
        "'POST https://shop.example/cart=201; apikey: KEY'. "
        "`auto` takes probes from the change's impact. Can be repeated.",
    ),
    _rollout("--probes", type=_FILE, help="A file with a probe on each line."),
    _rollout(
        "--proxy-port",
        type=click.IntRange(1, 65535),
        metavar="PORT",
        help="The port for probes. Default: the one that the gateway reports.",
    ),
    _rollout(
        "--traffic-gate/--no-traffic-gate",
        default=None,
        help="Roll back if real requests get worse during the bake. The default bake is then 15s.",
    ),
    _rollout(
        "--expect",
        **_many("KINDS"),
        help="Impact that the traffic gate must accept, such as unrouted.",
    ),
    flag("--allow-deletes", is_flag=True, help="Allow an empty or much smaller config."),
    adopt,
)

self_heal: Callable[[Any], Any] = flag(
    "--self-heal",
    is_flag=True,
    help="Also overwrite changes made outside kongtui. They are saved in history first.",
)

confirming: Callable[[Any], Any] = group(
    flag("-y", "--yes", is_flag=True, help="Do not ask for confirmation."),
    flag("-m", "--message", default="", metavar="TEXT", help="The reason, for the history."),
)

writing: Callable[[Any], Any] = group(
    flag("--gateway", **_many("NAME"), help="Write only to these gateways. Can be repeated."),
    confirming,
    flag("--resume", is_flag=True, help="If a pause blocks this, end the pause."),
    flag("--keep-paused", is_flag=True, help="Write to a paused fleet, and leave it paused."),
    force,
)

editing: Callable[[Any], Any] = group(deny, source, confirming, force, staging, output, finding)
