"""What every request passes through: its id, the access check, its count and its line in the log."""

import itertools
import re
import secrets
import time
from collections.abc import Sequence

from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rewardline import RequestError
from rewardline.client.schema import HEARTBEAT_HEADER, IDLE_HEADER
from rewardline_server.api import auth
from rewardline_server.api.errors import as_refusal, error_response
from rewardline_server.api.routing import ServiceRoute
from rewardline_server.scoring.service import Service
from rewardline_server.telemetry.logs import LogFields, RequestLog, log

CALLER_LEFT = 499
OPEN_ROUTES = ("/health", "/ready")
POLLED_ROUTES = (*OPEN_ROUTES, "/metrics")
_USABLE_ID = re.compile(rb"[\w.:/+=-]{1,128}")


class RequestMiddleware:
    """Puts the `service` and the request's `log_fields` in the scope, and turns exceptions into refusals.

    It finds the route for the log anyway, so it hands a request straight to it. FastAPI's own layers would add a
    fifth to the cost of a one-sample request.
    """

    def __init__(self, app: ASGIApp, routes: Sequence[Route], service: Service, key: str | None) -> None:
        self._app, self._service, self._key = app, service, key
        self._requests = RequestLog(service.config.log.per_second)
        self._routes = {route.path for route in routes}
        self._handlers = {
            (method, route.path): route.handle
            for route in routes
            if isinstance(route, ServiceRoute)
            for method in route.methods
        }
        process = secrets.token_hex(4).encode()
        self._ids = (b"%s-%x" % (process, number) for number in itertools.count(1))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, headers, route = time.perf_counter(), dict(scope["headers"]), self._route(scope)
        given = headers.get(b"x-request-id")
        request_id = given if given and _USABLE_ID.fullmatch(given) else next(self._ids)
        fields: LogFields = {"request_id": request_id.decode(), "route": route, "status": CALLER_LEFT}
        scope["service"], scope["log_fields"] = self._service, fields
        has_answered = False

        async def send_with_id(message: Message) -> None:
            nonlocal has_answered
            if message["type"] == "http.response.start":
                has_answered, fields["status"] = True, message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id)]
            await send(message)

        try:
            if route not in OPEN_ROUTES:
                auth.check(scope, headers, self._key)
            handle = self._handlers.get((scope["method"], route), self._app)
            await handle(scope, receive, send_with_id)
        except ClientDisconnect:
            fields["status"] = CALLER_LEFT
            if not has_answered:
                await Response(status_code=CALLER_LEFT)(scope, receive, send)
        except Exception as error:
            refusal = as_refusal(error)
            if refusal.status == 500:
                log.exception("internal error", extra={"fields": {"request_id": fields["request_id"]}})
            error.__traceback__ = None  # or this frame and the error keep each other, and the body, alive
            fields |= {"status": refusal.status, "code": refusal.code, "reason": str(refusal)}
            if not has_answered:  # after a heartbeat the server drops the connection, and the client retries
                extra = await self._progress_header(refusal, headers)
                await error_response(refusal, extra)(scope, receive, send_with_id)
        self._service.metrics.count_request(route, fields["status"])
        if route not in POLLED_ROUTES or fields["status"] in (401, 403, 500):
            self._requests.write(fields, time.perf_counter() - started)
        return None

    async def _progress_header(self, refusal: RequestError, headers: auth.Headers) -> dict[str, str]:
        """Tells a caller that a full queue is moving, and so is worth waiting for."""
        if refusal.status == 429 and HEARTBEAT_HEADER.encode() in headers:
            idle = await self._service.runners.seconds_since_progress()
            return {IDLE_HEADER: f"{idle:.3f}"}
        return {}

    def _route(self, scope: Scope) -> str:
        """One of a fixed few names, unlike the path."""
        path: str = scope["path"].removeprefix(scope.get("root_path", "").rstrip("/"))
        folder, _, name = path.rpartition("/")
        if name and (template := f"{folder}/{{reward}}") in self._routes:
            scope["path_params"] = {"reward": name}
            return template
        return path if path in self._routes else "other"
