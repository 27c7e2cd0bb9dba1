"""The routes. They translate between HTTP and the service, and decide nothing."""

import asyncio
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from rewardline import ConfigError, RequestError, ScoreResponse, _json
from rewardline._schema import RewardList, ScoreRequest
from rewardline._validation import validate
from rewardline_server import http_errors
from rewardline_server.access import Access
from rewardline_server.openapi import SCORE_BODY, add_request_schemas
from rewardline_server.service import Service


def create_app(service: Service, api_key: str | None) -> FastAPI:
    app = FastAPI(
        title="Rewardline",
        summary="Rewards for RL on language models.",
        version=version("rewardline"),
        redoc_url=None,
        exception_handlers=dict.fromkeys(
            (RequestError, ConfigError, HTTPException, Exception), http_errors.handle
        ),
        responses={"4XX": {"model": http_errors.ErrorBody, "description": "The request was refused"}},
    )
    app.add_middleware(Access, key=api_key)
    add_request_schemas(app)

    @app.post("/score", response_model=ScoreResponse, openapi_extra=SCORE_BODY)
    async def score(request: Request) -> Response:
        """Score samples. Results keep their order; a failure is a `null` with a reason, never a number."""
        try:
            body = validate(ScoreRequest, await _read_json(request, service.limits.body_mb), "field")
            response = await _while_connected(request, asyncio.ensure_future(service.score(body)))
        except ClientDisconnect:
            return Response(status_code=499)
        return Response(_json.encode(response), media_type="application/json")

    @app.get("/rewards")
    async def rewards() -> RewardList:
        """Each reward's description, parameters and defaults."""
        return service.catalog.describe()

    @app.get("/health")
    async def health() -> dict[str, str]:
        """The process is alive."""
        return {"status": "ok"}

    @app.get("/ready")
    async def ready() -> dict[str, str]:
        """All that the config names is loaded. Until it is, this is a 503 and `/score` waits."""
        if not service.ready.is_set():
            raise RequestError("the rewards are still loading", 503, "loading")
        return {"status": "ready"}

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """Prometheus metrics."""
        return Response(service.metrics.render(), media_type=CONTENT_TYPE_LATEST)

    return app


async def _read_json(request: Request, limit_mb: int) -> Any:
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > limit_mb << 20:
            raise RequestError(f"the body is larger than {limit_mb} MB; split the request", 413, "too_large")
    try:
        return _json.decode(bytes(body))
    except ValueError as error:
        raise RequestError(f"the body is not valid JSON: {error}", 400, "invalid_json") from None


async def _while_connected(request: Request, work: asyncio.Future[ScoreResponse]) -> ScoreResponse:
    """Drops the work if the caller hangs up."""
    hang_up = asyncio.ensure_future(request.receive())  # the body is read, so nothing else can arrive
    hang_up.add_done_callback(lambda _: work.cancel())
    try:
        return await work
    except asyncio.CancelledError:
        if hang_up.done():
            raise ClientDisconnect from None
        raise
    finally:
        hang_up.cancel()
