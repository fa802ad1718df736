"""Rows read off a gateway give the same canonical form as the file that it was sent."""

import json

import pytest

from engine.config.diff import diff
from engine.config.export import export
from engine.config.load import from_tables, parse_export
from tests.support.shared import SHARED, needs_shared
from tests.unit.config.loading import SHAPES, SHOW, config, load, only

A, B = "aaaaaaaa-0000-4000-8000-000000000000", "bbbbbbbb-0000-4000-8000-000000000000"
# These files mean something else once the recording has changed their version and paths for 2.8.
NOT_AS_SENT_TO_2_8 = {"route-regex-without-tilde"}


def read(**tables):
    return from_tables(tables, SHAPES, legacy_paths=False)


@needs_shared
@pytest.mark.parametrize("version", ["2.8.5", "3.4.2", "3.7.1", "3.9.3"])
def test_recorded_exports_hold_what_their_files_said(version):
    verdicts = json.loads((SHARED / f"kong/{version}-dbless/verdicts.json").read_text())
    compared = 0
    for case, verdict in verdicts.items():
        sent = load((SHARED / f"kong/cases/{case}.yaml").read_bytes())
        if "export" not in verdict or sent.findings:
            continue
        if version == "2.8.5" and case in NOT_AS_SENT_TO_2_8:
            continue
        tables = parse_export(json.dumps(verdict["export"]))
        runs = from_tables(tables, SHAPES, legacy_paths=version == "2.8.5")
        for change in diff(sent.config, runs, SHOW):
            # Kong fills in defaults, and renames a few fields in code that no schema shows.
            stated = [field.path for field in change.fields if field.before not in (None, "null")]
            assert change.action == "update", case
            assert set(stated) <= {"config.whitelist", "config.cookie_lifetime"}, case
        assert load(export(runs, SHOW).encode()).config.digest == runs.digest, case
        compared += 1
    assert compared > 15


def test_rows_lose_their_bookkeeping_and_keep_their_ids():
    runs = read(
        certificates=[{"id": A, "cert": "pem", "snis": ["a"], "created_at": 1, "tags": {}}],
        ca_certificates=[{"id": B, "cert": "pem", "cert_digest": "00", "ws_id": A}],
        snis=[{"id": B, "name": "a", "certificate": {"id": A}, "tags": None}],
        workspaces=[{"id": A, "name": "default"}],
    )
    written = config(f"""
        certificates: [{{id: {A}, cert: pem, snis: [{{id: {B}, name: a}}]}}]
        ca_certificates: [{{id: {B}, cert: pem}}]
    """)
    assert runs.digest == written.digest


def test_a_set_of_records_reads_back_with_the_same_key():
    sources = [{"ip": None, "port": 1}, {"ip": "10.0.0.1", "port": None}]
    runs = read(routes=[{"id": A, "name": None, "sources": sources, "paths": {}}])
    written = config("routes: [{sources: [{ip: 10.0.0.1}, {port: 1}]}]")
    assert runs.of("routes").keys() == written.of("routes").keys()


def test_twins_read_back_as_they_were_written():
    written = config("services: [{host: h, retries: 1}, {host: h, retries: 2}]")
    runs = read(services=[entity.fields | {"id": entity.id} for entity in written])
    assert runs.digest == written.digest


def test_duplicates_that_2_8_accepts_are_all_kept_in_any_order():
    services = [{"id": A, "name": "s", "host": "a"}, {"id": B, "name": "s", "host": "b"}]
    keys = [{"id": A, "key": "k"}, {"id": B, "key": "k"}]
    routes = [{"id": A, "name": "r", "service": B}]
    runs = read(services=services, routes=routes, keyauth_credentials=keys)
    assert len(runs) == 5
    assert runs.of("services")[only(runs, "routes").fields["service"]].id == B
    turned = read(services=services[::-1], routes=routes, keyauth_credentials=keys[::-1])
    assert turned.digest == runs.digest


def test_a_reference_to_a_row_of_another_owner_stays_an_id_and_exports():
    tables = {"routes": [{"id": A, "name": "r", "service": {"id": B}}]}
    runs = from_tables(tables, SHAPES, legacy_paths=False, owner=("team",))
    assert only(runs, "routes").fields["service"] == B
    assert config(export(runs, SHOW)).digest == runs.digest


def test_hashes_are_known_as_hashes():
    runs = read(
        basicauth_credentials=[{"id": A, "username": "u", "password": "0" * 40}],
        oauth2_credentials=[
            {"id": A, "client_id": "hashed", "client_secret": "$pbkdf2", "hash_secret": True},
            {"id": B, "client_id": "plain", "client_secret": "s", "hash_secret": False},
        ],
    )
    assert {e.fields.get("client_id", "basic") for e in runs if e.hashed} == {"basic", "hashed"}


def test_an_export_is_read_by_kongs_rules_and_not_as_a_template():
    text = "_transform: false\nthings:\n- {a: 2024-01-01, b: =, c: '1', d: 1, e: ~, f: '${{ x }}'}"
    row = {"a": "2024-01-01", "b": "=", "c": "1", "d": 1, "e": None, "f": "${{ x }}"}
    assert parse_export(text) == {"things": [row]}
