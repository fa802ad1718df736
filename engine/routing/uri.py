"""What Kong does to a request's path, on the way in and on the way out.

Kong compares bytes. So paths, and all other text that is matched, are kept as "octets": a string
with one character for each UTF-8 byte.
"""

import re
from urllib.parse import quote, unquote_plus

RESERVED = "!*'();:@&=+$,/?%#[]"
_ESCAPE = re.compile(r"%([0-9A-Fa-f]{2})")


def octets(text: str) -> str:
    return text if text.isascii() else text.encode(errors="surrogateescape").decode("latin-1")


def readable(text: str) -> str:
    """The reverse of `octets`."""
    return text if text.isascii() else text.encode("latin-1").decode(errors="replace")


def lower(text: str) -> str:
    """Lower case as in Lua, which changes only ASCII letters."""
    return text.encode("latin-1").lower().decode("latin-1")


def normalize(path: str) -> str:
    """The path that routes are matched against: decoded, with no `.`, `..` or empty segment."""
    if "%" in path:
        path = _ESCAPE.sub(_decode, path)
    if "/." not in path and "//" not in path:
        return path
    kept: list[str] = []
    segments = path[1:].split("/")
    for segment in segments:
        if segment == "..":
            del kept[-1:]
        elif segment not in ("", "."):
            kept.append(segment)
    return "/" + "/".join([*kept, ""] if segments[-1] in ("", ".", "..") else kept)


def _decode(found: re.Match[str]) -> str:
    char = chr(int(found[1], 16))
    return found[0].upper() if char in RESERVED else char


def is_refused(path: str) -> bool:
    """Whether nginx answers 400 before Kong sees the request."""
    if "%" not in path and ".." not in path:
        return False
    if "%00" in path or "%" in _ESCAPE.sub("", path):
        return True
    depth = 0
    for segment in _ESCAPE.sub(lambda found: chr(int(found[1], 16)), path).split("/"):
        depth += -1 if segment == ".." else segment not in ("", ".")
        if depth < 0:
            return True
    return False


def escape(path: str) -> str:
    return quote(path, safe=RESERVED, encoding="latin-1")


def query_arguments(query: str) -> dict[str, tuple[str | None, ...]]:
    """The values of each name. None is a name with no `=` after it."""
    found: dict[str, tuple[str | None, ...]] = {}
    for pair in query.split("&"):
        name, equals, value = (unquote_plus(part, "latin-1") for part in pair.partition("="))
        if name:
            found[name] = (*found.get(name, ()), value if equals else None)
    return found


def upstream_path(base: str, path: str, rest: str | None, *, v1: bool) -> str:
    """Joins a service's path and a request's. `rest` is what `strip_path` leaves, if it is on."""
    if rest in (".", ".."):
        rest = ""
    elif rest and rest.startswith(("./", "../")):
        rest = rest.partition("/")[2]
    if v1:
        rest = path[1:] if rest is None else rest
        return base + (rest[1:] if base.endswith("/") and rest.startswith("/") else rest)
    stem = base.removesuffix("/")
    if rest is None:
        return base if path == "/" else stem + path
    if rest:
        return f"{stem}/{rest.removeprefix('/')}"
    keeps_slash = path.endswith("/") and (path != "/" or base != stem)
    return stem + "/" if keeps_slash or not stem else stem
