"""Every refusal has one shape."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi import Request, Response
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from rewardline import ConfigError, RequestError
from rewardline._json import encode


class Problem(BaseModel):
    code: str
    message: str
    field: str | None


class ErrorBody(BaseModel):
    error: Problem


def error_response(error: RequestError, headers: Mapping[str, str] | None = None) -> Response:
    body = {"error": {"code": error.code, "message": error.message, "field": error.field}}
    return Response(encode(body), error.status, headers, "application/json")


async def handle(_: Request, error: Exception) -> Response:
    match error:
        case RequestError():
            return error_response(error)
        case ConfigError():
            return error_response(RequestError(error.message, 422, "invalid_request", error.field))
        case HTTPException():
            code = HTTPStatus(error.status_code).name.lower()
            return error_response(RequestError(error.detail, error.status_code, code), error.headers)
    return error_response(
        RequestError("an internal error; the service's log has the cause", 500, "internal_error")
    )
