"""The console's own two themes. Textual's are offered in the palette too."""

from textual.theme import Theme


def _theme(name: str, *, dark: bool, ground: str, ink: str, signs: str) -> Theme:
    background, surface, panel, cursor = ground.split()
    foreground, muted, rule = ink.split()
    primary, accent, success, warning, error = signs.split()
    return Theme(
        name=name,
        dark=dark,
        background=background,
        surface=surface,
        panel=panel,
        foreground=foreground,
        primary=primary,
        accent=accent,
        success=success,
        warning=warning,
        error=error,
        variables={
            "text-primary": primary,
            "text-accent": accent,
            "text-success": success,
            "text-warning": warning,
            "text-error": error,
            "foreground-muted": muted,
            "block-cursor-blurred-background": cursor,
            "border-blurred": rule,
            "scrollbar": rule,
            "scrollbar-background": background,
        },
    )


DARK = _theme(
    "kongtui-dark",
    dark=True,
    ground="#11151c #181e28 #202836 #263349",
    ink="#d9dfe9 #8792a5 #394456",
    signs="#6cb2ff #5fd7d0 #6fd08c #f0c05a #ff7b7b",
)
LIGHT = _theme(
    "kongtui-light",
    dark=False,
    ground="#fbfcfd #f0f3f7 #e4e9f0 #d7e5fa",
    ink="#1d2530 #5b6678 #b9c2d0",
    signs="#0b5cc4 #00706e #17733a #8f5c00 #c2222c",
)
