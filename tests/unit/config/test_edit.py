import pytest

from engine.compat.render import settle
from engine.compat.shipped import shipped
from engine.config.edit import (
    Disable,
    EnableMetrics,
    Maintenance,
    Restore,
    Rewrite,
    SetFields,
    Subject,
)
from engine.config.editable import editable
from engine.config.lookup import find
from engine.config.mask import MASK
from engine.config.model import Config
from engine.config.patch import lay
from engine.config.secrets import Masker
from engine.errors import BadInput
from tests.unit.config.loading import SHAPES, config

SHOP = """
_format_version: "3.0"
services:
  - name: orders
    host: orders.pool.example
    plugins:
      - name: key-auth
      - name: request-transformer
        config:
          add:
            headers: ["Authorization:first-secret", "X-Team:a", "X-Token:other-secret"]
    routes:
      - name: orders
        paths: [/orders, /old]
        plugins:
          - name: key-auth
          - name: rate-limiting
            config: {minute: 5, policy: redis, redis: {host: redis, password: redis-secret}}
  - host: nameless.example
    routes:
      - paths: [/nameless]
        plugins: [{name: cors}]
upstreams:
  - name: orders.pool.example
    targets:
      - {target: "127.0.0.1:9001", weight: 30}
      - {target: "127.0.0.1:9002"}
consumers:
  - username: mobile
    keyauth_credentials: [{key: mobile-key-0123}]
"""
TARGET = "127.0.0.1:9001 of orders.pool.example"
LIMIT = "rate-limiting on route orders"


def settled(entity):
    return settle(Config([entity]), shipped("3.9")).of(entity.type)[entity.key].fields


def subject(text=SHOP):
    base = config(text)
    return Subject(base, base, Masker(SHAPES, [base]))


def made(edit, text=SHOP, over=None):
    patches = edit.on(subject(text)).patches
    return lay(config(over or text), patches, settled)


def rewrite(name, old, new):
    shop = subject()
    opened = editable(shop.config, shop.find(name), shop.masker)
    assert old in opened.text
    assert not any(secret in opened.text for secret in ("-secret\n", "key-0123"))
    return Rewrite(opened, opened.text.replace(old, new))


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("services/orders", "service orders"),
        ("route/orders", "route orders"),
        ("route orders", "route orders"),
        ("key-auth on service orders", "plugin key-auth on service orders"),
        (f"plugins/{LIMIT}", f"plugin {LIMIT}"),
        ("rate-limiting", f"plugin {LIMIT}"),
        (TARGET, f"target {TARGET}"),
        ("127.0.0.1:9001", f"target {TARGET}"),
        ("key-auth of mobile", "key-auth of mobile"),
    ],
)
def test_an_entity_is_found_by_its_names_and_its_id(name, label):
    shop = subject()
    entity = shop.find(name)
    assert shop.label(entity) == label
    assert shop.find(entity.id.upper()) is entity


def test_an_ambiguous_name_lists_names_that_each_find_one():
    shop = subject()
    for name in ("orders", "key-auth"):
        with pytest.raises(BadInput) as caught:
            shop.find(name)
        listed = caught.value.message.splitlines()[1:]
        assert len({find(shop.config, line, shop.masker).id for line in listed}) == 2


@pytest.mark.parametrize(
    ("name", "assignments", "old", "new"),
    [
        (TARGET, ["weight=0"], "weight: 30", "weight: 0"),
        (TARGET, ["target=127.0.0.1:9003"], ":9001", ":9003"),
        (LIMIT, ["config.minute=7"], "minute: 5", "minute: 7"),
        (LIMIT, ["config.redis_host=other"], "host: redis", "host: other"),
        (LIMIT, ["config.redis.password=0123"], "redis-secret", "'0123'"),
        (LIMIT, ["config.redis.password=a: b #c"], "redis-secret", "'a: b #c'"),
        (LIMIT, ["config.redis.password={vault://env/a}"], "redis-secret", "'{vault://env/a}'"),
        ("route orders", ["paths=[/a]"], "[/orders, /old]", "[/a]"),
        ("route orders", ["paths.1=/new"], "/old", "/new"),
        ("service orders", ["url=https://b/c"], "host: orders.pool.example", "url: https://b/c"),
        ("key-auth of mobile", ["key=rotated"], "mobile-key-0123", "rotated"),
    ],
)
def test_set_gives_the_config_that_the_same_change_of_the_file_gives(name, assignments, old, new):
    ours, theirs = made(SetFields(name, assignments)).config, config(SHOP.replace(old, new))
    assert [(e.key, settled(e)) for e in ours] == [(e.key, settled(e)) for e in theirs]


def test_children_follow_a_parent_whose_key_changes():
    result = made(SetFields("service nameless.example", ["host=moved.example"])).config
    assert "plugin cors on route /nameless of moved.example" in map(result.label, result)


@pytest.mark.parametrize(
    ("name", "assignment", "said"),
    [
        ("ordres", "port=1", "Did you mean orders?"),
        (TARGET, "weight", "not FIELD=VALUE"),
        ("route orders", "paths=[/a", "not YAML"),
        ("route orders", "paths.2=/a", "no item"),
        ("route orders", "name=other", "cannot change the name"),
        ("route orders", "service=gone", "no entity `services/gone`"),
        ("route orders", "plugins=[]", "separate entities"),
        ("service orders", "url=nonsense", "not a URL"),
        (LIMIT, f"config.redis.password={MASK}", "real value"),
        ("cors on route orders", "enabled=true", "no entity"),
    ],
)
def test_a_mistake_is_named(name, assignment, said):
    with pytest.raises(BadInput) as caught:
        made(SetFields(name, [assignment]))
    assert said in f"{caught.value.message} {caught.value.hint}"


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        (LIMIT, "minute: 5", "minute: 7"),
        ("request-transformer", "X-Team:a", "X-Team:b"),
        ("request-transformer", "X-Token:", "X-Api-Token:"),
    ],
)
def test_secrets_that_were_masked_in_the_editor_keep_their_values(name, old, new):
    assert made(rewrite(name, old, new)).config.digest == config(SHOP.replace(old, new)).digest


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("host: redis", f"host: '{MASK}'", "config.redis.host"),
        ("minute: 5", "minute: [5", "Line "),
        ("minute: 5", "minute: 5\n---\na: 1\nb:", "not one entity"),
    ],
)
def test_edited_text_that_cannot_be_read_is_refused(old, new, said):
    with pytest.raises(BadInput, match=said):
        made(rewrite(LIMIT, old, new))


def test_an_editor_does_not_undo_what_changed_while_it_was_open():
    since = SHOP.replace("host: redis", "host: other")
    result = made(rewrite(LIMIT, "minute: 5", "minute: 7"), since).config
    assert result.digest == config(since.replace("minute: 5", "minute: 7")).digest


@pytest.mark.parametrize(
    ("edit", "old", "new", "why"),
    [
        (Disable(TARGET), "weight: 30", "weight: 0", "the source says the same"),
        (SetFields(TARGET, ["weight=100"]), ", weight: 30", "", "the source says the same"),
        (Disable(TARGET), ":9001", ":9005", "its entity is gone"),
        (Maintenance("route orders"), "- name: orders\n        p", "- p", "its route is gone"),
        (
            SetFields(TARGET, ["target=127.0.0.1:9003"]),
            ":9002",
            ":9003",
            "such a target exists already",
        ),
    ],
)
def test_a_patch_ends_when_the_source_overtakes_it(edit, old, new, why):
    later = SHOP.replace(old, new)
    result = made(edit, over=later)
    assert result.results == (why,)
    assert result.config.digest == config(later).digest


def test_a_field_that_the_source_caught_up_with_leaves_the_patch():
    edit = SetFields(LIMIT, ["config.minute=7", "enabled=false"])
    (patch,) = made(edit, over=SHOP.replace("minute: 5", "minute: 7")).results
    assert patch.values == {("enabled",): False}


def test_a_restored_target_gets_the_weight_of_the_source():
    shop = subject()
    drained = Subject(made(Disable(TARGET)).config, shop.base, shop.masker)
    (patch,) = Restore(TARGET).on(drained).patches
    assert patch.values == {("weight",): 30}


def test_maintenance_replaces_a_termination_that_would_answer_otherwise():
    plugin = "{name: request-termination, enabled: false, config: {trigger: x, body: y}}"
    text = SHOP.replace("          - name: key-auth", f"          - {plugin}")
    result = made(Maintenance("route orders", "Back at 5"), text).config
    fields = find(result, "request-termination", subject().masker).fields
    assert (fields.get("enabled"), fields["config"]) == (None, {"message": "Back at 5"})


def test_metrics_are_turned_on_in_every_instance():
    result = made(EnableMetrics(), SHOP.replace("{name: cors}", "{name: prometheus}")).config
    found = [p.fields for p in result.of("plugins").values() if p.fields["name"] == "prometheus"]
    assert sorted("route" in fields for fields in found) == [False, True]
    assert all(fields["config"]["status_code_metrics"] for fields in found)
