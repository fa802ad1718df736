"""`diff FLEET:REVISION`, which compares across fleets."""

from contextlib import AsyncExitStack
from dataclasses import replace

from engine.errors import BadInput, NoKubeconfig
from engine.kong.urls import url_targets
from engine.options import Options
from engine.sync import binding
from engine.sync.engine import Engine
from engine.sync.plan import Comparison
from engine.sync.session import Session
from engine.sync.words import is_stored
from kongtui.call import Call

NOW = "now"


def fleet_in(reference: str, options: Options) -> str | None:
    """`HOST:PORT` has the same form, so a gateway of this fleet comes first."""
    name, colon, _ = reference.partition(":")
    if not colon or reference.startswith("@"):
        return None
    if not options.urls:
        return name
    own = reference in {target.name for target in url_targets(options.urls)}
    return name if not own and any(known.name == name for known in options.known) else None


async def compare(call: Call, before: str, after: str) -> Comparison:
    """A side that names no fleet is of the usual one. A source needs none."""
    async with AsyncExitStack() as stack:
        sides = []
        for reference in (before, after):
            name = fleet_in(reference, call.options)
            if name:
                reference = _revision_in(reference)
                engine = await _open(call, name, stack)
            elif reference != "source" or before == "source":
                reference = "peers" if reference == "fleet" else reference
                engine = await _open_usual(call)
            if not is_stored(reference):
                await engine.poll()
            side = await engine.inspector.sides.of(reference)
            title = f"{name}:{NOW if reference == 'peers' else side.title}" if name else side.title
            sides.append(replace(side, title=title, gateway=None))
        return await engine.inspector.between(*sides, ids=False)


async def _open(call: Call, name: str, stack: AsyncExitStack) -> Engine:
    """Read-only. It gets the source only to compare with it."""
    call.spinner.show(f"Reading {name}")
    options = binding.to_read(_options_of(name, call.options))
    session = Session(replace(options, sources=call.options.sources))
    stack.push_async_callback(session.close)
    try:
        await session.connect()
    except NoKubeconfig:
        if options.name:
            raise
        raise _no_fleet(name) from None
    fleet = session.choose()
    if options.name != name and not binding.picks(name, fleet):
        raise _no_fleet(name)
    return await session.open(fleet)


async def _open_usual(call: Call) -> Engine:
    try:
        return await call.open()
    except NoKubeconfig:
        hint = "Name a fleet on both sides, as in `kongtui diff staging:now prod:now`."
        raise BadInput("One side names no fleet.", hint) from None


def _no_fleet(name: str) -> BadInput:
    hint = "Name a fleet of the settings file, or one of the current context."
    return BadInput(f"There is no fleet {name!r}.", hint)


def _options_of(name: str, options: Options) -> Options:
    known = next((known for known in options.known if known.name == name), None)
    if known:
        return known.options()
    if options.name:  # Its credentials are for no other fleet.
        raise BadInput(f"The settings file has no fleet {name!r}.", "Write it as FLEET:REVISION.")
    return replace(options, fleet=name)


def _revision_in(reference: str) -> str:
    revision = reference.partition(":")[2]
    if revision == NOW:
        return "peers"
    if not is_stored(revision):
        hint = "Write FLEET:12, FLEET:@02:14 for a time, or FLEET:now for what it runs."
        raise BadInput(f"{reference} names no revision.", hint)
    return revision
