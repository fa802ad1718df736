"""Shared history as a read-only kongtui sees it."""

import pytest

from engine.errors import Refused, StoreError
from engine.history.ledger import Ledger, Revision
from engine.history.local import LocalStore
from engine.history.overlay import Overlay


@pytest.fixture
async def shared(tmp_path):
    store = LocalStore(tmp_path, "fleet")
    yield store
    await store.close()


def adding(digest):
    revision = Revision(
        number=0, digest=digest, outcome="observed", origin="pod", time=1.0, author="a", entities=1
    )
    return lambda ledger: ledger.add(revision)


async def test_its_own_changes_stay_on_top_and_are_never_stored(shared):
    overlay = Overlay(shared)
    await overlay.update(adding("mine"))
    assert await shared.read() == Ledger()
    await shared.update(adding("theirs"))
    revisions = (await overlay.read()).revisions
    assert [(r.number, r.digest) for r in revisions] == [(1, "theirs"), (9001, "mine")]
    with pytest.raises(Refused, match="read-only"):
        overlay.lock("ana")


async def test_a_number_that_was_shown_keeps_its_meaning(shared):
    overlay, shown = Overlay(shared), {}
    for turn in range(6):
        await (overlay if turn % 2 else shared).update(adding(f"config {turn}"))
        now = {r.number: r.digest for r in (await overlay.read()).revisions}
        assert shown.items() < now.items()
        shown = now
    assert sorted(shown) == [1, 2, 3, 9001, 9002, 9003]


async def test_a_sweep_spares_a_body_that_is_about_to_be_named(shared):
    overlay = Overlay(shared)
    await overlay.put_body("new", b"body")
    await overlay.sweep()
    await overlay.update(adding("new"))
    assert await overlay.get_body("new") == b"body"
    await overlay.update(lambda ledger: ledger.revisions.clear())
    await overlay.sweep()
    with pytest.raises(StoreError, match="missing"):
        await overlay.get_body("new")
