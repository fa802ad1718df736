"""Sends requests through a real Kong, and reads which route took each and what the backend got.

The gateway needs allow_debug_header=on (3.x) and trusted_ips=127.0.0.1, so that a request can
name its client's address.
"""

import http.client
import socket
import ssl
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import urlsplit

import httpx

from engine.compat.render import render
from engine.routing.plugins import settings_of
from engine.routing.request import Request
from tests.support import route_tables as tables


class Seen(NamedTuple):
    route: str | None
    status: int | None
    """None if the backend answered."""
    target: str | None
    """The path and query that the backend was asked for."""
    consumer: str | None
    instance: str | None
    """The mark of the response-transformer that ran."""


def expected(answer):
    """An answer, as `Proxy.send` would see it."""
    target = answer.upstream_url and "/" + answer.upstream_url.split("/", 3)[3]
    marks = [p for p in answer.plugins if p.fields["name"] == "response-transformer"]
    instance = settings_of(marks[0])["add"]["headers"][0].partition(":")[2] if marks else None
    consumer = answer.consumer if answer.proxied else None
    return Seen(answer.route, answer.status, target, consumer, instance)


def choices(answer):
    """The routes that Kong may take when an answer is not certain. None is a cached 404."""
    return answer.route, *answer.rivals, *[None] * ("has no route" in answer.why)


# No regex of the random tables matches this path. One could outrank the mark's route.
_MARK = Request("PURGE", "http://mark.invalid:8000/", (("x-mark", "1"),))


def marked(document, router, mark):
    """With a route that outranks all others, to see when a gateway's router has the config."""
    route = {"name": f"mark-{mark}"}
    if router.endswith("expressions"):
        route |= {"expression": 'http.host == "mark.invalid"', "priority": 1000}
    else:
        route |= {"hosts": ["mark.invalid"], "paths": ["~/"], "methods": ["PURGE"]}
        route |= {"headers": {"x-mark": ["1"]}}
    config = {"add": {"headers": [f"x-instance:mark-{mark}"]}}
    plugin = {"name": "response-transformer", "route": route["name"], "config": config}
    more = {"routes": [*document["routes"], route], "plugins": [*document["plugins"], plugin]}
    return document | more


class _Echo(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def __getattr__(self, name):
        if not name.startswith("do_"):
            raise AttributeError(name)
        return self.echo

    def echo(self):
        self.send_response_only(299)
        self.send_header("x-target", self.requestline.split()[1])
        self.send_header("x-consumer", self.headers.get("x-consumer-username", ""))
        self.send_header("content-length", "0")
        self.end_headers()

    def handle(self):
        with suppress(ConnectionResetError):  # Kong drops idle connections.
            super().handle()


@contextmanager
def backend():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Echo) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


class Proxy:
    def __init__(self, admin_url):
        self._admin = httpx.Client(base_url=admin_url, timeout=60)
        root = self._admin.get("/").json()
        settings, self._host = root["configuration"], urlsplit(admin_url).hostname
        self.version = root["version"]
        self.router = f"{self.version[:3]}/{settings.get('router_flavor', 'traditional')}"
        self.usable = (
            settings["database"] == "off"
            and self.router in tables.ROUTERS
            and settings.get("allow_debug_header", True)
            and bool(settings["trusted_ips"])
        )
        self._ports = {bool(each["ssl"]): each["port"] for each in settings["proxy_listeners"]}
        self._connections = {}
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._tls.check_hostname, self._tls.verify_mode = False, ssl.CERT_NONE

    def load(self, config):
        """Returns once the proxy serves it. It must come from a `marked` document."""
        payload = render(config, tables.profile_of(self.router)).payload
        reply = self._admin.post("/config", content=payload, headers={"Content-Type": "text/yaml"})
        assert reply.status_code == 201, reply.text
        mark = next(key for key in config.of("routes") if key.startswith("mark-"))
        deadline = time.monotonic() + 30
        while (seen := self.send(_MARK)).instance != mark:
            assert time.monotonic() < deadline, f"the proxy gives {seen}, and not {mark}"

    def _connection(self, request):
        key = request.scheme, request.sni
        if key not in self._connections or self._connections[key].sock is None:
            secure = request.scheme == "https"
            connection = http.client.HTTPConnection(self._host, self._ports[secure])
            connection.sock = socket.create_connection((self._host, self._ports[secure]), 30)
            if secure:
                connection.sock = self._tls.wrap_socket(
                    connection.sock, server_hostname=request.sni
                )
            self._connections[key] = connection
        return self._connections[key]

    def send(self, request):
        try:
            return self._send(request)
        except (ConnectionError, ssl.SSLEOFError):
            self._connections.pop((request.scheme, request.sni)).close()
            return self._send(request)

    def _send(self, request):
        connection = self._connection(request)
        connection.putrequest(request.method, request.target, skip_host=True)
        headers = [(n, v) for n, v in request.headers if n.lower() != "host"]
        headers += [("Host", request.host), ("Kong-Debug", "1")]
        for name, value in headers + [("X-Real-IP", request.ip)] * bool(request.ip):
            connection.putheader(name, value.encode())
        connection.endheaders()
        reply = connection.getresponse()
        reply.read()
        names = ("kong-route-name", "x-target", "x-consumer", "x-instance")
        route, *rest = (reply.getheader(name) or None for name in names)
        return Seen(route, None if reply.status == 299 else reply.status, *rest)

    def close(self):
        self._admin.close()
        for connection in self._connections.values():
            connection.close()
