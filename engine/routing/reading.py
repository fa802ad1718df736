"""Requests as people type and paste them: a URL, a line of a file, or a curl command."""

import base64
import ipaddress
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace
from urllib.parse import quote, unquote

from engine.config.mask import inline_secrets, is_secret_header
from engine.errors import BadInput
from engine.routing.request import Request, split_port

MOST_CHARACTERS = 16_384
_EXAMPLE = "Write it like GET https://shop.example/orders/42."
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_METHOD = re.compile(r"([A-Za-z]+)\s+(\S.*)", re.DOTALL)
_URL = re.compile(r"(?:(?P<scheme>[A-Za-z][\w+.-]*)://)?(?:(?P<login>[^/?#]*)@)?(?P<host>[^/?#]*)")
_HOST = re.compile(r"[\w.~-]+|\[[0-9A-Fa-f:.]+\]", re.ASCII)
# A header's value can have a semicolon too.
_NEXT_HEADER = re.compile(r";\s*(?=[\w-]+:(?!//))")
_PRINTABLE = "".join(map(chr, range(33, 127)))
_CURL_HEADERS = {"-A": "User-Agent", "-e": "Referer", "-b": "Cookie"}
_CURL_LONG = {
    "--request": "-X",
    "--header": "-H",
    "--user": "-u",
    "--user-agent": "-A",
    "--head": "-I",
    "--referer": "-e",
    "--cookie": "-b",
    "--get": "-G",
    "--upload-file": "-T",
    "--form": "-F",
    **dict.fromkeys(("--data", "--data-raw", "--data-binary", "--data-ascii"), "-d"),
    "--cert": "-E",
    "--form-string": "-F",
    "--data-urlencode": "-d",
}
# curl adds these headers for an option that sends a body.
_CURL_BODIES = {
    "--json": ("Content-Type: application/json", "Accept: application/json"),
    "-d": ("Content-Type: application/x-www-form-urlencoded",),
    "-F": ("Content-Type: multipart/form-data",),
}
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*+\"""", re.DOTALL)
_SHELL_VARIABLE = re.compile(r"(?<!\\)\$[{(]?[A-Za-z_]\w*[})]?")
_CURL_WITH_VALUE = {f"-{letter}" for letter in "XHuAebdFTowmxcDEKrCYyzU"} | {
    f"--{name}"
    for name in """url json url-query output write-out max-time connect-timeout proxy resolve
    connect-to cacert key capath cookie-jar dump-header retry retry-delay max-redirs interface
    limit-rate range oauth2-bearer unix-socket noproxy proxy-user config""".split()  # noqa: SIM905
}


def request(
    url: str,
    method: str = "GET",
    headers: Iterable[str] = (),
    *,
    consumer: str | None = None,
    ip: str | None = None,
) -> Request:
    """Each header is `NAME: VALUE`. A URL with no scheme is http. Raises `BadInput`."""
    if method == "curl":
        return _curl(f"curl {shlex.quote(url)}", headers, consumer, ip)
    if not _TOKEN.fullmatch(method):
        raise BadInput(f"{method!r} is not an HTTP method.", _EXAMPLE)
    url, login = _url(url.strip())
    pairs = [_header(text) for text in headers]
    if login and all(name.lower() != "authorization" for name, _ in pairs):
        pairs.append(_header(_basic(login)))
    if len(url) + sum(len(name + value) for name, value in pairs) > MOST_CHARACTERS:
        raise BadInput(f"The request is longer than {MOST_CHARACTERS:,} characters.")
    try:
        ip = ip and str(ipaddress.ip_address(ip))
    except ValueError:
        raise BadInput(f"{ip!r} is not an IP address.") from None
    secrets = {value for name, value in pairs if value and is_secret_header(name)}
    secrets |= {url[start:end] for start, end in inline_secrets(url)}
    return Request(method.upper(), url, tuple(pairs), consumer, ip, secrets=frozenset(secrets))


def _url(text: str) -> tuple[str, str]:
    found = _URL.match(text)
    assert found, "It matches any text"
    scheme = (found["scheme"] or "http").lower()
    if scheme not in ("http", "https"):
        raise BadInput(f"Only http and https requests can be explained, not {scheme}.", _EXAMPLE)
    if not text:
        raise BadInput("There is no URL.", _EXAMPLE)
    name, port = split_port(found["host"] or ("" if found["scheme"] else "localhost"))
    try:
        name = name if name.isascii() else name.encode("idna").decode()
    except UnicodeError:
        name = ""
    if not _HOST.fullmatch(name) or not 0 < (1 if port is None else port) < 65536:
        raise BadInput(f"{found['host'][:80]!r} is not a host, or a host and a port.", _EXAMPLE)
    rest = text[found.end() :].partition("#")[0]
    rest = quote(rest if rest.startswith("/") else f"/{rest}", _PRINTABLE, errors="surrogateescape")
    return f"{scheme}://{name}{f':{port}' if port else ''}{rest}", unquote(found["login"] or "")


def _header(text: str) -> tuple[str, str]:
    name, colon, value = (part.strip() for part in text.partition(":"))
    if not colon or not _TOKEN.fullmatch(name) or re.search(r"[\x00-\x08\x0a-\x1f\x7f]", value):
        shown = re.split(r"[\s:=]", name)[0][:40]
        raise BadInput(f"The header {shown!r} cannot be read.", "Write it as 'NAME: VALUE'.")
    return name, value


def _basic(login: str) -> str:
    pair = login if ":" in login else f"{login}:"
    return f"Authorization: Basic {base64.b64encode(pair.encode(errors='replace')).decode()}"


def parse(
    text: str, headers: Iterable[str] = (), *, consumer: str | None = None, ip: str | None = None
) -> Request:
    """`[METHOD] URL[; NAME: VALUE]... [as CONSUMER] [from ADDRESS]`, or a curl command."""
    text = text.strip().removeprefix("$ ")
    if len(text) > 4 * MOST_CHARACTERS:
        raise BadInput(f"The request is longer than {MOST_CHARACTERS:,} characters.")
    if found := re.search(r"\sfrom ([\d.]+|[\da-fA-F]*:[\da-fA-F:.]+)$", text):
        text, ip = text[: found.start()], found[1]
    if found := re.search(r"""\sas ([^\s'"]+)$""", text):
        text, consumer = text[: found.start()], found[1]
    if re.match(r"curl(\.exe)?\s", text):
        return _curl(text, headers, consumer, ip)
    line, *own = _NEXT_HEADER.split(text)
    found = _METHOD.fullmatch(re.sub(r"\sHTTP/[\d.]+$", "", line.strip()))
    method, url = (found[1], found[2]) if found else ("GET", line)
    return request(url, method, [*own, *headers], consumer=consumer, ip=ip)


def lines(
    text: str,
    name: str,
    headers: Iterable[str] = (),
    *,
    consumer: str | None = None,
    ip: str | None = None,
) -> Iterator[Request]:
    """One request on each line. Empty lines and those that start with # are skipped."""
    for number, line in enumerate(re.split(r"\r\n|\r|\n", text), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            try:
                yield parse(line, headers, consumer=consumer, ip=ip)
            except BadInput as error:
                raise BadInput(f"{name}:{number}: {error.message}", error.hint) from None


def _curl_options(words: list[str]) -> Iterator[tuple[str, str]]:
    """Each option with its value. A URL comes as `--url`."""
    rest = iter(words)
    for word in rest:
        if word in ("|", ";", "&&", ">"):
            return
        if word.startswith("--"):
            name = _CURL_LONG.get(word, word)
            yield name, next(rest, "") if name in _CURL_WITH_VALUE else ""
        elif word.startswith("-"):
            for at, letter in enumerate(word[1:], 2):
                if f"-{letter}" in _CURL_WITH_VALUE:
                    yield f"-{letter}", word[at:] or next(rest, "")
                    break
                yield f"-{letter}", ""
        else:
            yield "--url", word


def _curl(text: str, more: Iterable[str], consumer: str | None, ip: str | None) -> Request:
    try:
        # A line that is pasted into a one-line field keeps its backslash, and loses its end.
        words = shlex.split(re.sub(r"(?<=\s)\\\s|(?<=\s)\$(?=')", " ", text))[1:]
    except ValueError as error:
        raise BadInput(f"The curl command cannot be read: {str(error).lower()}.") from None
    options = list(_curl_options(words))
    given = dict(options)

    def values(*names: str) -> list[str]:
        return [value for name, value in options if name in names]

    # The value of an option that is not known here looks like a URL too.
    url = max(values("--url"), key=lambda url: ("://" in url, "." in url), default="")
    _refuse_variables(text, [url, *values("-H", "-u", "-X", "-b", "--oauth2-bearer")])
    headers = [value for value in values("-H") if value.partition(":")[2].strip()]
    implied = [
        f"{header}: {given[name]}" for name, header in _CURL_HEADERS.items() if name in given
    ]
    implied += [_basic(given["-u"])] if "-u" in given else []
    implied += [f"Authorization: Bearer {token}" for token in values("--oauth2-bearer")[-1:]]
    if query := "&".join(values("--url-query", *["-d"] * ("-G" in given))):
        url += ("&" if "?" in url else "?") + query
    if "-G" not in given:
        implied += next((added for name, added in _CURL_BODIES.items() if name in given), ())
    stated = {header.partition(":")[0].lower() for header in (*values("-H"), *more)}
    headers += [header for header in implied if header.partition(":")[0].lower() not in stated]
    methods = {"-I": "HEAD", "-G": "GET", "-T": "PUT"} | dict.fromkeys(_CURL_BODIES, "POST")
    method = given.get("-X") or next((m for name, m in methods.items() if name in given), "GET")
    found = request(url, method.upper(), [*headers, *more], consumer=consumer, ip=ip)
    return replace(found, has_certificate="-E" in given)


def _refuse_variables(command: str, values: list[str]) -> None:
    """A shell fills in `$NAME`, except in single quotes."""
    expanded = _QUOTED.sub(lambda quoted: "" if quoted[0][0] == "'" else quoted[0], command)
    for variable in _SHELL_VARIABLE.findall(expanded):
        if any(variable in value for value in values):
            hint = "Write its value. For a credential, leave it out and add `as CONSUMER`."
            raise BadInput(f"The curl command has the shell variable {variable[:40]}.", hint)
