"""The first screen: whether all is well, which gateway differs, why, and which key fixes it."""

from textual.app import ComposeResult
from textual.binding import Binding

from engine.sync.views import Alert, GatewayView
from tui import words
from tui.keys import first_key, key, keymap
from tui.screens.alerts import REMEDIES, AlertsScreen
from tui.screens.browser import BrowserScreen
from tui.screens.certificates import CertificatesScreen
from tui.screens.conflicts import ConflictsScreen
from tui.screens.controller import ControllerScreen
from tui.screens.dialogs import Confirm
from tui.screens.diff import DiffScreen
from tui.screens.events import EventsScreen
from tui.screens.explain import ExplainScreen
from tui.screens.gateway import GatewayScreen
from tui.screens.history import HistoryScreen
from tui.screens.operations import OperatingPage, write_keys
from tui.screens.overrides import OverridesScreen
from tui.screens.overview import OverviewScreen
from tui.screens.rollout import RolloutScreen
from tui.screens.targets import TargetsScreen
from tui.screens.traffic import TrafficScreen
from tui.text import Line, fit, join
from tui.widgets.banner import AlertClicked, Banner
from tui.widgets.fleet_table import MANY, SORTS, FleetTable, Grouping
from tui.widgets.prose import Prose
from tui.widgets.selection import Selection
from tui.widgets.table import TitleClicked

_NEED_A_GATEWAY = ("open", "diff", "browse", "mark")

_FIXES = {"drifted": ("diff", "push"), "pending": ("diff", "push"), "empty": ("push",)}


class FleetScreen(OperatingPage):
    TITLE = "Fleet"
    BINDINGS = keymap(
        *write_keys("the marked gateways, or the fleet"),
        key("t", "traffic", "traffic", "Show each route's requests and errors.", show=True),
        key("h", "history", "history", "List the revisions, and roll back to one.", show=True),
        key("d", "diff", "diff", "Compare the gateway with its peers or the source.", show=True),
        key("c", "conflicts", "check", "Show the findings for each Kong version.", show=True),
        key("x", "explain", "explain", "Explain what Kong does with a request.", show=True),
        key("enter", "open", "detail", "Open the gateway, or unfold the group."),
        key("b", "browse", "browse", "Look through the gateway's config.", show=True),
        key("e", "events", "events", "Read the event log.", show=True),
        key("U", "upstream_targets", "targets", "List upstream targets, and drain one.", show=True),
        key("S", "certificates", "certificates", "List the certificates, and when they expire."),
        key("E", "overrides", "overrides", "List the edits that override the source.", show=True),
        key("D", "source_diff", "source diff", "Show what a push of the source would change."),
        key("R", "rollout", "rollout", "Watch or steer the newest rollout."),
        key("!", "alerts", "alerts", "List all alerts in full."),
        key("i", "controller", "controller", "Show the Ingress Controller and its failures."),
        key("space", "mark", "mark", "Mark the gateway or group for a push, revert or pause."),
        key("v", "group", "group", "Group by content, by profile, or not at all.", show=True),
        key("o", "sort", "sort", "Sort by the next column. Worst first is the default."),
        key("O", "reverse", "reverse", "Reverse the sort."),
        key("f", "switch", "fleets", "Choose another fleet or context."),
        key("F", "overview", "all fleets", "See every fleet at once."),
        key("a", "allow", "allow", "Let kongtui read the Secret with the client certificate."),
    )

    def __init__(self) -> None:
        super().__init__()
        self._banner = Banner(id="banner")
        self.main = self._table = FleetTable()
        self._table.grouping = "content" if len(self.snapshot.fleet.targets) > MANY else None
        self._selection = Selection(id="selection", classes="pane")
        self._log = Prose(id="log", classes="pane")

    def body(self) -> ComposeResult:
        yield self._banner
        yield self._table
        yield self._selection
        yield self._log

    @property
    def gateway(self) -> GatewayView | None:
        return self._table.current.gateway if self._table.current else None

    def targets(self) -> tuple[str, ...]:
        return tuple(sorted(self._table.marks))

    def draw(self) -> None:
        snapshot, table = self.snapshot, self._table
        if table.marks:
            table.marks &= {gateway.name for gateway in snapshot.gateways}
        table.draw(snapshot, self.wanted_text)
        table.name_as(self._table_title())
        room = 2 if self.size.height < 32 else 4
        alerts = snapshot.alerts[: room + (len(snapshot.alerts) == room + 1)]
        self._banner.draw(snapshot, [self._remedy(alert) for alert in alerts])
        row = table.current
        fixes = _FIXES.get(row.gateway.sync, ()) if row and row.gateway.writable else ()
        keys = join(self._key_for(action, action) for action in fixes)
        self._selection.draw(row.members if row else (), snapshot, keys)
        # A small fleet leaves its room to the log.
        table.styles.max_height = max(len(snapshot.gateways), 4) + 4
        width, height = self.app.size.width - 2, self.app.size.height
        events = [fit(words.event_line(e), width) for e in snapshot.events[:height]]
        self._log.name_as("Events · newest first")
        self._log.show(events or words.empty("Nothing has happened yet."))

    def _table_title(self) -> str:
        table, total = self._table, len(self.snapshot.gateways)
        parts = [f"Gateways {table.listed:,} of {total:,}" if table.listed < total else "Gateways"]
        parts += [f"grouped by {table.grouping}"] if table.grouping else []
        parts += [f"by {table.sorted_by[0].lower()}" if table.sorted_by else "worst first"]
        parts += [f"{len(table.marks):,} marked"] if table.marks else []
        return " · ".join(parts)

    def _remedy(self, alert: Alert) -> Line:
        """The key that helps. One that would act on another gateway is never offered."""
        if not alert.remedy:
            return []
        action, label = REMEDIES[alert.remedy]
        row = self._table.current
        if action == "diff" and not alert.gateway:
            action = "source_diff"
        elif action in ("open", "diff") and alert.gateway:
            here = row and not row.group and row.gateway.name == alert.gateway
            action = action if here else "alerts"
        return self._key_for(action, label)

    def _key_for(self, action: str, label: str) -> Line:
        if self.why_not(action) or (action == "push" and self.app.rolling_out):
            return []
        binding = next(binding for binding in self.own_keys() if binding.action == action)
        return [(first_key(binding), "key"), (f" {label}", "")]

    def why_not(self, action: str) -> str | None:
        snapshot = self.snapshot
        if action in _NEED_A_GATEWAY and not self.gateway:
            return "No gateway is selected."
        if action == "source_diff" and not snapshot.source:
            return "There is no source. Start kongtui with -f to give one."
        if action == "controller" and not snapshot.fleet.controller:
            return "No controller manages this fleet."
        if action == "allow" and not any(alert.remedy == "secret" for alert in snapshot.alerts):
            return "No Secret is needed."
        if action in ("switch", "allow") and self.app.rolling_out:
            return "A rollout is under way."
        if action == "switch" and not snapshot.fleet.context and not self.app.options.known:
            return "These gateways were given by URL, so there is no other fleet to choose."
        if action == "reverse" and not self._table.sorted_by:
            return "Choose a column with o first."
        return super().why_not(action)

    def offers(self, binding: Binding) -> bool:
        if binding.action == "upstream_targets":
            return bool(self.snapshot.targets)
        if binding.action == "overrides":
            return bool(self.snapshot.overrides)
        if binding.action == "controller":
            return bool(self.snapshot.fleet.controller)
        return super().offers(binding)

    def copied(self) -> str:
        return self._table.text()

    def action_back(self) -> None:
        if self._table.marks and not self.wanted_text and not self.focused:
            self._table.marks.clear()
            self.update()
        else:
            super().action_back()

    async def action_open(self) -> None:
        row = self._table.current
        if row and row.group:
            self._table.opened ^= {row.group}
            self._table.point_at(self._table.cursor)
            self.update()
        elif row:
            await self.app.push_screen(GatewayScreen(row.gateway.name))

    def action_mark(self) -> None:
        table = self._table
        names = table.current.names if table.current else set()
        table.marks = table.marks - names if names <= table.marks else table.marks | names
        table.move("down")

    def action_group(self) -> None:
        order: list[Grouping] = [None, "content", "profile", None]
        self._table.grouping = order[order.index(self._table.grouping) + 1]
        self._rearranged()

    def action_sort(self) -> None:
        titles = [None, *SORTS, None]
        now = self._table.sorted_by
        title = titles[titles.index(now[0] if now else None) + 1]
        self._table.sorted_by = (title, title in ("REQ/S", "5XX")) if title else None
        self._rearranged()

    def action_reverse(self) -> None:
        if now := self._table.sorted_by:
            self._table.sorted_by = now[0], not now[1]
            self._rearranged()

    def on_title_clicked(self, event: TitleClicked) -> None:
        if event.title in SORTS:
            self._table.sorted_by = event.title, self._table.sorted_by == (event.title, False)
            self._rearranged()

    def _rearranged(self) -> None:
        self._table.rewind()
        self._table.remeasure()
        self.update()

    async def action_diff(self) -> None:
        if self.gateway:
            await self.app.push_screen(DiffScreen(self.gateway.name))

    async def action_source_diff(self) -> None:
        await self.app.push_screen(DiffScreen(None))

    async def action_browse(self) -> None:
        if self.gateway:
            await self.app.push_screen(BrowserScreen(self.gateway.name))

    async def action_traffic(self) -> None:
        await self.app.push_screen(TrafficScreen(self.gateway.name if self.gateway else None))

    async def action_explain(self) -> None:
        await self.app.push_screen(ExplainScreen())

    async def action_history(self) -> None:
        await self.app.push_screen(HistoryScreen(self.targets()))

    async def action_conflicts(self) -> None:
        await self.app.push_screen(ConflictsScreen())

    async def action_upstream_targets(self) -> None:
        await self.app.push_screen(TargetsScreen())

    async def action_certificates(self) -> None:
        await self.app.push_screen(CertificatesScreen())

    async def action_overrides(self) -> None:
        await self.app.push_screen(OverridesScreen())

    async def action_events(self) -> None:
        await self.app.push_screen(EventsScreen())

    async def action_rollout(self) -> None:
        await self.app.push_screen(RolloutScreen())

    async def action_controller(self) -> None:
        await self.app.push_screen(ControllerScreen())

    async def action_alerts(self) -> None:
        await self.app.push_screen(AlertsScreen(self.follow_remedy))

    async def action_overview(self) -> None:
        await self.app.push_screen(OverviewScreen())

    def action_switch(self) -> None:
        self.app.attempt(self.app.offer_fleets())

    async def action_allow(self) -> None:
        app, fleet = self.app, self.snapshot.fleet
        secret = str(fleet.client_secret)

        async def allow() -> None:
            await app.link.session(lambda session: session.use_client_secret(secret))
            app.leave_for(fleet)

        question = Confirm(
            "Client certificate",
            [(f"Read the Secret {secret} for {words.fleet_name(fleet)}?", "bold")],
            [("The Admin API asks for a client certificate, and the pods name that Secret.", "")],
        )
        await app.push_screen(question, lambda yes: app.attempt(allow()) if yes else None)

    def on_alert_clicked(self, event: AlertClicked) -> None:
        self.app.call_later(self.follow_remedy, event.alert)

    async def follow_remedy(self, alert: Alert | None) -> None:
        """Do what an alert suggests, for the gateway that it names."""
        if alert is None or alert.remedy is None:
            await self.action_alerts()
        elif alert.remedy == "diff":
            await self.app.push_screen(DiffScreen(alert.gateway))
        elif alert.remedy == "detail" and alert.gateway:
            await self.app.push_screen(GatewayScreen(alert.gateway))
        else:
            await self.app.run_action(REMEDIES[alert.remedy][0], self)
