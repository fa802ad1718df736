"""`set`, `edit`, `unset`, `targets` and `certificates`."""

import re
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import trustme

from tests.support.configs import line_of, posts, save, shop
from tests.support.waiting import wait_until

TARGET = "127.0.0.1:9001 of pool"
REDIS = {"policy": "redis", "redis_host": "redis", "redis_password": "redis-secret-0123"}
CONFIG = shop(
    "/shop",
    plugins=[{"name": "rate-limiting", "config": {"minute": 5, **REDIS}}],
    upstreams=[
        {
            "name": "pool",
            "targets": [{"target": "127.0.0.1:9001", "weight": 30}, {"target": "127.0.0.1:9002"}],
        }
    ],
)


def editor(folder, old, new):
    """Replaces text, and keeps what it was shown."""
    script = folder / "editor.py"
    script.write_text(
        "import sys, pathlib\n"
        "file = pathlib.Path(sys.argv[1])\n"
        f"pathlib.Path({str(folder / 'seen')!r}).write_text(file.read_text())\n"
        f"text = file.read_text().replace({old!r}, {new!r})\n"
        "file.write_bytes(text.replace('\\n', '\\r\\n').encode('utf-8-sig'))\n"
    )
    return {"VISUAL": f"{sys.executable} {script}", "TMPDIR": str(folder)}


def test_set_makes_an_override_that_status_lists_and_unset_ends(kongtui, fleet, file):
    kongtui.json("push", "-f", save(file, CONFIG), "--yes")
    ambiguous = kongtui("set", "shop", "retries=1", "--yes")
    assert ambiguous.code == 2
    assert {"services/shop", "routes/shop"} <= set(ambiguous.err.split())
    assert kongtui("set", TARGET, "weight=0").code == 3
    typo = kongtui.json("set", TARGET, "wieght=0", "--yes", code=1)
    assert "weight" in typo.json["findings"][0]["hint"]
    assert posts(*fleet.gateways) == [1, 1, 1]

    kongtui.json("pause")
    done = kongtui.json("set", TARGET, "weight=0", "--yes", "-m", "disk full")
    assert (done.json["revision"], done.all_of("result")) == (2, ["applied"] * 3)
    status = kongtui.json("status", "-f", file).json
    (override,) = status["overrides"]
    assert status["paused"]
    assert (override["entity"], override["fields"]) == (TARGET, {"weight": 0})
    assert (override["why"], override["line"]) == ("disk full", line_of(file, "weight: 30"))
    assert f"{file}:{override['line']}" in kongtui("status", "-f", file).out
    assert "change the source (-f shows the line)" in kongtui("status").out
    assert kongtui.json("diff", "-f", file).json["changes"] == []

    kongtui.json("unset", TARGET, "--yes")
    assert kongtui.json("status").json["overrides"] == []
    assert kongtui.json("diff", "1", "3").json["changes"] == []


def test_edit_shows_no_secret_loses_none_and_keeps_text_that_failed(kongtui, fleet, file, tmp_path):
    kongtui.json("push", "-f", save(file, CONFIG), "--yes")
    done = kongtui("edit", "rate-limiting", "--yes", env=editor(tmp_path, "minute: 5", "minute: 7"))
    assert done.code == 0, done.text
    assert "redis-secret" not in done.text + (tmp_path / "seen").read_text()
    (plugin,) = fleet.gateways[2].tables["plugins"].values()
    assert (plugin["config"]["minute"], plugin["config"]["redis_password"]) == (
        7,
        REDIS["redis_password"],
    )

    failed = kongtui(
        "edit", "rate-limiting", "--yes", env=editor(tmp_path, "minute: 7", "minute: [")
    )
    assert (failed.code, posts(*fleet.gateways)) == (2, [2, 2, 2])
    assert "minute: [" in Path(re.search(r"saved in (\S+)\.", failed.err)[1]).read_text()

    secret = kongtui("set", "rate-limiting", "config.redis_password=new-secret-0123", "--yes")
    shown = secret.text + kongtui("status").text + kongtui("history", "--events").text
    assert (secret.code, "-secret-0123" in shown) == (0, False)


def test_targets_and_certificates_are_listed_for_the_fleet(kongtui, fleet, file):
    ends = datetime.now(UTC) + timedelta(days=6, hours=1)
    made = trustme.CA(organization_name="Shop CA").issue_cert("shop.test", not_after=ends)
    pem, key = made.cert_chain_pems[0].bytes().decode(), made.private_key_pem.bytes().decode()
    pushed = kongtui(
        "push", "-f", save(file, CONFIG | {"certificates": [{"cert": pem, "key": key}]}), "-y"
    )
    assert "+ certificate shop.test (issued by Shop CA, 6 days left)" in pushed.out
    assert "BEGIN CERTIFICATE" not in pushed.out
    (listed,) = kongtui.json("certificates", code=1).json["certificates"]
    assert (listed["names"], listed["days_left"], len(listed["gateways"])) == (["shop.test"], 6, 3)
    targets = kongtui.json("targets").json["targets"]
    assert [(t["weight"], set(t["gateways"].values())) for t in targets] == [
        (30, {"unchecked"}),
        (100, {"unchecked"}),
    ]
    with kongtui.background("run", "--listen", "127.0.0.1:0") as run:
        url = f"http://{run.said('listening on').split()[-1]}/metrics"
        wait_until(lambda: "kongtui_target_gateways{" in httpx.get(url).text)
        metrics = httpx.get(url).text
    assert 'state="unchecked",target="127.0.0.1:9001",upstream="pool"} 3.0' in metrics
    expiry = re.search(r'expiry_timestamp_seconds\{.*name="shop.test"\} (.+)', metrics)
    assert float(expiry[1]) == int(ends.timestamp())
