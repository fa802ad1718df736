"""A marker planted in every kind of secret shows in no output, on either side of a diff."""

import trustme

from tests.support.configs import as_bytes, save, shop
from tests.support.gateways import BackgroundFleet


def planted(side, **changes):
    def mark(kind):
        return f"PLANTED-{kind}-{side}"

    pair = trustme.CA().issue_cert("shop.example")
    redis = {
        "minute": 5,
        "policy": "redis",
        "redis_host": "redis.example",
        "redis_password": mark("redis"),
    }
    plugins = [
        {"name": "rate-limiting", "config": redis | changes},
        {"name": "session", "config": {"secret": mark("session")}},
        {
            "name": "request-transformer",
            "config": {"add": {"headers": [f"Authorization:Bearer {mark('header')}"]}},
        },
        {"name": "http-log", "config": {"http_endpoint": f"http://me:{mark('url')}@127.0.0.1:9/"}},
        {"name": "request-termination", "config": {"message": '${{ env "DECK_NOTE" }}'}},
    ]
    consumer = {
        "username": "ann",
        "keyauth_credentials": [{"key": mark("key")}],
        "basicauth_credentials": [{"username": "ann", "password": mark("password")}],
        "hmacauth_credentials": [{"username": "ann", "secret": mark("hmac")}],
        "jwt_secrets": [{"key": "issuer", "secret": mark("jwt")}],
    }
    key = pair.private_key_pem.bytes().decode()
    certificate = {"cert": pair.cert_chain_pems[0].bytes().decode(), "key": key}
    return shop(
        plugins=plugins, consumers=[consumer], certificates=[certificate]
    ), key.splitlines()[1]


def test_no_command_shows_a_planted_secret(kongtui, tmp_path):
    (old, old_key), (new, new_key), (bad, bad_key) = (
        planted("old"),
        planted("new"),
        planted("bad", policy="PLANTED-key-bad"),
    )
    bad["consumers"].append({**bad["consumers"][0], "username": "bob"})
    files = [save(tmp_path / f"{n}.yaml", document) for n, document in enumerate((old, new, bad))]
    with BackgroundFleet("3.9", "2.8", "3.4-postgres") as fleet:
        kongtui.at(fleet.urls).env["DECK_NOTE"] = "PLANTED-env-old"
        results = [kongtui("push", "-f", files[0], "--yes")]
        kongtui.env["DECK_NOTE"] = "PLANTED-env-new"
        diff = kongtui.json("diff", "-f", files[1], code=1)
        results += [diff, kongtui("push", "-f", files[1], "--yes")]
        results += [
            kongtui("push", "-f", files[2], "--yes"),
            kongtui("check", "-f", files[2], "--against", "3.9"),
        ]
        assert [result.code for result in results] == [0, 1, 0, 1, 1]
        assert "ann" in results[-1].out
        assert "bob" in results[-1].out

        del kongtui.env["DECK_NOTE"]
        new["services"][0]["plugins"][-1]["config"]["message"] = "PLANTED-env-new"
        new["services"][0]["retries"] = 1
        fleet.gateways[0].load(as_bytes(new))
        drifted = fleet.servers[0].name
        for command in (
            ["status"],
            ["export", drifted],
            ["diff", drifted],
            ["diff", "2", "3"],
            ["export"],
            ["history", "--events"],
            ["history"],
            ["revert", "--to", "2", "--yes"],
        ):
            results.append(kongtui(*command))
            assert results[-1].code in (0, 1), results[-1].text
        shown = kongtui("export", "--show-secrets").out

    for result in results:
        assert not [
            secret for secret in ("PLANTED", old_key, new_key, bad_key) if secret in result.text
        ], result.text
    changed = {path for change in diff.json["changes"] for path in change["fields"]}
    assert changed >= {
        "password",
        "secret",
        "config.secret",
        "config.redis.password",
        "config.message",
    }
    assert "PLANTED-session-old" in shown
