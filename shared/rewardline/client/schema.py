"""What travels between a caller and the service."""

import operator
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    GetPydanticSchema,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)
from typing_extensions import TypedDict

from rewardline.sample import Sample

Status = Literal["ok", "skipped", "invalid", "error"]

RECORD_HEADER = "x-rewardline-record"
"""Request header: `no` keeps the samples out of the service's records."""
HEARTBEAT_HEADER = "x-rewardline-heartbeat"
"""Request header: seconds between the spaces that the service sends while it makes progress."""
IDLE_HEADER = "x-rewardline-idle"
"""Header of a 429 to such a request: seconds since the service last finished a sample."""
UNREAD_HEADER = "x-rewardline-unread"
"""Response header: the fields of a sample that none of the request's rewards reads."""
WHOLE_GROUPS_HEADER = "x-rewardline-whole-groups"
"""Response header: `yes` if one of the request's rewards must see each group whole."""


class RewardOptions(TypedDict, total=False):
    """How any reward reads a completion."""

    reasoning: Literal["opened", "not_opened"]
    """Whether the chat template opens the reasoning. If so, a completion that never closes it has no final text."""
    turns: Literal["sum", "mean"]
    """Score each assistant turn as if the episode ended there, and add the scores up or average them."""


def _is_none(value: object) -> bool:
    return value is None


def _must_be(expected: str) -> WrapValidator:
    """Replaces pydantic's message, which would quote a pattern or list each member of a union."""

    def check(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(f"must be {expected}") from None

    return WrapValidator(check)


class RewardSpec(BaseModel):
    """A reward and how to use it. A bare name, and parameters outside `params`, are accepted too."""

    model_config = ConfigDict(
        extra="forbid", use_attribute_docstrings=True, json_schema_extra={"additionalProperties": True}
    )

    type: str
    """A built-in, a plug-in, or a name that the service's config defines."""
    name: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    """The component's name in results; by default, `type`."""
    weight: FiniteFloat = 1.0
    params: dict[str, Any] = Field(default_factory=dict)
    when: dict[str, Any] | None = None
    """`info` fields and the value, or list of values, that each must have for the reward to apply."""
    timeout: Annotated[FiniteFloat, Field(gt=0, le=86_400)] | None = None
    """Seconds that one sample may take."""
    on_error: Annotated[Literal["mask", "skip"] | FiniteFloat, _must_be("mask, skip or a number")] = "mask"
    """What an `error` does to the result: make it `null`, add nothing, or add this number."""
    answer_from: (
        Annotated[
            str,
            Field(pattern=r"^(info|answer)(\.[^.]+)+$"),
            _must_be("a path inside info or answer, such as info.tests"),
        ]
        | None
    ) = None
    """Where to read the answer, such as `info.tests`."""
    options: RewardOptions = Field(default_factory=RewardOptions)

    @model_validator(mode="before")
    @classmethod
    def _gather_params(cls, data: Any) -> Any:
        if isinstance(data, str):
            return {"type": data}
        if not isinstance(data, Mapping) or not isinstance(params := data.get("params", {}), Mapping):
            return data
        flat = {key: value for key, value in data.items() if key not in cls.model_fields}
        if twice := flat.keys() & params.keys():
            raise ValueError(f"{min(twice)!r:.100} is given both under 'params' and beside it")
        return {key: value for key, value in data.items() if key not in flat} | {"params": {**params, **flat}}


_OR_NAME = GetPydanticSchema(
    get_pydantic_json_schema=lambda schema, handler: {"anyOf": [handler(schema), {"type": "string"}]}
)


class ScoreRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    samples: list[Sample]
    rewards: Annotated[list[Annotated[RewardSpec, _OR_NAME]], Field(min_length=1, max_length=256)] | None = (
        None
    )
    """Left out: the config's `default`."""
    context: dict[str, Any] | None = None
    """Handed to rewards that ask for it, such as the training step."""
    fingerprint: str | None = None
    """If it differs from the service's for these rewards, the answer is 409."""
    partial_groups: bool = False
    """The samples may be only part of their groups, so a group reward is refused."""
    shared: dict[str, Any] = Field(default_factory=dict)
    """Values by name. A sample with `"shared": {"answer": NAME}` has that value as its `answer`."""


class Component(BaseModel):
    """One reward's verdict on one sample."""

    score: float | None
    weight: float = 1.0
    status: Status
    reason: str = ""
    details: dict[str, Any] = Field(default_factory=dict)
    components: "dict[str, Component] | None" = Field(default=None, exclude_if=operator.not_)
    """The parts of a composite reward."""
    turns: list[float] | None = Field(default=None, exclude_if=_is_none)
    """Where `score` was earned: one unweighted number for each assistant turn."""

    @property
    def counted_score(self) -> float | None:
        """The unweighted number that the total counts: `score`, or after an error the number of `on_error`."""
        return self.details.get("on_error") if self.status == "error" else self.score


class Result(BaseModel):
    """A sample's total: the weighted sum of its `ok` components, or `None` and the status that says why."""

    id: str | int | None = None
    score: float | None
    status: Status
    components: dict[str, Component]
    turns: list[float] | None = Field(default=None, exclude_if=_is_none)
    """Where `score` was earned: one number for each assistant turn. Present only if a reward gave them."""

    @property
    def reason(self) -> str:
        """Each component's reason. For a `null`, only those of the components that caused it."""
        parts = self.components.items()
        reasons = [f"{name}: {part.reason}" for name, part in parts if self.status in ("ok", part.status)]
        return "; ".join(reasons) or "the total is not finite"


class JudgeUsage(BaseModel):
    """What judges were asked. A reply from the cache counts nothing."""

    calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0

    def __add__(self, other: "JudgeUsage | None") -> "JudgeUsage":
        return JudgeUsage(**{name: count + getattr(other, name) for name, count in self}) if other else self

    def __str__(self) -> str:
        tokens = f"{self.prompt_tokens} prompt and {self.completion_tokens} completion tokens"
        return f"{self.calls} judge call{'' if self.calls == 1 else 's'}, {tokens}"


class ScoreResponse(BaseModel):
    results: list[Result]
    fingerprint: str
    judge_usage: JudgeUsage | None = Field(default=None, exclude_if=_is_none)
    """Present if a judge was called."""

    @property
    def scores(self) -> list[float | None]:
        """Each sample's total, in the samples' order."""
        return [result.score for result in self.results]

    @property
    def names(self) -> list[str]:
        """The components' names: the columns of `matrix`."""
        return list(self.results[0].components) if self.results else []

    @property
    def matrix(self) -> list[list[float | None]]:
        """Unweighted scores, one row per sample and one column per reward."""
        return [[part.score for part in result.components.values()] for result in self.results]


class RewardInfo(BaseModel):
    """A reward that the service offers."""

    name: str
    type: str
    description: str
    parameters: dict[str, Any]
    """Each parameter's JSON Schema."""
    defaults: dict[str, Any]
    group: bool
    deterministic: bool
    usable: bool = True
    """False for a type that a request can use only under a name from the service's config."""
    settable: list[str] = Field(default_factory=list)
    """The parameters that a request may set."""
    required: list[str] = Field(default_factory=list)
    """The parameters that have no default and that the config does not set."""


class RewardList(BaseModel):
    rewards: list[RewardInfo]
    default: list[str]
