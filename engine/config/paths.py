"""Route paths in Kong 2.8's spelling, where a path is a regex if it has an unusual character."""

from urllib.parse import quote

from engine.config.spelling import PLAIN_PATH, migrated_path

_RESERVED = "!#$&'()*+,:;=?@[]"
_STILL_A_REGEX = "(?:)"
# Private-use characters, to carry the reserved ones through decoding unchanged.
_HIDE = {ord(char): 0xF0000 + ord(char) for char in _RESERVED}
_SHOW = {hidden: char for char, hidden in _HIDE.items()}


def normalised(literal: str) -> str:
    """A literal path as Kong compares it: percent-decoded, and with no dot segments."""
    if "%" not in literal and "/." not in literal:
        return literal
    return migrated_path(quote(literal.translate(_HIDE), safe="/%")).translate(_SHOW)


def decoded(regex: str) -> str:
    """A regex as 2.8 runs it. 3.x does not decode one."""
    return migrated_path(regex + "$")[1:-1]


def must_be_escaped(literal: str) -> bool:
    """Whether it can reach 2.8 only as a regex."""
    return not PLAIN_PATH.fullmatch(literal) and any(char in _RESERVED for char in literal)


def to_legacy(path: str) -> str:
    if PLAIN_PATH.fullmatch(path) and not path.startswith("~"):
        return path
    if path.startswith("~"):
        return path[1:] + (_STILL_A_REGEX if _needs_mark(path[1:]) else "")
    # Kong decodes what is encoded here, and the path stays a prefix.
    path = quote(path, safe=_RESERVED + "/%")
    if must_be_escaped(path):
        return "".join("\\" + char if char in _RESERVED + "." else char for char in path)
    return path


def from_legacy(path: str) -> str:
    if PLAIN_PATH.fullmatch(path):
        return normalised(path)
    if literal := _as_literal(path):
        return literal
    bare = path.removesuffix(_STILL_A_REGEX)
    return "~" + decoded(bare if _needs_mark(bare) else path)


def _as_literal(legacy: str) -> str:
    """The literal path that `to_legacy` spells this way, if there is one."""
    literal = legacy.replace("\\", "")
    spelled = literal.startswith("/") and to_legacy(literal) == legacy
    return normalised(literal) if spelled else ""


def _needs_mark(regex: str) -> bool:
    while regex.endswith(_STILL_A_REGEX):
        regex = regex.removesuffix(_STILL_A_REGEX)
    return bool(PLAIN_PATH.fullmatch(regex) or _as_literal(regex))
