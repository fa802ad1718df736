"""The real engine and console on a simulated fleet, with incidents to try."""

import asyncio
import random
import resource
import signal
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, chdir, contextmanager
from dataclasses import replace
from itertools import cycle
from pathlib import Path

from engine.errors import BadInput
from engine.fleet import Target
from engine.options import AdminOptions, ClusterOptions, Options, RolloutOptions
from engine.simulator.gateway import Database, Gateway
from engine.simulator.server import Server
from kongtui.demo.incidents import Incidents
from kongtui.demo.shop import CONFIG, backends, send_traffic
from tui.keys import DemoAction
from tui.loop_thread import LoopThread

PROFILES = ("3.9", "3.4", "3.9-postgres", "3.9", "2.8")
MOST_DATABASE_NODES = 3
POD_LETTERS = "bcdfghjklmnpqrstvwxz2456789"
"""Those that Kubernetes makes names from."""
BAKE_SECONDS = 2.0
POLLS_A_SECOND = 300


def _pod_names(count: int) -> list[str]:
    """The last part of each pod's name. They are the same in every run, and no two are alike."""
    chance, names = random.Random(0), dict[str, None]()
    while len(names) < count:
        names["".join(chance.choices(POD_LETTERS, k=5))] = None
    return list(names)


def _gateways(count: int) -> Iterator[Gateway]:
    database, nodes = Database(), 0
    for profile, pod in zip(cycle(PROFILES), _pod_names(count)):
        if profile.endswith("-postgres") and nodes < MOST_DATABASE_NODES:
            nodes += 1
            gateway = Gateway(profile, database=database)
        else:
            gateway = Gateway(profile.removesuffix("-postgres"))
            gateway.load_time = 0.3
        replica_set = "".join(random.Random(gateway.profile).choices(POD_LETTERS, k=9))
        gateway.hostname = f"kong-{replica_set}-{pod}"
        yield gateway


@asynccontextmanager
async def _fleet(count: int, down: set[str]) -> AsyncIterator[list[Server]]:
    # Each gateway has three listeners, and both ends of the console's connection are here too.
    needed, allowed = 6 * count + 100, resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if needed > allowed != resource.RLIM_INFINITY:
        message = f"{count} gateways need {needed} open files, and only {allowed} are allowed."
        raise BadInput(message, "Ask for fewer gateways, or raise `ulimit -n`.")
    async with AsyncExitStack() as stack:
        servers = [await stack.enter_async_context(Server(g)) for g in _gateways(count)]
        for server in servers:
            server.gateway.backend = backends(server.gateway, down)
        traffic = asyncio.create_task(send_traffic([server.gateway for server in servers]))
        stack.callback(traffic.cancel)
        yield servers


@contextmanager
def demo_fleet(count: int, options: Options) -> Iterator[tuple[Options, list[DemoAction]]]:
    """A running fleet, the options that reach it, and the demo's keys."""
    thread, stack, down = LoopThread("simulator"), AsyncExitStack(), set[str]()

    # Working in the folder lets findings say `kong.yaml`, not a long temporary path.
    with tempfile.TemporaryDirectory(prefix="kongtui-demo-") as folder, chdir(folder):
        try:
            servers = thread.submit(stack.enter_async_context(_fleet(count, down))).result()
            source = Path(folder, "kong.yaml")
            source.write_text(CONFIG)
            gated = RolloutOptions(bake=BAKE_SECONDS, traffic_gate=True)
            rollout = gated if count <= 50 else RolloutOptions(wave=250)
            reaching = replace(
                options,
                state_dir=Path(folder, "state"),
                state="local",
                urls=tuple(server.url for server in servers),
                targets=tuple(Target(server.gateway.hostname, server.url) for server in servers),
                admin=AdminOptions(),
                cluster=ClusterOptions(),
                rollout=replace(rollout, deny=("exposed",)),
                sources=(source.name,),
                fleet="demo",
                interval=max(options.interval, count / POLLS_A_SECOND),
                sync=not options.read_only,
            )
            yield reaching, Incidents(servers, source, down).actions(thread)
        finally:
            thread.submit(stack.aclose()).result()
            thread.stop()


async def _serve(count: int) -> None:
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    async with _fleet(count, set()) as servers:
        print(",".join(server.url for server in servers), flush=True)
        await stopping.wait()


def run_demo(gateways: int, serve: bool, options: Options) -> None:
    if serve:
        asyncio.run(_serve(gateways))
        return
    from tui.app import run_console  # Serving needs no screen.

    with demo_fleet(gateways, options) as (reaching, actions):
        run_console(reaching, actions)
