"""The service's own routes. They translate between HTTP and the service, and decide nothing."""

import asyncio
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Body, Response
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import GetPydanticSchema

from rewardline import RequestError, ScoreResponse
from rewardline.client.schema import (
    HEARTBEAT_HEADER,
    RECORD_HEADER,
    UNREAD_HEADER,
    WHOLE_GROUPS_HEADER,
    RewardList,
    ScoreRequest,
)
from rewardline.internal.json_text import encode
from rewardline_server.api import examples
from rewardline_server.api.request import ServiceRequest
from rewardline_server.api.routing import ServiceRoute
from rewardline_server.samples.request_body import ScoreBody
from rewardline_server.samples.slices import in_slices
from rewardline_server.scoring.scorer import Job

SHORTEST_HEARTBEAT = 0.05

router = APIRouter(route_class=ServiceRoute)
probes = APIRouter(route_class=ServiceRoute)
"""These need no API key."""

_DOCUMENTED = GetPydanticSchema(lambda _, handler: handler.generate_schema(ScoreRequest))


@router.post("/score", response_model=ScoreResponse)
async def score(
    body: Annotated[ScoreBody, _DOCUMENTED, Body(openapi_examples=examples.SCORE)], request: ServiceRequest
) -> Response:
    """Score samples. Results keep their order; a failure is a `null` with a reason, never a number."""
    selection, headers = request.service.select(body.rewards), dict(request.headers.items())
    selection.check_fingerprint(body.fingerprint)
    if body.partial_groups:
        selection.refuse_group_rewards("rewards")
    job = Job(
        selection,
        body.samples,
        body.context,
        use_cache="no-cache" not in headers.get("cache-control", "").lower(),
        record=headers.get(RECORD_HEADER) != "no",
    )
    interval = headers.get(HEARTBEAT_HEADER)
    heartbeats = asyncio.create_task(_send_heartbeats(request, job, interval)) if interval else None
    try:
        results = await request.service.score(job, request.log_fields)
    finally:
        if heartbeats:
            heartbeats.cancel()
    encoded = b",".join([encode(result) async for result in in_slices(results)])
    usage = b',"judge_usage":' + encode(job.judge_usage) if job.judge_usage else b""
    return Response(
        b'{"results":[%s],"fingerprint":"%s"%s}' % (encoded, selection.fingerprint.encode(), usage),
        headers={
            UNREAD_HEADER: ",".join(selection.unread),
            WHOLE_GROUPS_HEADER: "yes" if selection.needs_groups else "no",
        },
        media_type="application/json",
    )


async def _send_heartbeats(request: ServiceRequest, job: Job, interval: str) -> None:
    """One after each interval in which the service finished a sample. An interval that is no number is ignored."""
    with suppress(ValueError, RequestError):
        seconds = max(SHORTEST_HEARTBEAT, float(interval))
        while True:
            await asyncio.sleep(seconds)
            if job.accepted and await request.service.runners.seconds_since_progress() < 2 * seconds:
                await request.send_heartbeat()


@router.get("/rewards")
async def rewards(request: ServiceRequest) -> RewardList:
    """Each reward's description, parameters and defaults."""
    return request.service.catalog.describe()


@router.get("/metrics", response_class=Response)
async def metrics(request: ServiceRequest) -> Response:
    """Prometheus metrics."""
    return Response(request.service.metrics.render(), media_type=CONTENT_TYPE_LATEST)


@probes.get("/health")
async def health() -> dict[str, str]:
    """The process is alive."""
    return {"status": "ok"}


@probes.get("/ready")
async def ready(request: ServiceRequest) -> dict[str, str]:
    """All that the config names is loaded. Until it is, this is a 503 and `/score` waits."""
    if not request.service.ready.is_set():
        raise RequestError("the rewards are still loading", 503, "loading")
    return {"status": "ready"}
