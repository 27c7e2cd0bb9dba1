"""The reward protocols of OpenRLHF and slime, whose callers can set only a URL and can take no `null`."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

from fastapi import APIRouter, Body, Path, Query
from pydantic import BaseModel, ConfigDict, Field, model_validator

from rewardline import Component, ConfigError, RequestError, Result
from rewardline.completion.marks import without_end_tokens
from rewardline.sample import Message
from rewardline_server.api.compat.query import RunOptions
from rewardline_server.api.compat.transcripts import after_prompt
from rewardline_server.api.request import ServiceRequest
from rewardline_server.api.routing import ServiceRoute
from rewardline_server.samples.raw_sample import RawSample
from rewardline_server.samples.request_body import check_count
from rewardline_server.samples.slices import in_slices
from rewardline_server.scoring.scorer import Job
from rewardline_server.scoring.selection import Selection
from rewardline_server.scoring.service import Service

OPENRLHF_QUEUE_TIMEOUT = 30.0
"""Seconds to wait for room. OpenRLHF ignores `Retry-After`, and gives up after five tries a second apart."""

_NO_PROMPT = Result(
    score=None,
    status="invalid",
    components={"query": Component(score=None, status="invalid", reason="it does not hold its prompt")},
)


class QueryOptions(RunOptions):
    fallback: float | None = None
    """The number for a sample that has no score. Without it, such a sample fails the request."""


class OpenRLHFRequest(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    query: list[str]
    """Each prompt and its completion, decoded together."""
    prompts: list[str]
    labels: list[Any] | None = None

    @model_validator(mode="after")
    def _same_lengths(self) -> Self:
        if len(self.prompts) != len(self.query) or len(self.labels or self.query) != len(self.query):
            raise ValueError("`query`, `prompts` and `labels` must be of one length")
        return self

    def sample(self, at: int) -> RawSample | None:
        """`None` if the prompt is not found: graded whole, an answer in it would count as the policy's."""
        prompt, label = self.prompts[at], self.labels[at] if self.labels else None
        if (completion := after_prompt(self.query[at], prompt)) is None:
            return None
        return RawSample.of({"prompt": prompt, "completion": without_end_tokens(completion), "answer": label})


class OpenRLHFResponse(BaseModel):
    rewards: list[float]
    scores: list[float] = Field(description="The same numbers, for dynamic filtering.")


class SlimeRequest(BaseModel):
    response: str
    prompt: str | list[Message] | None = None
    label: Any = None


router = APIRouter(
    route_class=ServiceRoute,
    responses={503: {"description": "The reward failed on a sample, and the URL gives no `fallback`"}},
)

RewardName = Annotated[str, Path(openapi_examples={"math": {"value": "math"}})]
Options = Annotated[QueryOptions, Query()]

_PROMPT, _RESPONSE = "What is 8*9?", " It is 72.<|im_end|>"
_SLIME = {"prompt": _PROMPT, "response": _RESPONSE, "label": "72"}
_OPENRLHF = {"query": [_PROMPT + _RESPONSE], "prompts": [_PROMPT], "labels": ["72"]}


@router.post("/slime/{reward}")
async def slime(
    reward: RewardName,
    query: Options,
    body: Annotated[SlimeRequest, Body(openapi_examples={"math": {"value": _SLIME}})],
    request: ServiceRequest,
) -> float:
    """Score one sample for slime's `--rm-url`. The answer is a bare number."""
    row = {"prompt": body.prompt, "completion": without_end_tokens(body.response), "answer": body.label}
    job = Job(_select(request.service, reward, query), [RawSample.of(row)], query.context)
    results = await request.service.score(job, request.log_fields)
    return _numbers(results, query.fallback, request, ("slime", reward))[0]


@router.post("/openrlhf/{reward}")
async def openrlhf(
    reward: RewardName,
    query: Options,
    body: Annotated[OpenRLHFRequest, Body(openapi_examples={"math": {"value": _OPENRLHF}})],
    request: ServiceRequest,
) -> OpenRLHFResponse:
    """Score samples for OpenRLHF's `--reward.remote_url`, without their prompts and end-of-turn tokens."""
    check_count(len(body.query), request.service.limits, "query")
    samples = [body.sample(at) async for at in in_slices(range(len(body.query)))]
    job = Job(_select(request.service, reward, query), [each for each in samples if each], query.context)
    scored = iter(await request.service.score(job, request.log_fields, OPENRLHF_QUEUE_TIMEOUT))
    results = [next(scored) if sample else _NO_PROMPT for sample in samples]
    numbers = _numbers(results, query.fallback, request, ("openrlhf", reward))
    return OpenRLHFResponse(rewards=numbers, scores=numbers)


def _select(service: Service, reward: str, query: RunOptions) -> Selection:
    try:
        selection = service.select([reward])
    except ConfigError as error:
        raise ConfigError(str(error).removeprefix("rewards[0].").removeprefix("type: "), "reward") from None
    selection.check_fingerprint(query.fingerprint)
    selection.refuse_group_rewards("reward")
    return selection


def _numbers(
    results: Sequence[Result], fallback: float | None, request: ServiceRequest, labels: tuple[str, str]
) -> list[float]:
    """Each result's score, or else the fallback, which is counted under the route's and reward's `labels`."""
    numbers, log_fields = [], request.log_fields
    for at, result in enumerate(results):
        if result.score is not None:
            numbers.append(result.score)
        elif fallback is not None:
            numbers.append(fallback)
            request.service.metrics.fallbacks.labels(*labels, result.status).inc()
            log_fields["fallbacks"] = log_fields.get("fallbacks", 0) + 1
            log_fields.setdefault("reason", result.reason)
        else:
            raise RequestError(
                f"sample {at} has no score ({result.status}; {result.reason}). "
                "To train on a number in its place, add ?fallback=NUMBER to the URL",
                503 if result.status == "error" else 422,
                "no_score",
            )
    return numbers
