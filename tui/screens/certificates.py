"""Every certificate that a gateway has, the first to expire at the top."""

from functools import partial

from textual.app import ComposeResult

from engine.config.certificate import SOON, end_date, time_left
from engine.sync.views import CertificateView
from engine.sync.words import count
from tui import words
from tui.keys import keymap
from tui.screens.edit import OVERRIDE_KEYS, EditingPage, Selected
from tui.text import Line, Span, matches, plain
from tui.widgets.prose import Prose
from tui.widgets.table import Column, Table


def left(ends: float | None, now: float) -> Line:
    if ends is None:
        return words.said(("?", "warn"), "not known")
    sign: Span = (
        ("✗", "bad") if ends < now else ("▲", "warn") if ends < now + SOON else ("●", "good")
    )
    return words.said(sign, time_left(ends, now))


def _left(now: float, view: CertificateView) -> Line:
    return left(view.ends, now)


def _in_full(view: CertificateView) -> list[Line]:
    facts = {
        "names": ", ".join(view.names) or "Not known: it is in a vault, or is not PEM.",
        "expires": end_date(view.ends) if view.ends else "",
        "used by": words.some(view.used_by, 6),
        "on": words.some(view.gateways, 6),
        "id": view.id,
    }
    return [[(f"{name:8}", "dim"), (text, "")] for name, text in facts.items() if text]


class CertificatesScreen(EditingPage):
    TITLE = "Certificates"
    BINDINGS = keymap(*OVERRIDE_KEYS)

    def __init__(self) -> None:
        super().__init__()
        self.main = self._table = Table[CertificateView](lambda view: (view.id, view.fingerprint))
        self._detail = Prose(id="detail", classes="pane")

    def body(self) -> ComposeResult:
        yield self._table
        yield self._detail

    def draw(self) -> None:
        snapshot, total = self.snapshot, len(self.snapshot.gateways)
        self._table.columns = [
            Column("NAMES", lambda v: [(v.title, "bold")], least=24),
            Column("KIND", lambda v: [("CA", "")] if v.is_ca else [], optional=True),
            Column("ISSUER", lambda v: [(v.issuer or "", "")], least=12),
            Column("EXPIRES", partial(_left, snapshot.time)),
            Column("GATEWAYS", lambda v: [(f"{len(v.gateways):,} of {total:,}", "dim")], spare=1),
        ]
        shown = [
            view
            for view in snapshot.certificates
            if matches(self.wanted_text, " ".join([*view.names, view.issuer or "", view.id]))
        ]
        none = "No gateway reports a certificate."
        self._table.show(shown, words.empty("Nothing matches." if snapshot.certificates else none))
        self._table.name_as(f"{count(len(shown), 'certificate')} · earliest expiry first")
        view = self._table.current
        self._detail.name_as(view.title if view else "")
        self._detail.show(_in_full(view) if view else [])

    def selected(self) -> Selected | None:
        view = self._table.current
        return Selected(view.type, view.reference) if view else None

    def copied(self) -> str:
        return "\n".join(map(plain, _in_full(self._table.current))) if self._table.current else ""
