"""`diff FLEET:REVISION`, which compares across fleets."""

from contextlib import AsyncExitStack
from dataclasses import replace

from engine.errors import BadInput
from engine.fleet import Fleet
from engine.kong.urls import url_targets
from engine.options import Options
from engine.sync import binding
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
    async with AsyncExitStack() as stack:
        sides = []
        for reference in (before, after):
            if name := fleet_in(reference, call.options):
                call.spinner.show(f"Reading {name}")
                session = Session(binding.to_read(_options_of(name, call.options)))
                stack.push_async_callback(session.close)
                await session.connect()
                engine = await session.open(_fleet_named(session, name))
                reference = _revision_in(reference)
            else:
                engine, reference = (
                    await call.open(),
                    "peers" if reference == "fleet" else reference,
                )
            if not is_stored(reference):
                await engine.poll()
            side = await engine.inspector.sides.of(reference)
            title = f"{name}:{NOW if reference == 'peers' else side.title}" if name else side.title
            sides.append(replace(side, title=title, gateway=None))
        return await engine.inspector.between(*sides, ids=False)


def _options_of(name: str, options: Options) -> Options:
    known = next((known for known in options.known if known.name == name), None)
    if known:
        return known.options()
    if options.name:  # Its credentials are for no other fleet.
        raise BadInput(f"The settings file has no fleet {name!r}.", "Write it as FLEET:REVISION.")
    return replace(options, fleet=name)


def _fleet_named(session: Session, name: str) -> Fleet:
    fleet = session.choose()
    if session.options.name != name and not binding.picks(name, fleet):
        hint = "Name a fleet of the settings file or of this context."
        raise BadInput(f"There is no fleet {name!r}.", hint)
    return fleet


def _revision_in(reference: str) -> str:
    revision = reference.partition(":")[2]
    if revision == NOW:
        return "peers"
    if not is_stored(revision):
        hint = "Write FLEET:12, FLEET:@02:14 for a time, or FLEET:now for what it runs."
        raise BadInput(f"{reference} names no revision.", hint)
    return revision
