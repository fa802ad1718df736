"""Probes from their text to the proxy port, plain and over TLS."""

import json
import ssl
from contextlib import suppress
from random import Random

import pytest
import trustme

from engine.errors import BadInput, KongtuiError, Refused
from engine.fleet import Target
from engine.kong import probes
from engine.kong.admin import Admin
from engine.kong.probes import Prober, parse_probe
from engine.kong.proxy import ProxyRequest, send_to_proxy
from engine.kong.status import read_node
from engine.options import AdminOptions
from engine.simulator.gateway import Gateway
from engine.simulator.server import Server

SECURE = {"name": "secure", "paths": ["/secure"], "protocols": ["https"]}
BY_NAME = {"name": "named", "paths": ["/named"], "protocols": ["https"], "snis": ["shop.example"]}
POSTS = {"name": "posts", "paths": ["/posts"], "methods": ["POST"]}
CONFIG = {
    "_format_version": "3.0",
    "routes": [SECURE, BY_NAME, POSTS],
    "plugins": [
        {"name": "request-termination", "route": name, "config": {"status_code": 200}}
        for name in ("secure", "named", "posts")
    ],
}


async def way_to(server):
    target = Target("kong", server.url)
    admin = Admin(target, AdminOptions(), read_only=True, timeout=10)
    try:
        return target, await read_node(admin)
    finally:
        await admin.close()


@pytest.fixture
async def server(monkeypatch):
    monkeypatch.setattr(probes, "_GAP", 0)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("other.example").configure_cert(tls)
    async with Server(Gateway(boot_config=json.dumps(CONFIG).encode()), proxy_tls=tls) as server:
        yield server


async def failure(server, *texts, port=None):
    prober = Prober([parse_probe(text) for text in texts], port=port, timeout=10)
    way = await way_to(server)
    await prober.require_proxies([way])
    return await prober.first_failure(*way, grace=0)


async def test_a_probe_has_a_method_a_scheme_and_a_server_name(server):
    passing = (
        "https://shop.example/secure=200",
        "https://shop.example:443/named=200",
        "https:///named=200; Host: shop.example",
        "https://else.example/named=404",
        "post /posts=200",
        "http://shop.example/posts=404",
    )
    assert await failure(server, *passing) is None
    plain = int(server.proxy_url.rpartition(":")[2])
    assert await failure(server, *passing, port=plain) is None
    assert await failure(server, "PUT https://a/posts?key=k=200") == (
        "probe PUT https://a/posts=200 got 404"
    )


async def test_a_426_says_to_use_https(server):
    assert "start the probe with https://" in await failure(server, "/secure=200")


async def test_an_https_probe_is_refused_first_if_there_is_no_tls_port():
    async with Server(Gateway()) as server:
        with pytest.raises(KongtuiError, match="names no HTTPS proxy port"):
            await failure(server, "/a=404", "https://a/a=404")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("/new=200; Content-Length: 5", "no body"),
        ("/new=200; transfer-encoding: gzip", "no body"),
        ("/new=200; Host: a; Host: b", "twice"),
        ("https://a..b/new=200", "host must be"),
        ("https://user:s3cret@a/new=200", "host must be"),
        ("/new\x7f=200", "control characters"),
        ("/new=200; apikey: s3cret\udcff", "NAME: VALUE"),
        ("/new=200; s3cret", "NAME: VALUE"),
        ("ftp://a/new=200", "PATH=STATUS"),
        ("/" + "a" * 70_000 + "=200", "longer than"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_probe_that_cannot_be_sent_is_refused_and_not_quoted(text, said):
    with pytest.raises(BadInput, match=said) as refusal:
        parse_probe(text)
    assert "s3cret" not in refusal.value.message


async def test_every_probe_that_is_accepted_can_be_sent(server):
    chance, way, sent = Random(1), await way_to(server), 0
    bits = [*"a./:@%#?[]\\é\u2028\x85\t ;", "..", "//", "xn--", "a" * 64, "\udcff", "%zz", "5"]
    names = ["Host", "Content-Length", "Connection", "Expect", "TE", "X-a", "é"]

    def some():
        return "".join(chance.choices(bits, k=chance.randrange(3)))

    while sent < 60:
        start = chance.choice(["", "HEAD ", "https://", "DELETE https://"])
        with suppress(BadInput):
            probe = parse_probe(f"{start}{some()}/{some()}=404; {chance.choice(names)}: {some()}")
            said = await Prober([probe], port=None, timeout=10).first_failure(*way, grace=0)
            assert said is None or said.endswith("got 400"), probe
            sent += 1


async def test_the_path_is_sent_as_written_and_read_only_sends_no_post(server):
    way, seen, handle = await way_to(server), [], server.gateway.handle

    async def watch(api, method, target, *rest):
        seen.append((method, target))
        return await handle(api, method, target, *rest)

    server.gateway.handle = watch
    options = {"port": None, "timeout": 10, "read_only": True}
    request = ProxyRequest("GET", "https", "a", "/secure/x/../é%2F?a=b c#d")
    reply = await send_to_proxy(*way, request, **options)
    assert (reply.status, reply.headers["server"][:5]) == (200, "kong/")
    with pytest.raises(Refused):
        await send_to_proxy(*way, ProxyRequest("POST", None, None, "/posts"), **options)
    assert seen == [("GET", "/secure/x/../%C3%A9%2F?a=b%20c")]
