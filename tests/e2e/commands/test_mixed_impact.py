"""The impact of one change on gateways of several versions."""

from tests.support.configs import save, shop


def test_an_effect_is_shown_once_though_versions_order_plugins_differently(kongtui, file, tmp_path):
    plugins = [{"name": "key-auth"}, {"name": "correlation-id"}]
    base = tmp_path / "base.yaml"
    save(base, shop("/orders", "/cart", plugins=plugins))
    save(file, shop("/orders", plugins=plugins))
    offline = "diff", "-f", file, "--base", base, "--against", "3.4,3.9"

    text = kongtui(*offline).out
    effects = kongtui.json(*offline, code=1).json["impact"]

    assert "Impact on requests: 1 unrouted\n" in text
    (row,) = (line for line in text.splitlines() if "UNROUTED" in line)
    assert row.endswith("404")
    assert sorted(effect["gateways"] for effect in effects) == [["3.4"], ["3.9"]]
