"""Every refusal has one shape."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi import Request, Response
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from rewardline import ConfigError, RequestError
from rewardline.internal.json_text import encode


class Problem(BaseModel):
    code: str
    message: str
    field: str | None


class ErrorBody(BaseModel):
    error: Problem


_HEADERS = {
    401: {"www-authenticate": 'Basic realm="rewardline"'},
    408: {"connection": "close"},
    429: {"retry-after": "1"},
    503: {"retry-after": "1"},
}


def error_response(error: RequestError, headers: Mapping[str, str] | None = None) -> Response:
    body = {"error": {"code": error.code, "message": error.message, "field": error.field}}
    headers = {**_HEADERS.get(error.status, {}), **(headers or {})}
    return Response(encode(body), error.status, headers, "application/json")


def as_refusal(error: Exception) -> RequestError:
    match error:
        case RequestError():
            return error
        case ConfigError():
            return RequestError(error.message, 422, "invalid_request", error.field)
    return RequestError("an internal error; the service's log has the cause", 500, "internal_error")


async def handle_routing_error(_: Request, error: HTTPException) -> Response:
    code = HTTPStatus(error.status_code).name.lower()
    return error_response(RequestError(error.detail, error.status_code, code), error.headers)
