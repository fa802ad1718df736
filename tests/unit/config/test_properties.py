"""Seeded properties of loading, exporting and masking."""

import json
import random

import pytest
import yaml

from engine.config.diff import diff, same
from engine.config.export import export
from engine.config.kinds import CHILDREN, KINDS
from engine.config.load import Unreadable
from engine.config.model import Config
from engine.config.secrets import Masker
from tests.unit.config.loading import EXAMPLES, SHAPES, SHOW, config, load

AWKWARD = [
    *("012", "1e3", "1_0", "0x1F", "12:30", "no", "y", "null", "~", "2024-01-01", "=", "<<", ".5"),
    *(
        "a: b",
        "a #b",
        "- a",
        "*a",
        "&a",
        "!a",
        "'",
        '"',
        "\\d",
        " a ",
        "é😀",
        "a\tb",
        "a\r\nb",
        "_1",
    ),
    *("a\nb", "a\n\n", "\n a", "# a\n", "\x00\x1b", "\x85\u2028", "\ufeff", "---", "word " * 40),
]


def entities(rng):
    """Flat tables with names, nameless entities, twins, and text that YAML likes to retype."""

    def some(make, most=3):
        return [make(n) for n in range(rng.randint(1, most))]

    def value(depth=0):
        choices = [None, True, 7, -0.25, 10**15, "", *rng.sample(AWKWARD, 4)]
        if depth < 2 and rng.random() < 0.5:
            items = some(lambda _: value(depth + 1))[1:]
            return (
                items
                if rng.random() < 0.5
                else dict(zip(rng.sample(AWKWARD, 3), items, strict=False))
            )
        return rng.choice(choices)

    def uuid():
        return f"{rng.getrandbits(32):08x}-0000-4000-8000-000000000000"

    def named(field, name):
        return rng.choice([{field: name}, {field: name, "id": uuid()}, {"id": uuid()}])

    def pick(rows):
        row = rng.choice(rows)
        return rng.choice([row[key] for key in ("name", "username", "id") if key in row])

    words = rng.sample(AWKWARD, 9)
    services = some(
        lambda n: named("name", f"s{n}") | {"host": "h", "tags": rng.sample(AWKWARD, 2)}
    )
    routes = some(
        lambda n: named("name", f"r{n}") | {"service": pick(services), "paths": ["/a"]}, 5
    )
    consumers = some(lambda n: named("username", words[n]) | {"custom_id": words[3 + n]})
    scopes = [("service", services), ("route", routes), ("consumer", consumers)]
    return {
        "services": services,
        "routes": routes,
        "consumers": consumers,
        "keyauth_credentials": some(lambda n: {"consumer": pick(consumers), "key": words[6 + n]}),
        "basicauth_credentials": [
            {"consumer": pick(consumers), "username": "u", "password": words[0]}
        ],
        "upstreams": [{"name": "u"}],
        "targets": some(lambda n: {"upstream": "u", "target": f"127.0.0.{n}"}),
        "plugins": some(
            lambda n: (
                {"name": f"custom{n}", "config": {"x": value()}}
                | {field: pick(rows) for field, rows in scopes if rng.random() < 0.4}
            ),
            6,
        ),
        "widgets": some(lambda n: {"size": n, "x": value()}),
    }


def rearranged(tables, rng):
    """The same config, nested at random, shuffled, and spread over files in several formats."""
    tables = json.loads(json.dumps(tables))
    documents = [{} for _ in range(rng.randint(1, 4))]
    for entity_type, rows in tables.items():
        references = KINDS[entity_type].references if entity_type in KINDS else {}
        for row in rows:
            home = rng.choice(documents)
            if (fields := [f for f in references if f in row]) and rng.random() < 0.6:
                field = rng.choice(fields)
                name, parents = row.pop(field), tables[references[field]]
                assert CHILDREN[references[field]][entity_type] == field
                home = next(p for p in parents if name in map(p.get, ("name", "username", "id")))
            siblings = home.setdefault(entity_type, [])
            siblings.insert(rng.randint(0, len(siblings)), row)

    def shuffled(value):
        if isinstance(value, dict):
            return {key: shuffled(value[key]) for key in rng.sample(list(value), len(value))}
        return [shuffled(item) for item in value] if isinstance(value, list) else value

    def as_yaml(document):
        node = yaml.compose(json.dumps(document, ensure_ascii=True).replace("\\ud83d\\ude00", "😀"))
        node.flow_style = False
        return yaml.serialize(node)

    return [
        rng.choice([json.dumps, as_yaml])(shuffled(document)).encode() for document in documents
    ]


@pytest.mark.parametrize("seed", range(60))
def test_shuffling_nesting_and_splitting_change_no_digest(seed):
    rng = random.Random(seed)
    tables = entities(rng)
    flat = config(json.dumps(tables).encode())
    assert len(flat) == sum(map(len, tables.values()))
    assert config(*rearranged(tables, rng)).digest == flat.digest


@pytest.mark.parametrize("seed", range(60))
def test_load_export_and_load_again_is_the_identity(seed):
    rng = random.Random(seed)
    tables = entities(rng) | rng.choice([{}, {"_info": {"select_tags": rng.sample(AWKWARD, 2)}}])
    first = config(json.dumps(tables).encode())
    text = export(first, SHOW)
    assert config(text.encode()).to_bytes() == first.to_bytes()
    assert export(config(text.encode()), SHOW) == text


def test_text_that_looks_like_a_variable_survives_an_export():
    first = config('consumers: [{username: "\\x24{{ env \\"DECK_X\\" }}\\n# \\\\\\x24{{"}]')
    assert config(export(first, SHOW)).digest == first.digest


def test_an_export_uses_the_spelling_that_every_kong_3_takes():
    first = config("""
        plugins:
          - {name: rate-limiting, config: {redis: {host: h, port: null}}}
          - {name: acme, config: {storage_config: {redis: {password: p, port: 1}}}}
    """)
    before, text = first.to_bytes(), export(first, SHOW)
    assert {plugin["name"]: plugin["config"] for plugin in yaml.safe_load(text)["plugins"]} == {
        "rate-limiting": {"redis_host": "h", "redis_port": None},
        "acme": {"storage_config": {"redis": {"auth": "p", "port": 1}}},
    }
    assert config(text).to_bytes() == Config(first).to_bytes() == before


def test_plain_secrets_are_hashed_when_exported_beside_a_hash():
    first = config(
        f"_transform: false\nbasicauth_credentials: [{{username: a, password: {'a' * 40}}}]",
        """
        consumers:
          - custom_id: c
            basicauth_credentials: [{username: b, password: plain}]
            oauth2_credentials: [{client_id: c, client_secret: plain, hash_secret: true}]
        """,
    )
    text = export(first, SHOW)
    assert "plain" not in text
    assert same(first, config(text))


def exercise(*files):
    """Everything that the engine does with a config, even one with errors."""
    try:
        loaded = load(*files, env={"DECK_X": "a\nb: ["})
    except Unreadable as error:
        loaded = error
    if isinstance(loaded, Unreadable):
        assert all(finding.file and finding.line and finding.hint for finding in loaded.findings)
        return False
    masker = Masker(SHAPES, [loaded.config])
    assert all(masker.finding(finding).line for finding in loaded.findings)
    assert Config.from_bytes(loaded.config.to_bytes()).digest == loaded.config.digest
    json.dumps([[c.name, [vars(f) for f in c.fields]] for c in diff(BASE, loaded.config, masker)])
    export(loaded.config, masker)
    return True


SAMPLES = [path.read_bytes() for path in sorted(EXAMPLES.rglob("*.yaml"))]
BASE = config(SAMPLES[-1])
SPLINTERS = [
    *(bytes([byte]) for byte in b"\t\n\r -:#&*!|>'\"%@`{}[],?\\\x00\xff"),
    *(b"<<: ", b"---\n", b"&a ", b"*a ", b"${{", b"}}", b'${{ env "DECK_X" }}', b"\xff\xfe", b"? "),
]


def test_no_damage_to_a_file_ends_in_a_traceback():
    rng, outcomes = random.Random(0), set()
    for _ in range(600):
        data = bytearray(rng.choice(SAMPLES))
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(data))
            data[at : at + rng.choice([0, 0, 1, 20])] = rng.choice(SPLINTERS)
        outcomes.add(exercise(bytes(data)))
    assert outcomes == {True, False}


FIELDS = [
    *KINDS,
    *{name for kind in KINDS.values() for name in (*kind.references, *kind.identity)},
    *("id", "username", "prefix", "url", "tags", "config", "_config", "password", "ttl", "redis"),
    *(
        "protocols",
        "redis_host",
        "hash_secret",
        "client_secret",
        "select_tags",
        "defaults",
        "kongtui",
    ),
    *(
        "_info",
        "_plugin_configs",
        "_ignore",
        "_transform",
        "_format_version",
        "_workspace",
        "owner",
    ),
]


def test_no_value_in_the_wrong_place_ends_in_a_traceback():
    rng, fields = random.Random(0), sorted(FIELDS)
    junk = [
        None,
        True,
        0,
        1.5,
        "",
        "a",
        "rate-limiting",
        "${A}",
        [],
        {},
        [None],
        [[1], {"a": 1}],
        {"id": []},
    ]

    def damaged(value):
        if rng.random() < 0.04:
            return rng.choice(junk)
        if isinstance(value, list):
            return [damaged(item) for item in value]
        if isinstance(value, dict):
            extra = rng.choice([rng.choice(junk), {rng.choice(fields): rng.choice(junk)}])
            extras = {rng.choice(fields): rng.choice([extra, [extra, extra]])}
            return {k: damaged(v) for k, v in value.items()} | (
                extras if rng.random() < 0.3 else {}
            )
        return value

    documents = [yaml.safe_load(sample) for sample in SAMPLES]
    sources = ([damaged(d) for d in [*rng.sample(documents, 2), entities(rng)]] for _ in range(200))
    assert sum(exercise(*(json.dumps(d).encode() for d in source)) for source in sources) > 100
