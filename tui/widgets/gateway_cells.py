"""One gateway's values, as the fleet table and the detail screen show them."""

from engine.sync.views import GatewayView, Health, Sync
from engine.sync.words import count
from tui import words
from tui.text import Line, Span, Tone, join

HEALTH: dict[Health, tuple[Span, str]] = {
    "unreachable": (("✗", "bad"), "It does not answer."),
    "unauthorized": (("✗", "bad"), "It refuses kongtui's credentials."),
    "not-ready": (("○", "warn"), "It answers but has no config, or its pod is unready."),
    "degraded": (
        ("▲", "warn"),
        "It cannot reach its database or control plane, or some polls fail.",
    ),
    "healthy": (("●", "good"), "It answers and has a config."),
}
SYNC: dict[Sync, tuple[Tone, str]] = {
    "empty": ("bad", "It has no config."),
    "drifted": ("bad", "Its config was changed outside kongtui."),
    "unknown": ("dim", "What it runs cannot be read now."),
    "pending": ("warn", "It runs an earlier revision, or the file that it started with."),
    "fallback": ("warn", "It runs an earlier, valid revision, because it cannot have the newest."),
    "in-sync": ("good", "It runs what it should."),
}
NOTHING: Line = [("–", "dim")]  # noqa: RUF001


def known(value: str | None, tone: Tone = "") -> Line:
    return [(value, tone)] if value else NOTHING


def health(gateway: GatewayView, now: float | None = None) -> Line:
    """With `now`, it says for how long a gateway has been unhealthy."""
    if gateway.waiting:
        return [("◌ connecting", "dim")]
    if gateway.stale and gateway.health == "healthy":
        age = f" {words.span_of(now - gateway.seen)}" if now and gateway.seen else ""
        return [(f"? stale{age}", "warn")]
    line = words.said(HEALTH[gateway.health][0], gateway.health)
    if now and gateway.health != "healthy":
        line.append((f" {words.span_of(now - gateway.since)}", "dim"))
    return line


def sync(gateway: GatewayView) -> Line:
    state: Span = (gateway.sync, "dim" if gateway.stale else SYNC[gateway.sync][0])
    paused: Line = [("paused", "warn")] if gateway.pause else []
    return join([[("loading", "info") if gateway.loading else state], paused], " ")


def config_hash(gateway: GatewayView) -> Line:
    if not gateway.config_hash:
        return NOTHING
    # The ~ marks a digest that kongtui computed, as a database gateway has no hash.
    text = f"~{gateway.config_hash}" if gateway.hash_computed else gateway.config_hash
    return [(text[:8], "dim" if gateway.stale else "")]


def revision(gateway: GatewayView) -> Line:
    if gateway.revision is not None:
        return [(f"r{gateway.revision}", "dim" if gateway.stale else "")]
    return [("?", "warn")] if gateway.sync == "drifted" else NOTHING


def findings(gateway: GatewayView, *, brief: bool = False) -> Line:
    parts: list[Line] = []
    for level, number in (("error", gateway.errors), ("warning", gateway.warnings)):
        sign, tone = words.LEVELS[level]
        if number and not (brief and parts):
            short = brief or (gateway.errors and gateway.warnings)
            parts.append([(f"{sign} {number if short else count(number, level)}", tone)])
    return join(parts, " ")
