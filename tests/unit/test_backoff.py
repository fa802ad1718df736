from engine.backoff import Backoff

BACKOFF = Backoff(first=0.25, longest=3)


def test_the_wait_doubles_up_to_its_limit():
    assert [BACKOFF.delay(n) for n in range(-1, 7)] == [0, 0, 0.25, 0.5, 1, 2, 3, 3]


def test_an_outage_of_days_does_not_overflow():
    assert BACKOFF.delay(1_000_000) == 3


def test_a_server_can_ask_for_a_longer_wait_but_not_a_shorter_or_endless_one():
    assert [BACKOFF.delay(3, retry_after) for retry_after in (0.1, 2, 86_400)] == [1, 2, 3]


def test_jitter_spreads_the_waits_below_the_plain_one():
    waits = {BACKOFF.jittered(3) for _ in range(50)}
    assert len(waits) > 1
    assert all(0 <= wait <= 1 for wait in waits)
