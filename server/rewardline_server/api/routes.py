"""The service's own routes. They translate between HTTP and the service, and decide nothing."""

from typing import Annotated, cast

from fastapi import APIRouter, Body, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from rewardline import RequestError, ScoreResponse
from rewardline.client.schema import RECORD_HEADER, UNREAD_HEADER, WHOLE_GROUPS_HEADER, RewardList
from rewardline.internal import json_text
from rewardline_server.api import examples
from rewardline_server.api.routing import notes_of, service_of
from rewardline_server.api.score_body import ScoreRequest, ScoreRoute
from rewardline_server.samples.pacing import paced

router = APIRouter(route_class=ScoreRoute)
probes = APIRouter()
"""These need no API key."""


@router.post("/score", response_model=ScoreResponse)
async def score(
    body: Annotated[ScoreRequest, Body(openapi_examples=examples.SCORE)], request: Request
) -> Response:
    """Score samples. Results keep their order; a failure is a `null` with a reason, never a number."""
    service, notes = service_of(request), notes_of(request)
    selection = service.select(body.rewards)
    selection.check_fingerprint(body.fingerprint)
    if body.partial_groups:
        selection.refuse_group_rewards("rewards")
    samples = cast(list[dict[str, bytes]], body.samples)  # as `ScoreRoute` leaves them
    record = request.headers.get(RECORD_HEADER) != "no"
    results = await service.score_encoded(selection, samples, body.context or {}, notes, record=record)
    encoded = b",".join(await paced(json_text.encode, results))
    return Response(
        b'{"results":[%s],"fingerprint":"%s"}' % (encoded, selection.fingerprint.encode()),
        headers={
            UNREAD_HEADER: ",".join(selection.unread),
            WHOLE_GROUPS_HEADER: "yes" if selection.needs_groups else "no",
        },
        media_type="application/json",
    )


@router.get("/rewards")
async def rewards(request: Request) -> RewardList:
    """Each reward's description, parameters and defaults."""
    return service_of(request).catalog.describe()


@router.get("/metrics", response_class=Response)
async def metrics(request: Request) -> Response:
    """Prometheus metrics."""
    return Response(service_of(request).metrics.render(), media_type=CONTENT_TYPE_LATEST)


@probes.get("/health")
async def health() -> dict[str, str]:
    """The process is alive."""
    return {"status": "ok"}


@probes.get("/ready")
async def ready(request: Request) -> dict[str, str]:
    """All that the config names is loaded. Until it is, this is a 503 and `/score` waits."""
    if not service_of(request).ready.is_set():
        raise RequestError("the rewards are still loading", 503, "loading")
    return {"status": "ready"}
