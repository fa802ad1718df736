"""Asking a gateway about what its schemas cannot show: regexes, certificates, coded rules."""

import asyncio
import hashlib
from collections.abc import Iterable
from urllib.parse import quote

from engine.compat.render import Rendered
from engine.config.finding import Finding
from engine.config.kinds import KINDS, MEMBERSHIPS
from engine.config.model import Entity, Fields, canonical_json
from engine.kong.admin import Admin
from engine.kong.rejections import explain_entity, is_kongs_own
from engine.kong.replies import Reply

MOST_QUESTIONS = 500
"""Each costs the gateway 6 to 10 ms."""

_FEW = 100
_AT_ONCE = 4
_SOME_ID = {"id": "00000000-0000-4000-8000-000000000000"}
_CODED = {
    "plugins",
    "certificates",
    "ca_certificates",
    "keys",
    "vaults",
    "jwt_secrets",
    "upstreams",
}

Answers = dict[bytes, Reply | None]
"""A question's digest -> the refusal, or None if it passed."""


async def validate(
    admin: Admin, rendered: Rendered, changed: Iterable[Entity], answers: Answers
) -> list[Finding]:
    """Findings for the changed entities. `answers` remembers what this profile has been asked."""
    questions = await asyncio.to_thread(_questions, rendered, list(changed))
    unasked = [key for key in questions if key not in answers]
    queue = iter(unasked[:MOST_QUESTIONS])

    async def ask() -> None:
        for key in queue:
            body, (entity, *_) = questions[key]
            path = f"/schemas/{quote(entity.type, safe='')}/validate"
            reply = await admin.request("POST", path, json=body)
            # A 400 that is not Kong's own says nothing about the entity or the profile.
            if reply.status != 200 and not is_kongs_own(reply):
                raise reply.failure()
            answers[key] = reply if reply.status == 400 else None

    for outcome in await asyncio.gather(*(ask() for _ in range(_AT_ONCE)), return_exceptions=True):
        if outcome:
            raise outcome
    findings = [
        finding
        for key, (_, entities) in questions.items()
        if (refusal := answers.get(key))
        for entity in entities
        for finding in explain_entity(refusal, rendered.settled, entity)
    ]
    if len(unasked) > MOST_QUESTIONS:
        findings.append(not_validated(f"it was asked about {MOST_QUESTIONS} of {len(unasked)}"))
    return findings


def not_validated(reason: str, gateways: tuple[str, ...] = ()) -> Finding:
    return Finding(
        "note",
        "not-checked",
        f"only a gateway can fully check regexes, certificates and plugins' own rules: {reason}",
        "A gateway that refuses one during a push stops the rollout, which is then undone.",
        gateways,
    )


def _questions(
    rendered: Rendered, changed: list[Entity]
) -> dict[bytes, tuple[Fields, list[Entity]]]:
    """Entities that differ only in name, tags or parents make one question."""
    # Kong would look for a plugin's partials, which may not have been written yet.
    known = [
        entity
        for entity in changed
        if entity.type in KINDS and entity.type != MEMBERSHIPS and "partials" not in entity.fields
    ]
    questions: dict[bytes, tuple[Fields, list[Entity]]] = {}
    for entity in known if len(known) <= _FEW else filter(_has_coded_rules, known):
        body = {k: v for k, v in rendered.row(entity).items() if k not in ("id", "tags", "ttl")}
        body.pop("instance_name", None)
        if entity.type in ("services", "routes"):
            body.pop("name", None)
        body |= {name: _SOME_ID for name in KINDS[entity.type].references if body.get(name)}
        key = hashlib.sha256(canonical_json([entity.type, body]).encode()).digest()
        questions.setdefault(key, (body, []))[1].append(entity)
    return questions


def _has_coded_rules(entity: Entity) -> bool:
    if entity.type != "routes":
        return entity.type in _CODED
    paths = entity.fields.get("paths") or ()
    return "expression" in entity.fields or any(str(path).startswith("~") for path in paths)
