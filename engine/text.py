"""Text from outside: read from bytes, and made safe to put on a terminal."""

import webencodings


def decoded(data: bytes) -> str:
    """UTF-8, or UTF-16 if a byte order mark says so. Raises `UnicodeDecodeError`."""
    text, _ = webencodings.decode(data, "utf-8", errors="strict")
    return text


def printable(text: str) -> str:
    """Spell out whatever a terminal would act on or hide: ESC, C1, bidi and the like."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
