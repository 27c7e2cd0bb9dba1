"""The routes of a NeMo Gym resources server. It scores with the config's `default`, and keeps no session."""

import asyncio
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Query
from pydantic import BaseModel, ConfigDict, Field

from rewardline import ConfigError
from rewardline.data.columns import to_sample
from rewardline_server.api.compat.nemo_gym_metrics import AggregateMetrics, aggregate
from rewardline_server.api.compat.query import RunOptions
from rewardline_server.api.request import ServiceRequest
from rewardline_server.api.routing import ServiceRoute
from rewardline_server.samples.raw_sample import RawSample
from rewardline_server.scoring.scorer import Job

QUEUE_TIMEOUT = 300.0
"""Seconds to wait for room. Gym sends all its rollouts at once, and a refused one is lost."""

router = APIRouter(route_class=ServiceRoute, tags=["NeMo Gym"])

_EXAMPLE = {
    "responses_create_params": {"input": [{"role": "user", "content": "What is 8*9?"}]},
    "response": {"output": [{"type": "message", "role": "assistant", "content": "It is 72."}]},
    "expected_answer": "72",
}


class GymRollout(BaseModel):
    """A task's row, with whatever columns it has, and the policy's `response`."""

    model_config = ConfigDict(extra="allow")

    responses_create_params: dict[str, Any]
    response: dict[str, Any]


class VerifiedRollout(GymRollout):
    reward: float
    mask_sample: bool = False
    failure_kind: str | None = None
    failure_reason: str | None = None
    reward_components: dict[str, float] = {}


class Session(BaseModel):
    resources_session_id: str | None = Field(default=None, exclude_if=lambda value: value is None)


class VerifiedRollouts(BaseModel):
    verify_responses: list[dict[str, Any]]


@router.post("/verify")
async def verify(
    body: Annotated[GymRollout, Body(openapi_examples={"math": {"value": _EXAMPLE}})],
    query: Annotated[RunOptions, Query()],
    request: ServiceRequest,
) -> VerifiedRollout:
    """Score one rollout. One that has no score gets `mask_sample`."""
    service = request.service
    if not service.catalog.default:
        raise ConfigError("/verify scores with the config's `default`, and it has none", "default")
    selection = service.select(None)
    selection.check_fingerprint(query.fingerprint)
    selection.refuse_group_rewards("default")
    if not isinstance(output := body.response.get("output"), list):
        raise ConfigError("must be a list of Responses items", "response.output")
    task = _without_verdict(body)
    try:
        # An empty output is the policy's doing, and is scored as an empty text.
        sample = to_sample(task | {"completion": output or ""})
    except ConfigError as error:
        return _masked(task, "rewardline:invalid", str(error))
    (result,) = await service.score(
        Job(selection, [RawSample.of(dict(sample))], query.context), request.log_fields, QUEUE_TIMEOUT
    )
    if result.score is None:
        kind = "verifier_error" if result.status == "error" else f"rewardline:{result.status}"
        return _masked(task, kind, result.reason)
    components = {name: part.score for name, part in result.components.items() if part.score is not None}
    return VerifiedRollout(**task, reward=result.score, reward_components=components)


@router.post("/seed_session")
@router.post("/close_session")
async def session(body: Session) -> Session:
    """There is no state to set up or release, so this only echoes the session's id."""
    return body


@router.post("/aggregate_metrics")
async def aggregate_metrics(body: VerifiedRollouts) -> AggregateMetrics:
    """Statistics of the replies of `/verify`, for each task and for all, without the masked ones."""
    return await asyncio.to_thread(aggregate, body.verify_responses)


@router.get("/reverify_mode")
async def reverify_mode() -> Literal["stateless"]:
    """A stored rollout can be verified again."""
    return "stateless"


def _without_verdict(rollout: GymRollout) -> dict[str, Any]:
    """A rollout that is verified again still has the fields of its first verdict."""
    verdict = VerifiedRollout.model_fields.keys() - GymRollout.model_fields.keys()
    task = {column: value for column, value in rollout if column not in verdict}
    if isinstance(config := task.get("instance_config"), dict):
        task["instance_config"] = {key: value for key, value in config.items() if key != "mask_sample"}
    return task


def _masked(task: dict[str, Any], kind: str, reason: str) -> VerifiedRollout:
    # Older releases of NeMo RL look for the mask in `instance_config`.
    given = task.get("instance_config")
    fields = task | {"instance_config": (given if isinstance(given, dict) else {}) | {"mask_sample": True}}
    return VerifiedRollout(**fields, reward=0.0, mask_sample=True, failure_kind=kind, failure_reason=reason)
