"""Text from files, gateways and the cluster, made safe to put on a terminal."""


def printable(text: str) -> str:
    """Spell out whatever a terminal would act on or hide: ESC, C1, bidi and the like."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
