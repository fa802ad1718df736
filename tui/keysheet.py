"""Writes docs/keys.md from the bindings: `python -m tui.keysheet > docs/keys.md`."""

from tui.screens.alerts import AlertsScreen
from tui.screens.browser import BrowserScreen
from tui.screens.certificates import CertificatesScreen
from tui.screens.conflicts import ConflictsScreen
from tui.screens.controller import ControllerScreen
from tui.screens.diff import DiffScreen
from tui.screens.explain import ExplainScreen
from tui.screens.fleet import FleetScreen
from tui.screens.gateway import GatewayScreen
from tui.screens.history import HistoryScreen
from tui.screens.impact import ImpactScreen
from tui.screens.opening import OpeningScreen
from tui.screens.overrides import OverridesScreen
from tui.screens.overview import OverviewScreen
from tui.screens.page import Page
from tui.screens.plan import PlanScreen
from tui.screens.rollout import RolloutScreen
from tui.screens.targets import TargetsScreen
from tui.screens.traffic import TrafficScreen

PAGES: tuple[type[Page], ...] = (
    Page,
    FleetScreen,
    GatewayScreen,
    TrafficScreen,
    PlanScreen,
    RolloutScreen,
    HistoryScreen,
    DiffScreen,
    ImpactScreen,
    ExplainScreen,
    ConflictsScreen,
    BrowserScreen,
    TargetsScreen,
    CertificatesScreen,
    OverridesScreen,
    AlertsScreen,
    ControllerScreen,
    OverviewScreen,
    OpeningScreen,
)
_INTRODUCTION = """\
# Keys

<!-- Made from the bindings by `python -m tui.keysheet > docs/keys.md`. -->

`?` lists the keys of the screen that you are on. A key in brackets, such as `(p push)`, is not
available now; press it to see why.

A push, a revert or an edit shows its plan first, and `y` confirms it. After that first write, or
with `--sync`, the console also refills empty gateways automatically.
To delete much of a config, or to pause the Ingress Controller, you must type a word to confirm.

With the mouse, click a line to select it, double-click to open it, click a column's title to sort
the fleet, and click an alert or a key to run it. Copying needs a terminal that allows OSC 52.

The console starts dark. `KONGTUI_THEME=light` starts it light, and `NO_COLOR=1` leaves
all colour out.
"""


def keysheet() -> str:
    lines = [_INTRODUCTION]
    for page in PAGES:
        lines += [f"## {page.TITLE}", "", "| Key | Does |", "|---|---|"]
        for binding in page.own_keys():
            keys = " ".join(f"`{name}`" for name in str(binding.key_display).split())
            lines.append(f"| {keys} | {binding.tooltip} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    print(keysheet(), end="")
