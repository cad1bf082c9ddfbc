"""The session API, for hosts and dashboards. Its token opens every session, whoever's key made it."""

from contextlib import suppress
from functools import partial

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec.structs import asdict

from foldlog.engine.engine import Engine
from foldlog.engine.gateway.conversation import Conversation
from foldlog.engine.gateway.downstream import Downstream
from foldlog.engine.gateway.event_streams import EventStreams, shown
from foldlog.engine.gateway.guards import require_token
from foldlog.engine.gateway.metrics import CONTENT_TYPE
from foldlog.engine.gateway.owners import owner_of
from foldlog.engine.gateway.proxy import Proxy
from foldlog.engine.gateway.refusals import Refused
from foldlog.engine.gateway.relay import Relay, credentials_in
from foldlog.engine.gateway.settings import TOKEN_HEADER
from foldlog.engine.gateway.upstream import Route, passed_on
from foldlog.engine.names import checked_id
from foldlog.engine.providers.address import Address
from foldlog.engine.providers.anthropic import API_VERSION
from foldlog.engine.wires.outgoing import well_formed_json
from foldlog.engine.wires.registry import ANTHROPIC, WIRES
from foldlog.projections.errors import FoldError

PAGE_EVENTS = 1_000

_LAST_POSITION = 2**62


class _Listing(msgspec.Struct, forbid_unknown_fields=True):
    after: int | None = None
    limit: int = 100
    status: str | None = None
    incident: bool | str | None = None


class SessionApi:
    def __init__(self, engine: Engine, proxy: Proxy, token: str) -> None:
        self._engine, self._proxy, self._token = engine, proxy, token
        self.streams = EventStreams(engine)

    def routes(self) -> list[tuple[str, str, Handler]]:
        one = "/foldlog/sessions/{id}"
        routes: list[tuple[str, str, Handler]] = [
            ("GET", "/metrics", self._metrics),
            ("GET", "/foldlog/sessions", self._sessions),
            ("GET", one, self._session),
            ("GET", f"{one}/timeline", self._timeline),
            ("GET", f"{one}/view", self._view),
            ("GET", f"{one}/meter", self._meter),
            ("GET", f"{one}/hints", self._hints),
            ("POST", f"{one}/hints/{{kind}}/apply", self._apply),
            ("POST", f"{one}/compact", self._compact),
            ("GET", f"{one}/events", self._events),
            # A request that holds the token must never fall through to the provider.
            ("*", "/{prefix:(?:v1/)*}{name:foldlog|metrics}{rest:.*}", self._unknown),
        ]
        return [(method, path, partial(self._with_token, handler)) for method, path, handler in routes]

    async def _with_token(self, handler: Handler, http: web.Request) -> web.StreamResponse:
        require_token(http, self._token)
        return await handler(http)

    async def _unknown(self, http: web.Request) -> web.Response:
        raise Refused(404, "not_found", "The session API has no such route. It starts at /foldlog/sessions.")

    async def _metrics(self, http: web.Request) -> web.Response:
        text = self._proxy.metrics.text(len(self._proxy.conversations))
        return web.Response(body=text.encode(), headers={"content-type": CONTENT_TYPE})

    async def _sessions(self, http: web.Request) -> web.Response:
        query = {name: {"true": True, "false": False}.get(value, value) for name, value in http.query.items()}
        try:
            listing = msgspec.convert(query, _Listing, strict=False)
        except ValueError as problem:
            raise Refused(400, "invalid_query", f"The query cannot work: {problem}.") from None
        page = await self._engine.catalogue.sessions(**asdict(listing))
        return _json({"sessions": page.items, "next": page.next})

    async def _session(self, http: web.Request) -> web.Response:
        return _json(_overview(await self._found(http)))

    async def _timeline(self, http: web.Request) -> web.Response:
        id, after = await self._id(http), _position(http.query.get("after"))
        page = await self._engine.log.read(id, after, after + PAGE_EVENTS)
        has_more = page and page[-1].position < await self._engine.log.head(id)
        return _json({"events": list(map(shown, page)), "next": page[-1].position if has_more else None})

    async def _view(self, http: web.Request) -> web.Response:
        conversation = await self._found(http)
        return _json({"summary": conversation.summary, "messages": conversation.view})

    async def _meter(self, http: web.Request) -> web.Response:
        return _json(_meter(await self._found(http)))

    async def _hints(self, http: web.Request) -> web.Response:
        return _json({"hints": list(map(asdict, (await self._found(http)).hints))})

    async def _apply(self, http: web.Request) -> web.Response:
        conversation = await self._found(http)
        hint = next((hint for hint in conversation.hints if hint.kind == http.match_info["kind"]), None)
        if hint is None:
            raise Refused(404, "no_such_hint", "The session has no standing hint of that kind.")
        if await conversation.apply(hint.kind):
            return await self._compact(http)
        return _json(_overview(conversation))

    async def _compact(self, http: web.Request) -> web.Response:
        conversation = await self._found(http)
        relay = self._relay(http, conversation)
        try:
            has_range = await conversation.compact(relay)
        except FoldError as error:
            raise Refused(409, "fold_failed", str(error)) from None
        fold = "nothing_to_fold" if not has_range else "done" if relay else "scheduled"
        return _json({"fold": fold, **_overview(conversation)}, 202 if fold == "scheduled" else 200)

    def _relay(self, http: web.Request, conversation: Conversation) -> Relay | None:
        """None unless the caller brings all the credentials that the session's requests have."""
        proxy, state = self._proxy, conversation.state
        wire = WIRES.get(state.connection.wire)
        headers = passed_on(http.headers) | {"content-type": "application/json"}
        if TOKEN_HEADER not in http.headers:
            del headers["authorization"]
        caller = proxy.owners.of([*headers.items(), *http.query.items()])
        needs_more = credentials_in(state.connection, state.tools)
        if wire is None or caller != owner_of(conversation.id) or needs_more:
            return None
        if wire is ANTHROPIC:
            headers.setdefault("anthropic-version", API_VERSION)
        site = proxy.settings.versioned_site if wire is ANTHROPIC else proxy.settings.upstream_site
        address = Address(site, headers, http.rel_url.raw_query_string)
        if address.endpoint != state.connection.endpoint:
            return None
        route = Route(address, wire.path, wire)
        return Relay(route, Downstream(http), proxy.metrics, proxy.settings.timeout_seconds)

    async def _events(self, http: web.Request) -> web.StreamResponse:
        id = await self._id(http)
        after = _position(http.headers.get("last-event-id", http.query.get("after")))
        return await self.streams.serve(http, id, after)

    async def _id(self, http: web.Request) -> str:
        id = checked_id(http.match_info["id"])
        if not await self._engine.log.head(id):
            raise Refused(404, "no_such_session", "There is no such session. /foldlog/sessions lists them.")
        return id

    async def _found(self, http: web.Request) -> Conversation:
        conversation = self._proxy.conversations.named(await self._id(http))
        await conversation.load()
        return conversation


def _overview(conversation: Conversation) -> dict[str, object]:
    state = conversation.state
    return {
        "id": conversation.id,
        "status": state.status,
        "position": state.position,
        "wire": state.connection.wire,
        "model": state.connection.model,
        "meter": _meter(conversation),
        "usage": asdict(state.totals),
        "hints": list(map(asdict, state.hints)),
    }


def _meter(conversation: Conversation) -> dict[str, object]:
    meter = conversation.meter
    return {
        **asdict(meter),
        "percent": meter.percent,
        "text": str(meter),
        "reason": conversation.baseline.reason,
    }


def _position(text: str | None) -> int:
    with suppress(ValueError):
        if 0 <= (position := int(text or 0)) <= _LAST_POSITION:
            return position
    raise Refused(400, "invalid_query", "`after` and Last-Event-ID take the position of an event.")


def _json(value: object, status: int = 200) -> web.Response:
    body = well_formed_json(msgspec.to_builtins(value))
    return web.Response(body=body, status=status, content_type="application/json")
