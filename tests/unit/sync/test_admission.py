"""Each reason to refuse a write, alone: with that one fact changed, the same write is admitted."""

import pytest
from msgspec.structs import replace

from engine.config.finding import Finding
from engine.errors import Refused
from engine.fleet import Controller, Fleet
from engine.history.ledger import Intent, Ledger, Pause, Revision
from engine.routing.effects import Impact
from engine.sync.decide.admission import HeldBack, Skipped, Write, admit
from engine.sync.decide.state import FleetState, LiveState
from engine.sync.plan import Plan, Step

PAUSE = Pause("ana", 1.0, "freeze")
GUARD = Finding("error", "mass-delete", "this would delete 9 of 9 routes")


def revision(number, outcome="valid", digest=None):
    facts = {"origin": "file", "time": 1.0, "author": "ana", "entities": 1, "pushed": True}
    landed = number if outcome == "valid" else 0
    digest = digest or f"config {number}"
    return Revision(number=number, digest=digest, outcome=outcome, landed=landed, **facts)


def ledger(*more, **changes):
    return Ledger(revisions=[revision(1), *more], **{"wanted": 1, "last_valid": 1} | changes)


def gateway(name="one", **changes):
    facts = dict.fromkeys(LiveState.__struct_fields__) | {"name": name, "config_key": "3.9/a"}
    return LiveState(**facts | changes)


def fleet(**changes):
    facts = {"now": 10.0, "fleet": Fleet("id", "edge", ()), "ledger": ledger(), "paused": ()}
    facts |= {"mode": "auto-sync", "recognised": True, "pushing": frozenset(), "superseded": False}
    return FleetState(**facts | changes)


def push(**changes):
    draft = revision(0, "observed", "new")
    facts = {"kind": "push", "title": "", "revision": draft, "config": None, "staged": True}
    return Plan(**facts | {"generation": 1} | changes)


def refill(need="empty"):
    steps = (Step("one", "write", config_key="3.9/a"),)
    return push(kind="refill", staged=False, repair=True, refills=need, steps=steps)


def write(stage="start", **changes):
    facts = {"plan": push(), "stage": stage}
    facts |= {} if stage == "start" else {"start": ledger(), "gateway": gateway()}
    return Write(**facts | changes)


MANAGED = Fleet("id", "edge", (), controller=Controller("deployment", "kic", running=True))
ONE_PAUSED = ledger(gateway_pauses={"one": PAUSE})
REJECTED = revision(2, "rejected", "new")
BOTH = ("start", "send")

REFUSALS = [
    (("start", "send", "undo", "restore"), {"lock_lost": Refused("lock lost")}, {}, "lock lost"),
    (BOTH, {}, {"mode": "read-only"}, "read-only"),
    (BOTH, {}, {"superseded": True}, "history has moved"),
    (BOTH, {}, {"fleet": MANAGED}, "kic manages"),
    (BOTH, {"unasked": True}, {"mode": "standby"}, "in standby mode"),
    (BOTH, {"unasked": True, "plan": refill()}, {"mode": "manual"}, "in manual mode"),
    (BOTH, {"unasked": True}, {"recognised": False}, "never seen"),
    (BOTH, {"unasked": True, "plan": refill()}, {"recognised": False}, "never seen"),
    (["start"], {"plan": push(findings=(GUARD,))}, {}, "would delete"),
    (["start"], {"plan": push(deny=("exposed",), impact=Impact(gaps=("large",)))}, {}, "--deny"),
    (["start"], {"unasked": True, "plan": push(known_bad=REJECTED)}, {}, "same as r2"),
    (BOTH, {}, {"ledger": ledger(pause=PAUSE)}, "paused by ana"),
    (["start"], {"resume": True}, {"ledger": ledger(pause=PAUSE)}, "paused by ana"),
    (["start"], {"plan": push(lifts=(PAUSE,)), "keep_paused": True}, {}, "gateway is paused"),
    (["start"], {}, {"ledger": ledger(revision(2))}, "landed after this plan"),
    (["start"], {}, {"ledger": ledger(REJECTED)}, "was rejected after"),
    (["send"], {"plan": refill()}, {"ledger": ledger(revision(2), wanted=2)}, "should run"),
    (["send"], {"plan": refill(), "gateway": gateway(config_key="3.9/b")}, {}, "has changed"),
    (
        ["send"],
        {"plan": refill("pending")},
        {"ledger": ledger(intent=Intent(2, "bo", 1))},
        "changed",
    ),
    (["send", "undo"], {}, {"ledger": ONE_PAUSED}, "paused by ana"),
]


@pytest.mark.parametrize(
    ("stage", "asked", "facts", "reason"),
    [(stage, *case) for stages, *case in REFUSALS for stage in stages],
)
def test_it_is_refused(stage, asked, facts, reason):
    assert reason in admit(write(stage, **asked), fleet(**facts)).message


IN_A_FREEZE = {"plan": push(lifts=(PAUSE,), pause=PAUSE)}


@pytest.mark.parametrize(
    ("stage", "asked", "facts"),
    [
        *((stage, {"unasked": True}, {}) for stage in ("start", "send", "undo", "restore")),
        ("send", {"force": True}, {"fleet": MANAGED}),
        ("start", {}, {"recognised": False, "mode": "manual"}),
        ("start", {"plan": push(findings=(GUARD,)), "allow_deletes": True}, {}),
        ("start", {"plan": push(known_bad=REJECTED)}, {"ledger": ledger(REJECTED)}),
        ("start", IN_A_FREEZE | {"resume": True}, {"ledger": ledger(pause=PAUSE)}),
        ("start", IN_A_FREEZE | {"keep_paused": True}, {"ledger": ledger(pause=PAUSE)}),
        ("send", {"start": ledger(pause=PAUSE)}, {"ledger": ledger(pause=PAUSE)}),
        ("send", {"plan": refill(), "unasked": True}, {"ledger": ledger(pause=PAUSE)}),
        ("send", {"own_pause": PAUSE}, {"ledger": ONE_PAUSED}),
        ("send", {}, {"ledger": ledger(pause=replace(PAUSE, until=5.0))}),
        ("undo", {}, {"ledger": ledger(pause=PAUSE)}),
        ("restore", {}, {"ledger": ONE_PAUSED}),
    ],
)
def test_it_is_admitted(stage, asked, facts):
    assert admit(write(stage, **asked), fleet(**facts)) is None


def test_a_pause_holds_every_node_of_a_database_and_only_skips_them():
    paused, twin = (gateway(name, database_address="db:5432/kong") for name in ("one", "two"))
    state = fleet(ledger=ONE_PAUSED, paused=(paused,))
    assert isinstance(admit(write("send", gateway=twin), state), Skipped)
    assert admit(write("send", gateway=gateway("three")), state) is None


@pytest.mark.parametrize("plan", [push(findings=(GUARD,)), push(known_bad=REJECTED)])
def test_live_sync_is_told_when_another_try_will_not_help(plan):
    assert isinstance(admit(write(plan=plan, unasked=True), fleet()), HeldBack)
