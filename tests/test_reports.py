"""Each failure that operators have reported of other tools, and the test that rules it out here."""

import re
from pathlib import Path

import pytest

from tests.support.shared import SHARED, needs_shared

COVERED_BY = {
    "KIC 539, 4048": "a_restarted_gateway_gets_the_last_valid_config_while_the_file_is_broken",
    "KIC 614, 5431": "each_error_of_a_refused_push_has_its_line",
    "KIC 729": "a_shared_key_names_both_consumers_and_not_the_key",
    "KIC 4264": "the_last_valid_config_outlives_the_process"
    " a_revert_warns_of_age_and_of_targets_that_are_gone",
    "KIC 2107": "a_restarted_gateway_gets_the_last_valid_config_while_the_file_is_broken",
    "KIC 5110": "live_sync_while_pods_come_and_go",
    "KIC 6567": "a_hanging_gateway_does_not_hold_up_a_refill",
    "KIC 7205": "an_empty_or_much_smaller_source_stops_live_sync",
    "KIC 7966": "equal_content_is_one_group_and_the_odd_gateway_stands_out"
    " drift_is_shown_and_saved_but_left_until_a_push",
    "KIC 4085": "one_file_reaches_all_and_a_second_push_writes_nothing",
    "KIC 5241": "what_cannot_affect_traffic_is_left_out_for_an_old_version_with_a_note",
    "KIC 6703": "defaults_go_and_nulls_that_override_them_stay",
    "KIC 5568, kong 10109": "a_body_over_the_limit_is_never_sent"
    " the_two_413s_name_different_settings_and_nginxs_400_is_no_verdict",
    "kong 6547, 6811": "a_checkout_that_touches_many_files_is_one_push",
    "kong 6255": "the_way_a_file_is_saved_changes_nothing each_mistake_is_one_finding_on_its_line",
    "deck 1251, 293": "one_file_reaches_all_and_a_second_push_writes_nothing",
    "deck 145": "a_hash_is_never_hashed_again"
    " with_no_history_a_survivors_config_is_recovered_and_logins_work",
    "deck 1236, 533": "an_empty_config_deletes_only_what_is_ours"
    " teams_with_their_own_tags_leave_each_other_alone",
    "deck 664": "a_failure_at_any_write_is_undone_and_never_opens_a_route"
    " an_undo_goes_on_past_what_it_cannot_do_and_keeps_that_guarded",
    "deck 698": "a_renamed_consumer_keeps_its_id_and_others_credentials",
    "deck 1379": "no_command_shows_a_planted_secret",
    "helm 5237, argo-cd 9570": "after_a_blocked_push_a_revert_settles_on_the_last_valid_revision"
    " reverted_content_stays_away_until_it_is_pushed_or_the_source_changes",
    "k9s 857, 3822": "read_only_sends_nothing_but_get every_key_of_watch_sends_only_get",
}


@needs_shared
def test_every_report_is_listed():
    rows = re.findall(r"^\| ([^|]*\d) \|", (SHARED / "reports.md").read_text(), re.MULTILINE)
    assert rows == list(COVERED_BY)


@pytest.fixture(scope="module")
def tests():
    source = "".join(path.read_text() for path in Path(__file__).parent.rglob("test_*.py"))
    return set(re.findall(r"def test_(\w+)", source))


@pytest.mark.parametrize("report", COVERED_BY)
def test_its_tests_exist(report, tests):
    assert set(COVERED_BY[report].split()) <= tests
