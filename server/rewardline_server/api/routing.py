"""The route class that every endpoint uses."""

import inspect
from functools import cached_property
from typing import Any, get_type_hints

from fastapi import Response
from fastapi.routing import APIRoute
from starlette.types import Receive, Scope, Send

from rewardline.internal.json_text import encode
from rewardline.internal.validation import validate
from rewardline_server.api.request import ServiceRequest
from rewardline_server.config import Limits
from rewardline_server.samples.request_body import ScoreBody, parse_json, parse_score_body


class ServiceRoute(APIRoute):
    """Calls an async endpoint with what it names: `request`, `body`, `query` and the path's parameters.

    FastAPI only documents the endpoint. Its own reading of a body has no limits, parses every sample, and
    takes longer than scoring a short one.
    """

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] not in self.methods:
            return await super().handle(scope, receive, send)
        request, wanted = ServiceRequest(scope, receive, send), self._parameter_types
        arguments: dict[str, Any] = dict(scope.get("path_params", ()))
        if "request" in wanted:
            arguments["request"] = request
        if "query" in wanted:
            query = dict(request.query_params) if scope["query_string"] else {}
            arguments["query"] = validate(wanted["query"], query, "parameter")
        with request:
            if "body" in wanted:
                arguments["body"] = _parse(wanted["body"], await request.read(), request.service.limits)
            answer = await self.endpoint(**arguments)
        if not isinstance(answer, Response):
            answer = Response(encode(answer), media_type="application/json")
        return await request.respond(answer)

    @cached_property
    def _parameter_types(self) -> dict[str, Any]:
        assert inspect.iscoroutinefunction(self.endpoint)
        return get_type_hints(self.endpoint)


def _parse(model: Any, body: bytes, limits: Limits) -> Any:
    """A body is JSON, whatever type its sender gave it."""
    if model is ScoreBody:
        return parse_score_body(body, limits)
    return validate(model, parse_json(body, limits), "field")
