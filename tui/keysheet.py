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

Press `?` on any screen to see its keys. The bottom line shows the main ones:

```text
 p push  r revert  s pause  t traffic  h history  d diff  c check  x explain  ? help  q quit
```

A key in brackets, such as `(p push)`, is not available now. Press it to see why.

A push, a revert or an edit shows its plan first, and `y` confirms it. For a large deletion, a push
that exposes a request, or a pause of the Ingress Controller, you must type a word to confirm.

| With the mouse | Does |
|---|---|
| Click a line | Select it |
| Double-click a line | Open it |
| Click a column's title | Sort the fleet |
| Click an alert or a key | Run its action |

To copy with `C`, your terminal must allow OSC 52.

The console starts with the dark theme. `KONGTUI_THEME=light` selects the light one. `NO_COLOR=1`
turns colours off.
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
