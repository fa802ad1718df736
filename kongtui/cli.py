"""The command line. Work is imported only when it is run, so that --help is quick."""

import errno
import os
import sys
from collections.abc import Awaitable, Callable
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import click

from engine.errors import BadInput, KongtuiError
from kongtui import flags, hints, process
from kongtui.flags import flag
from kongtui.help import Group
from kongtui.output import fail, output_failed
from kongtui.values import Duration, Lines, Listed, RevisionNumber, Source

if TYPE_CHECKING:
    from kongtui.call import Call

INTERRUPTED = 130
_OUTPUT_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EPIPE)


def _run(command: Callable[["Call"], Awaitable[bool]], **fixed: bool) -> None:
    """Exit with 1 if the command says that all is not well."""
    from kongtui.call import perform

    context = click.get_current_context()
    context.exit(0 if perform(command, context, **fixed) else 1)


def _console(**fixed: bool) -> None:
    from kongtui.configure import configure
    from tui.app import run_console

    options, _ = configure(click.get_current_context(), **fixed)
    run_console(process.with_terminal(options))


@click.group(
    cls=Group,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
@click.version_option(package_name="kongtui", prog_name="kongtui")
@flags.source
@flag(
    "--sync",
    is_flag=True,
    help="Auto-sync: refill empty gateways, and roll out each change of the source.",
)
@flags.self_heal
@flags.finding
@flags.staging
@flags.isolate
@flags.deny
@flags.force
@flags.all_fleets
def kongtui(**_: Any) -> None:
    """See a fleet of Kong Gateways, and push, pause or revert its config.

    With no command, kongtui opens the console on the current kubeconfig context. To try it with no
    Kong, run `kongtui demo`.

    Write options after the command. Each option also has an environment variable: --state-dir is
    KONGTUI_STATE_DIR. The options below are for the console.
    """
    context = click.get_current_context()
    if not context.invoked_subcommand:
        _console()
    elif any(
        context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE
        for name in context.params
    ):
        command = context.invoked_subcommand
        raise BadInput(
            "Options must come after the command.", f"Write `kongtui {command} OPTIONS`."
        )


@kongtui.command()
@flags.source
@flags.all_fleets
@flags.finding
def watch(**_: Any) -> None:
    """Open the console, read-only."""
    _console(read_only=True)


@kongtui.command()
@flag(
    "--gateways",
    type=click.IntRange(1, 5000),
    default=5,
    metavar="N",
    help="How many gateways. Default: 5.",
)
@flag("--serve", is_flag=True, help="Only run the fleet, and print its URLs.")
@flag("--interval", type=Duration(), default="1", help="Time between polls. Default: 1s.")
def demo(gateways: int, serve: bool, interval: float) -> None:
    """Open the console on a simulated fleet. Nothing is saved."""
    from pathlib import Path

    from engine.options import Options
    from kongtui.demo import run_demo

    options = Options(state_dir=Path(), interval=interval)
    run_demo(gateways, serve, options if serve else process.with_terminal(options))


@kongtui.command()
@flags.source
@flags.all_fleets
@flags.output
@flags.finding
def status(all_fleets: bool, **_: Any) -> None:
    """Show each gateway's version, health and sync state."""
    from kongtui import overview, reading

    _run(overview.status if all_fleets else reading.status)


@kongtui.command()
@flag("--window", type=Duration(), default="5", help="How long to count. Default: 5s.")
@flag(
    "--gateway",
    multiple=True,
    type=Listed(),
    metavar="NAME",
    help="Only these gateways. Can be repeated.",
)
@flags.output
@flags.finding
def traffic(**_: Any) -> None:
    """Show each route's requests, errors and latency.

    The figures come from Kong's Prometheus plugin.
    """
    from kongtui.traffic import traffic

    _run(traffic, read_only=True)


@kongtui.command()
@flags.source
@flags.against
@flag("--strict", is_flag=True, help="Exit with 1 on warnings too.")
@flags.stand_ins
@flags.adopt
@flags.output_as("github")
@flags.finding
def check(**_: Any) -> None:
    """Check that a config works on every gateway.

    It also warns where Kong versions would behave differently. Without -f, it checks what the
    fleet runs now. With --against, it needs no gateway.

    \b
    kongtui check -f kong.yaml
    kongtui check -f kong/ --against 3.4,3.9
    """
    from kongtui.reading import check

    _run(check)


@kongtui.command()
@click.argument("sides", nargs=-1, metavar="[A [B]]")
@flags.at
@flags.source
@flag(
    "--base",
    multiple=True,
    type=Source(),
    metavar="SOURCE",
    help="Compare -f with this source. Needs --against.",
)
@flags.against
@flags.stand_ins
@flags.deny
@flags.adopt
@flags.output_as("markdown")
@flags.finding
def diff(**_: Any) -> None:
    """Show what a push would change, or compare two configs.

    A and B can each be a gateway, a revision, `now`, a time such as @02:14, or FLEET:REVISION.

    \b
    kongtui diff -f kong.yaml   what a push would change
    kongtui diff GATEWAY        one gateway against the others
    kongtui diff 12             revision 12 against what runs now
    kongtui diff 11 12          two revisions
    """
    from kongtui.diff import diff

    _run(diff)


@kongtui.command()
@click.argument("words", nargs=-1, metavar="[METHOD] URL")
@flag(
    "-H",
    "--header",
    multiple=True,
    type=Lines(),
    metavar="'NAME: VALUE'",
    help="A request header. Can be repeated.",
)
@flag("--consumer", metavar="NAME", help="The request has this consumer's credentials.")
@flag("--client-ip", metavar="ADDRESS", help="The address that the request comes from.")
@flag(
    "--requests",
    metavar="FILE",
    help="A file with a request on each line: METHOD URL[; NAME: VALUE]...",
)
@flags.source
@flag(
    "--revision",
    type=RevisionNumber(),
    metavar="N",
    help="Use this revision. Default: what runs now.",
)
@flags.at
@flag("--gateway", multiple=True, type=Listed(), metavar="NAME", help="Only these gateways.")
@flags.against
@flags.stand_ins
@flag("--history", is_flag=True, help="List the revisions in which the answer changed.")
@flag("--send", is_flag=True, help="Also send it to a gateway. Only GET, HEAD and OPTIONS.")
@flag(
    "--proxy-port", type=click.IntRange(1, 65535), metavar="PORT", help="The proxy port for --send."
)
@flags.output
@flags.finding
def explain(**_: Any) -> None:
    """Show the route, plugins and backend that a request gets.

    The URL's own host is never contacted. You can give a curl command in quotes instead of the URL.

    \b
    kongtui explain https://shop.example/orders/42
    kongtui explain POST shop.example/cart --consumer alice
    """
    from kongtui.explain import explain

    _run(explain)


@kongtui.command()
@flags.source
@flags.writing
@flags.staging
@flags.isolate
@flags.deny
@flags.output
@flags.finding
def push(**_: Any) -> None:
    """Roll out a config in stages.

    It shows the plan, and asks before it writes. Without -f, it repairs the gateways that do not
    run the wanted revision.

    \b
    kongtui push -f kong.yaml
    kongtui push -f kong/ --probe shop.example/orders=200 --yes
    """
    from kongtui.writing import push

    _run(push)


@kongtui.command("set")
@click.argument("entity")
@click.argument("assignments", nargs=-1, metavar="FIELD=VALUE...")
@flags.flag("--add", is_flag=True, help="Add the plugin if it is not there.")
@flags.editing
def set_fields(**_: Any) -> None:
    """Change fields of one entity, without a config file.

    ENTITY is the name that diff shows, or TYPE/NAME, or an id. A VALUE is YAML. The change is an
    override: later pushes keep it until you run `kongtui unset`. With -f, kongtui also shows where
    to make the same change in that source.

    \b
    kongtui set 10.0.0.7:8080 weight=0
    kongtui set 'rate-limiting on service orders' config.minute=100
    """
    from kongtui.editing import set_fields

    _run(set_fields)


@kongtui.command()
@click.argument("entity")
@flags.editing
def edit(**_: Any) -> None:
    """Change one entity in $EDITOR.

    ENTITY is named as for `kongtui set`. The change is an override too.
    """
    from kongtui.editing import edit

    _run(edit)


@kongtui.command()
@click.argument("entity")
@click.argument("field", required=False)
@flags.editing
def unset(**_: Any) -> None:
    """Remove an override that set or edit made."""
    from kongtui.editing import unset

    _run(unset)


@kongtui.command()
@flags.output
@flags.finding
def targets(**_: Any) -> None:
    """List upstream targets, with their health on each gateway."""
    from kongtui.outlook import targets

    _run(targets)


@kongtui.command()
@flags.output
@flags.finding
def certificates(**_: Any) -> None:
    """List certificates, and when they expire."""
    from kongtui.outlook import certificates

    _run(certificates)


@kongtui.command()
@flag(
    "--to",
    type=RevisionNumber(),
    metavar="N",
    help="The revision to go back to. Default: the one before the newest change.",
)
@flag(
    "--keep-targets/--no-keep-targets",
    default=None,
    help="Keep the current upstream targets. Default: keep them only under a controller.",
)
@flags.writing
@flags.adopt
@flags.deny
@flags.output
@flags.finding
def revert(**_: Any) -> None:
    """Undo the newest change, and pause the fleet."""
    from kongtui.writing import revert

    _run(revert)


@kongtui.command()
@click.argument("gateways", nargs=-1, metavar="[GATEWAY]...")
@flag("--reason", "-m", default="", metavar="TEXT", help="The reason, for the next person on call.")
@flag("--for", "seconds", type=Duration(), help="Resume automatically after this long, such as 1h.")
@flag("--controller", is_flag=True, help="Also scale the Ingress Controller to zero.")
@flags.force
@flags.output
@flags.finding
def pause(**_: Any) -> None:
    """Stop rollouts to the fleet, or all writes to some gateways.

    In a paused fleet, a gateway that restarts empty is still refilled. A paused gateway is not.
    """
    from kongtui.pausing import pause

    _run(pause)


@kongtui.command()
@click.argument("gateways", nargs=-1, metavar="[GATEWAY]...")
@flag("-y", "--yes", is_flag=True, help="Do not ask, even if a reverted config will come back.")
@flags.output
@flags.finding
def resume(**_: Any) -> None:
    """End a pause of the fleet, its controller, or some gateways."""
    from kongtui.pausing import resume

    _run(resume)


@kongtui.command()
@flag("--events", is_flag=True, help="List writes and pauses instead: who, when and why.")
@flag(
    "--since", metavar="TIME", help="Only since this time, such as 02:14, or 2h for two hours ago."
)
@flag(
    "--entity",
    metavar="NAME",
    help="Only the revisions that changed this entity, with their changes.",
)
@flags.output
@flags.finding
def history(**_: Any) -> None:
    """List revisions, newest first."""
    from kongtui.history import history

    _run(history)


@kongtui.command()
@click.argument("what", required=False, metavar="[N|GATEWAY]")
@flags.at
@flag(
    "--all",
    "everything",
    is_flag=True,
    help="Include the database entities that kongtui does not own.",
)
@flag(
    "--format",
    "file_format",
    type=click.Choice(["kong", "deck"]),
    help="A file for Kong or for decK. Default: kong.",
)
@flags.output
@flags.finding
def export(**_: Any) -> None:
    """Print a config as a file for Kong or for decK.

    Give a revision's number or a gateway's name. The default is the last valid revision. With --all
    or --format deck, the default is what runs now.
    """
    from kongtui.reading import export

    _run(export)


@kongtui.command()
@flags.source
@flags.self_heal
@flag("--listen", metavar="HOST:PORT", help="Serve /healthz, /readyz and /metrics there.")
@flag(
    "--log-format",
    type=click.Choice(["text", "json"]),
    help="The log's format. Default: text, or json with -o json.",
)
@flags.staging
@flags.isolate
@flags.deny
@flags.output
@flags.finding
def run(**_: Any) -> None:
    """Run auto-sync without the console.

    It refills gateways that restart empty. With -f, it also rolls out each change of the source.
    """
    from kongtui.unattended import run

    _run(run, sync=True)


@kongtui.command()
@click.argument("gateway", required=False)
@flags.source
@flags.output
@flags.finding
def profile(**_: Any) -> None:
    """Print a gateway's schemas, for `check --against FILE`."""
    from kongtui.reading import profile

    _run(profile)


@kongtui.command()
@flags.output
@flags.finding
def doctor(**_: Any) -> None:
    """Find out why kongtui cannot reach the gateways.

    It checks each step from the kubeconfig to the Admin API, and stops at the first that fails.
    """
    from kongtui.doctor import doctor

    _run(doctor, read_only=True)


def main() -> None:
    process.prepare()
    try:
        sys.exit(_exit_code())
    except OSError as error:
        if error.errno not in _OUTPUT_ERRORS or error.filename:
            raise
        sys.exit(output_failed(error))


def _exit_code() -> int:
    try:
        code: int = kongtui.main(prog_name="kongtui", standalone_mode=False)
    except click.UsageError as error:
        code = fail(hints.usage_error(error, sys.argv[1:]), _wants_json())
    except KongtuiError as error:
        code = fail(error, _wants_json())
    except click.Abort:
        fail(KongtuiError("Interrupted."), _wants_json())
        code = INTERRUPTED
    return code


def _wants_json() -> bool:
    """Also when the command line could not be parsed."""
    given = " ".join(sys.argv[1:]).replace("=", " ").replace("-ojson", "-o json").split()
    chosen = [value for name, value in pairwise(given) if name in ("-o", "--output")]
    return (chosen[-1] if chosen else os.environ.get("KONGTUI_OUTPUT")) == "json"
