import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import Field, NonNegativeInt

from rewardline import ConfigError, Sample, Score, reward
from rewardline.internal.registry import unknown
from rewardline_server.models.windows import run_windows
from rewardline_server.rewards.built_in import CONFIG_ONLY, SCORE_RANGE
from rewardline_server.rewards.hosted_model import HostedModel

VERSION = 1

if TYPE_CHECKING:
    from rewardline_server.models.classifier import Classifier


@reward(model=True, deterministic=True)
@dataclass
class RewardModel(HostedModel):
    """A logit of a Hugging Face sequence classifier or scalar-head model."""

    label: Annotated[
        NonNegativeInt | str | None, Field(description="By default the only one, or the second of two.")
    ] = None
    activation: Literal["none", "sigmoid", "softmax"] = "none"
    scope: Annotated[
        Literal["whole", "final"], Field(description="The whole turn, or what follows the reasoning.")
    ] = "whole"
    input: Annotated[Literal["auto", "chat", "pair", "text", "completion"], CONFIG_ONLY] = "auto"
    truncation: Annotated[Literal["auto", "left", "right", "error"], CONFIG_ONLY] = "auto"
    add_eos: Annotated[bool, CONFIG_ONLY] = False
    share_prefixes: Annotated[bool, CONFIG_ONLY] = True
    backend: Annotated[Literal["transformers", "vllm"], CONFIG_ONLY] = "transformers"
    url: Annotated[str | None, Field(pattern="^https?://"), CONFIG_ONLY] = None
    api_key_env: Annotated[str | None, CONFIG_ONLY] = None

    _classifier: ClassVar["Classifier"]
    """A worker hosts one model, whichever label each instance reads."""

    def __post_init__(self) -> None:
        if (self.backend == "vllm") != bool(self.url):
            raise ConfigError("`backend: vllm` and `url` go together", "url")

    def load(self) -> None:
        from rewardline_server.models.classifier import Classifier

        if not hasattr(RewardModel, "_classifier"):
            RewardModel._classifier = Classifier(self)
        labels = self._classifier.labels
        if self.label is None and len(labels) > 2:
            raise ConfigError(
                f"the model has several labels; choose one of {', '.join(labels[:20])}", "label"
            )
        if not (self.label is None or self.label in labels or self.label in range(len(labels))):
            raise ConfigError(unknown("label", str(self.label), labels), "label")
        if self.activation == "softmax":
            _check_softmax(len(labels))
        label = -1 if self.label is None else self.label
        self._index = labels.index(label) if isinstance(label, str) else label

    async def __call__(self, sample: Sample) -> Score:
        classifier = self._classifier
        outputs, details = await run_windows(
            classifier.run, lambda: classifier.inputs.from_sample(sample, self.scope)
        )
        values = [self._value(logits) for logits in outputs]
        reason = f"the {'logit' if self.activation == 'none' else 'probability'} of {classifier.labels[self._index]}"
        if len(values) > 1:
            reason += f", in the worst of {len(values)} windows"
            details = details | {SCORE_RANGE: [min(values), max(values)]}
        if details["truncated"]:
            reason += f", with {details['truncated']} tokens cut"
        return Score(min(values), reason, details)

    def _value(self, logits: list[float]) -> float:
        logit = logits[self._index]
        if self.activation == "sigmoid":
            return _probability(logit, [logit, 0.0])
        if self.activation == "softmax":
            _check_softmax(len(logits))  # a model with code of its own may have fewer than its labels
            return _probability(logit, logits)
        return logit


def _check_softmax(logits: int) -> None:
    if logits == 1:
        raise ConfigError("the softmax of a single logit is always 1; use sigmoid", "activation")


def _probability(logit: float, logits: list[float]) -> float:
    largest = max(logits)
    return math.exp(logit - largest) / sum(math.exp(each - largest) for each in logits)
