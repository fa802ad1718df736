"""From route tables to explanations: who agrees, where entities are written, and since when."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace

from engine.config.finding import Finding
from engine.config.k8s import kubernetes_object
from engine.config.model import Config, Entity
from engine.config.owners import is_owned, owner_of
from engine.config.secrets import Masker
from engine.history.journal import Journal
from engine.history.ledger import Revision
from engine.routing import journey
from engine.routing.answer import Answer
from engine.routing.request import Request
from engine.routing.table import RouteTable
from engine.sync.explanation import Explanation, Place, SharedAnswer, Turn
from engine.sync.words import cause

HISTORY_DEPTH = 30


@dataclass(frozen=True, eq=False)
class Group:
    """Gateways of one build that have one config."""

    names: tuple[str, ...]
    table: RouteTable
    masker: Masker
    owner: tuple[str, ...] | None = None
    """Our tags, if it is a database that others also write to."""
    others: tuple[Entity, ...] = ()
    doubts: tuple[str, ...] = ()
    """Why none of its answers is certain."""

    def place_of(self, entity: Entity | None, written: Config | None) -> Place:
        """`written` is the source. A gateway's entity is taken to come from its namesake there."""
        if entity is None:
            return Place()
        twin = written.of(entity.type).get(entity.key) if written is not None else None
        origin = (twin.origin if twin else None) or entity.origin
        foreign = self.owner and not origin and not is_owned(entity, self.owner)
        return Place(
            origin.file if origin else None,
            origin.line_of(None) if origin else None,
            kubernetes_object(self.table.config, entity),
            owner_of(entity, self.owner) if self.owner and foreign else None,
        )


def refusal_of(found: Sequence[Finding]) -> tuple[str, ...]:
    """The doubt about a config that has these errors."""
    return (f"Kong would refuse this config: {cause(found)}".replace("; ", ", "),) if found else ()


def explain(
    requests: Sequence[Request], groups: Sequence[Group], subject: str, written: Config | None
) -> list[Explanation]:
    return [_explain(request, groups, subject, written) for request in requests]


def _explain(
    request: Request, groups: Sequence[Group], subject: str, written: Config | None
) -> Explanation:
    if groups[0].masker.show:
        request = request.shown()
    alike: dict[object, list[tuple[Group, Answer]]] = {}
    for group in groups:
        answer = group.table.explain(request).doubting(*group.doubts)
        alike.setdefault(answer.fate, []).append((group, answer))
    answers = []
    for members in alike.values():
        # If one of them is not certain, their common answer is not.
        group, answer = min(members, key=lambda member: member[1].certain)
        names = tuple(sorted(name for each, _ in members for name in each.names))
        stops = [(s, group.place_of(s.entity, written)) for s in journey.stops(request, answer)]
        answers.append(SharedAnswer(names, answer, stops))

    def hide(text: str) -> str:
        text = request.hide(text)
        for group in groups:
            text = group.masker.text(text)
        return text

    hide("")  # Collects the secrets here, and not later on the screen's thread.
    answers.sort(key=lambda shared: -len(shared.gateways))
    return Explanation(request, subject, tuple(answers), hide=hide)


class Tracer:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    async def add_history(
        self, explanations: Sequence[Explanation], group: Group, database: str | None
    ) -> list[Explanation]:
        """As one group's build of Kong answers, beside what others have in its database today."""
        revisions = [
            revision
            for revision in (await self._journal.refresh()).revisions
            if revision.digest and revision.outcome != "rejected" and not revision.trial
            if revision.fits(database)
        ]
        turns: list[list[Turn]] = [[] for _ in explanations]
        previous: Revision | None = None
        for revision in revisions[-HISTORY_DEPTH:]:
            config = await self._journal.config_of(revision)
            answers = await asyncio.to_thread(_answers, explanations, config, group)
            for own, answer in zip(turns, answers, strict=True):
                before = own[-1].after if own else None
                if before is None or before.fate != answer.fate:
                    own.append(
                        Turn(revision, before, answer, previous.number if previous else None)
                    )
            previous = revision if config.owner else previous
        pairs = zip(explanations, turns, strict=True)
        return [replace(explanation, history=tuple(own[::-1])) for explanation, own in pairs]


def _answers(explanations: Sequence[Explanation], config: Config, group: Group) -> list[Answer]:
    # A revision with no owner is a record of a whole database.
    if group.others and config.owner:
        config = config.with_entities([*group.others, *config])
    table = RouteTable(config, group.table.kong)
    return [table.explain(explanation.request) for explanation in explanations]
