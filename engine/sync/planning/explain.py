"""Explaining a request on a fleet: by what its gateways run, by a revision, or by the source."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from engine.compat.shipped import nearest
from engine.config.owners import is_owned
from engine.errors import BadInput, KongtuiError
from engine.history.journal import Journal
from engine.kong.proxy import ProxyReply, ProxyRequest, send_to_proxy
from engine.options import Options
from engine.routing.answer import Answer
from engine.routing.examples import request_for
from engine.routing.journey import status_text
from engine.routing.kong import Kong
from engine.routing.request import Request
from engine.routing.table import OTHER_WORKSPACES, RouteTable
from engine.sync.explanation import Explanation, Sent, SharedAnswer
from engine.sync.live.checker import Checker
from engine.sync.live.members import Members
from engine.sync.live.poller import Gateway
from engine.sync.live.secrets import Secrets
from engine.sync.planning.answers import Group, Tracer, explain, refusal_of
from engine.sync.planning.sides import Side, Sides, asked
from engine.sync.source.latest import LatestSource
from engine.tasks import Memo

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_READS_AT_ONCE = 4
_BACKEND_FAILED = (502, 503, 504)


class Explainer:
    def __init__(
        self,
        members: Members,
        journal: Journal,
        sides: Sides,
        checker: Checker,
        secrets: Secrets,
        source: LatestSource | None,
        options: Options,
    ) -> None:
        self._members = members
        self._journal = journal
        self._sides = sides
        self._checker = checker
        self._secrets = secrets
        self._source = source
        self._options = options
        self._groups: Memo[Group] = Memo(6)

    async def explain(
        self,
        requests: Sequence[Request],
        reference: str | None = None,
        gateways: Sequence[str] = (),
        *,
        history: bool = False,
        send: bool = False,
    ) -> list[Explanation]:
        """`reference` is `source` or a revision's number. None is what each gateway runs."""
        if send and (unsafe := [r.method for r in requests if r.method not in SAFE_METHODS]):
            hint = f"Only {', '.join(SAFE_METHODS)} are sent, as others change things."
            raise BadInput(f"A {unsafe[0]} request is explained, but never sent.", hint)
        if send and any(r.consumer or r.ip or r.has_certificate for r in requests):
            problem = (
                "A request cannot be sent as a consumer, from an address or with a certificate."
            )
            raise BadInput(problem, "To send a consumer's key, write it as a header.")
        side = await self._sides.of(reference) if reference else None
        groups, unknown = await self._gather(side, gateways)
        reading = self._source.reading if self._source else None
        written = reading.config if reading else None
        subject = side.title if side else "what runs now"
        found = await asyncio.to_thread(explain, requests, groups, subject, written)
        found = [replace(explanation, unknown=unknown) for explanation in found]
        if history:
            gateway = self._members.named(groups[0].names[0])
            found = await Tracer(self._journal).add_history(found, groups[0], gateway.database)
        return [await self._sent(e) for e in found] if send else found

    async def request_for(self, route: str, gateways: Sequence[str] = ()) -> Request:
        """A request that a route gets. `route` is its name or its id."""
        for group in (await self._gather(None, gateways))[0]:
            routes = group.table.config.of("routes")
            key = (
                route if route in routes else next((k for k in routes if routes[k].id == route), "")
            )
            if request := await asyncio.to_thread(request_for, group.table, key):
                return request
        raise KongtuiError(f"No HTTP request was found for route {route}.", "Type a URL instead.")

    async def _gather(
        self, side: Side | None, names: Sequence[str]
    ) -> tuple[list[Group], tuple[str, ...]]:
        chosen = [self._members.named(name) for name in names] or list(self._members)
        gateways = [gateway for gateway in chosen if names or not gateway.listing]
        turns = asyncio.Semaphore(_READS_AT_ONCE)

        async def read(gateway: Gateway) -> Group | KongtuiError:
            async with turns:
                try:
                    return await self._group(gateway, side)
                except KongtuiError as error:
                    return error

        results = dict(zip(gateways, await asyncio.gather(*map(read, gateways)), strict=True))
        members: dict[Group, list[str]] = {}
        for gateway, result in results.items():
            if isinstance(result, Group):
                members.setdefault(result, []).append(gateway.name)
        failures = {g.name: r for g, r in results.items() if isinstance(r, KongtuiError)}
        if not members:
            raise next(iter(failures.values()), KongtuiError("The fleet has no gateway to ask."))
        groups = [replace(group, names=tuple(sorted(each))) for group, each in members.items()]
        return sorted(groups, key=lambda group: -len(group.names)), tuple(sorted(failures))

    async def _group(self, gateway: Gateway, side: Side | None) -> Group:
        if not gateway.node or gateway.failure:
            asked(gateway)
            raise KongtuiError(f"{gateway.name} has not answered yet.", "Try again.")
        live = await self._sides.of_gateway(gateway) if not side or gateway.has_database else side
        ours, kong = (side or live).config, Kong.of(nearest(gateway.node.build))
        whole = live.whole if gateway.has_database else None
        checked = side and not side.is_record and gateway.reachable
        doubts = refusal_of(await self._checker.errors(gateway, ours)) if checked else ()
        if self._options.admin.workspace:
            doubts += (OTHER_WORKSPACES,)

        def build() -> Group:
            owner = live.config.owner
            others = [e for e in whole if not is_owned(e, owner)] if whole is not None else []
            config = ours if whole is None else whole
            if side and others:
                config = ours.with_entities([*others, *ours])
            table = RouteTable(ours if side and not others else config, kong)
            masker = self._secrets.masker(table.config)
            return Group((), table, masker, owner if others else None, tuple(others), doubts)

        # A source is told apart by identity, since equal configs can point at different lines.
        key = ours if side else ours.digest, whole is not None and whole.digest, kong, doubts
        return await self._groups.get(key, lambda: asyncio.to_thread(build))

    async def _sent(self, explanation: Explanation) -> Explanation:
        """To one gateway of each group, so that a backend is not called once for each gateway."""
        answers = [
            replace(shared, sent=await self._send(explanation.request, shared))
            for shared in explanation.answers
        ]
        return replace(explanation, answers=tuple(answers))

    async def _send(self, request: Request, shared: SharedAnswer) -> Sent:
        gateways = [self._members.named(name) for name in shared.gateways]
        gateway = next((g for g in gateways if g.serves_traffic), gateways[0])
        headers = [pair for pair in request.headers if pair[0].lower() != "host"]
        try:
            if not gateway.node or not gateway.serves_traffic:
                raise KongtuiError("it has no proxy")
            reply = await send_to_proxy(
                gateway.target,
                gateway.node,
                ProxyRequest(
                    request.method,
                    request.scheme,
                    request.host,
                    request.target,
                    (*headers, ("Kong-Debug", "1")),
                ),
                port=self._options.rollout.proxy_port,
                timeout=self._options.timeout,
                read_only=self._options.read_only,
            )
        except KongtuiError as error:
            return Sent(gateway.name, None, False, f"not sent: {error.message}")
        return _compared(gateway.name, shared.answer, reply)


def _compared(gateway: str, answer: Answer, reply: ProxyReply) -> Sent:
    """Kong's latency headers say who answered, unless they are turned off."""
    proxied = "x-kong-upstream-latency" in reply.headers
    by_kong = not proxied and "x-kong-response-latency" in reply.headers
    route = reply.headers.get("kong-route-name")
    if answer.proxied:
        agrees = not by_kong or reply.status in _BACKEND_FAILED
    else:
        agrees = reply.status == answer.status and not proxied
    who = " after calling the backend" if proxied else " from Kong" if by_kong else ""
    text = status_text(reply.status) + who + (f", by route {route}" if route else "")
    return Sent(gateway, reply.status, agrees and route in (None, answer.route), text)
