"""What the writes of a plan do to requests."""

import asyncio
from collections.abc import Iterable
from dataclasses import replace

from engine.routing.effects import Impact, merged
from engine.routing.impact import impact
from engine.sync.plan import Step, Transition
from engine.sync.words import some

UNCHECKED = Impact(gaps=("The config has errors, so its impact was not worked out",))


async def impact_of_steps(steps: Iterable[Step]) -> Impact:
    writes = [step for step in steps if step.action == "write"]
    unknown = [step.name for step in writes if step.transition is None]
    found = await impact_of((s.transition, s.name) for s in writes if s.transition)
    if not unknown:
        return found
    gaps = *found.gaps, f"It is not known what {some(unknown)} runs now"
    return replace(found, gaps=gaps, only_added=False)


async def impact_of(transitions: Iterable[tuple[Transition, str]]) -> Impact:
    """Each is given with the name of a gateway that it is for, or with an empty name."""
    alike: dict[object, tuple[Transition, list[str]]] = {}
    for transition, name in transitions:
        alike.setdefault((transition.key, transition.kong), (transition, []))[1].append(name)

    def search() -> Impact:
        found = merged(
            impact(*transition.configs(), transition.kong).on(sorted(filter(None, names)))
            for transition, names in alike.values()
        )
        return found.masked(*(transition.masker for transition, _ in alike.values()))

    try:
        return await asyncio.to_thread(search) if alike else Impact()
    except Exception as error:  # A fault here must not stand between an operator and a revert.
        return Impact(gaps=(f"The search failed with an internal error, {type(error).__name__}",))
