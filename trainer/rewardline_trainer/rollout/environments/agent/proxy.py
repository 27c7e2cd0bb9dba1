"""The HTTP server through which agents call the policy. It listens on loopback, for live episodes only."""

import asyncio
import hashlib
import secrets
import socket
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from functools import partial

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from rewardline import ConfigError
from rewardline.internal.json_text import decode, encode
from rewardline.internal.validation import validate
from rewardline_trainer.rollout.environments.agent.apis import chat, messages, responses
from rewardline_trainer.rollout.environments.agent.apis.interface import ApiError, ModelReply
from rewardline_trainer.rollout.environments.agent.recorder import Recorder

MAX_BODY_BYTES = 32 << 20

Api = chat.ChatCompletions | responses.Responses | messages.Messages
_APIS: dict[str, type[Api]] = {
    "chat/completions": chat.ChatCompletions,
    "responses": responses.Responses,
    "messages": messages.Messages,
}
_PREFIXES = ("/v1", "/v1/v1")  # Anthropic's client adds a /v1 of its own to `base_url`
_MODEL = {
    **{"id": "policy", "object": "model", "created": 0, "owned_by": "rewardline"},
    **{"type": "model", "display_name": "policy", "created_at": "1970-01-01T00:00:00Z"},  # Anthropic's fields
}


@dataclass
class _Attempt:
    reply: asyncio.Future[ModelReply]
    waiting: Request | None
    """The request that the reply is owed to, until it has been sent."""

    async def is_abandoned(self) -> bool:
        return self.waiting is not None and await self.waiting.is_disconnected()


@dataclass
class _Session:
    recorder: Recorder
    attempts: defaultdict[bytes, list[_Attempt]] = field(default_factory=lambda: defaultdict(list))
    """Keyed by a digest of the request."""

    async def reply(self, request: Request, body: bytes, api: Api) -> ModelReply:
        """A retry gets the first reply again. The same request sent on purpose gets a new one."""
        idempotency_key = request.headers.get("idempotency-key", "")
        earlier = self.attempts[hashlib.sha256(idempotency_key.encode() + body).digest()]
        abandoned = [attempt for attempt in earlier if await attempt.is_abandoned()]
        is_retry = bool(idempotency_key) or request.headers.get("x-stainless-retry-count", "0") != "0"
        if abandoned or (earlier and is_retry):
            attempt = (abandoned or earlier)[-1]
            attempt.waiting = request
        else:
            attempt = _Attempt(self.recorder.start(api.read(self.recorder.stored)), request)
            earlier.append(attempt)
        await asyncio.wait([attempt.reply])
        if attempt.reply.cancelled():
            raise ApiError("the episode has ended", 401, "invalid_api_key")
        if not await request.is_disconnected():
            attempt.waiting = None
        return attempt.reply.result()


class Proxy:
    def __init__(self) -> None:
        self._sessions: dict[str, _Session] = {}
        # asyncio turns Nagle's delay off only for a socket that names its protocol.
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        self._socket.bind(("127.0.0.1", 0))
        self._socket.listen()
        self.base_url = f"http://127.0.0.1:{self._socket.getsockname()[1]}/v1"

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        routes = [
            Route(f"{prefix}/{path}", partial(self._complete, api), methods=["POST"])
            for prefix in _PREFIXES
            for path, api in _APIS.items()
        ]
        routes += [Route(f"{prefix}/models", self._list_models) for prefix in _PREFIXES]
        handlers = dict.fromkeys((ApiError, HTTPException, ClientDisconnect), _error_response)
        app = Starlette(routes=routes, exception_handlers=handlers)
        server = uvicorn.Server(
            uvicorn.Config(app, log_config=None, access_log=False, lifespan="off", ws="none")
        )
        running = asyncio.create_task(server.serve([self._socket]))
        try:
            yield
        finally:
            server.should_exit = server.force_exit = True
            await running

    @contextmanager
    def session(self, recorder: Recorder) -> Iterator[str]:
        """Yields a key that reaches this recorder until the block ends."""
        key = f"sk-{secrets.token_urlsafe(24)}"
        self._sessions[key] = _Session(recorder)
        try:
            yield key
        finally:
            del self._sessions[key]

    async def _complete(self, kind: type[Api], request: Request) -> Response:
        session = self._authenticate(request)
        body = await _read_body(request)
        try:
            api = validate(kind, decode(body))
        except (ValueError, ConfigError) as error:
            raise ApiError(f"the request cannot be read: {error}") from None
        reply = await session.reply(request, body, api)
        # Agents seldom close their clients, whose idle connections would use up the process's files.
        headers = {"connection": "close"}
        if api.stream:
            return Response(b"".join(api.events(reply)), headers=headers, media_type="text/event-stream")
        return Response(encode(api.response(reply)), headers=headers, media_type="application/json")

    async def _list_models(self, request: Request) -> Response:
        self._authenticate(request)
        page = {"object": "list", "data": [_MODEL], "has_more": False}
        return Response(encode(page), media_type="application/json")

    def _authenticate(self, request: Request) -> _Session:
        bearer = request.headers.get("authorization", "").partition(" ")[2]
        if session := self._sessions.get(bearer) or self._sessions.get(request.headers.get("x-api-key", "")):
            return session
        raise ApiError("the key is not that of an episode under way", 401, "invalid_api_key")


async def _read_body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise ApiError(f"the request is larger than {MAX_BODY_BYTES >> 20} MiB", 413)
    return bytes(body)


async def _error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        error = ApiError(f"the proxy serves POST {', '.join(_APIS)} and GET models", error.status_code)
    elif not isinstance(error, ApiError):
        error = ApiError("the request was not sent in full")
    is_anthropic = "anthropic-version" in request.headers or request.url.path.endswith("/messages")
    body = messages.error_body(error) if is_anthropic else chat.error_body(error)
    return Response(encode(body), error.status, {"x-should-retry": "false"}, "application/json")
