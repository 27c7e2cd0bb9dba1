"""An algorithm is a few independent choices, and a preset names one combination of them."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from rewardline.internal.config import Section
from rewardline.internal.registry import unknown
from rewardline_trainer.algorithm.aggregation import Aggregation

KlEstimator = Literal["k1", "k2", "k3", "weighted_k3"]


def _expand_name(value: Any) -> Any:
    return {"type": value} if isinstance(value, str) else value


ByName = BeforeValidator(_expand_name)

PRESETS: dict[str, dict[str, Any]] = {
    "pg": {"advantage": "returns", "loss": "pg"},
    "ppo": {
        "advantage": "gae",
        "loss": "ppo",
        "kl": {"against": "sampling", "coefficient": 0.2, "target": 0.01},
        "entropy": {"coefficient": 0.0},
        "epochs": 2,
        "minibatches": 2,
    },
    "grpo": {"advantage": "grpo", "loss": "ppo"},
    "turn_grpo": {"advantage": "turn_grpo", "loss": "ppo"},
    "dr_grpo": {"advantage": "dr_grpo", "loss": "ppo", "aggregation": "constant_length"},
    "dapo": {"advantage": "grpo", "loss": {"type": "ppo", "clip_high": 0.28}, "dynamic_sampling": 4},
    "rloo": {"advantage": "rloo", "loss": "pg", "aggregation": "constant_length"},
    "reinforce_pp": {
        "advantage": "reinforce_pp",
        "loss": "ppo",
        "kl": {"type": "k1", "place": "reward", "coefficient": 0.001},
    },
    "gspo": {"advantage": "grpo", "loss": "gspo", "minibatches": 2},
    "cispo": {"advantage": "grpo", "loss": "cispo", "minibatches": 2},
}


class FormulaSpec(Section):
    """A registered name, with its settings beside it."""

    model_config = ConfigDict(extra="allow")

    type: str


class Schedule(Section):
    """A factor that rises from 0 to 1 over `warmup` steps, then falls to `final` by the run's end."""

    type: Literal["constant", "linear", "cosine"] = "constant"
    warmup: NonNegativeInt = 0
    final: NonNegativeFloat = 0.0

    def factor(self, step: int, steps: int) -> float:
        if step < self.warmup:
            return (step + 1) / self.warmup
        progress = (step - self.warmup) / max(steps - self.warmup, 1)
        decays = {"constant": 1, "linear": 1 - progress, "cosine": (1 + math.cos(math.pi * progress)) / 2}
        return self.final + (1 - self.final) * decays[self.type]


class KlConfig(Section):
    type: KlEstimator = "k3"
    coefficient: PositiveFloat = 0.001
    place: Literal["loss", "reward"] = "loss"
    against: Literal["reference", "sampling"] = "reference"
    """The model as it was loaded, or the policy that generated the step's completions."""
    target: PositiveFloat | None = None
    """If set, the coefficient adapts after each step."""

    @model_validator(mode="after")
    def _has_an_effect(self) -> Self:
        if self.type == "k1" and self.place == "loss":
            raise ValueError("k1 has no expected gradient; use it with `place: reward`, or choose k2")
        if self.place == "reward" and (self.type == "weighted_k3" or self.against == "sampling"):
            raise ValueError("weighted_k3 and `against: sampling` work only in the loss")
        if self.type == "weighted_k3" and self.against == "sampling":
            raise ValueError("the sampling policy's own samples need no weights; choose k3")
        return self


class CorrectionConfig(Section):
    type: Literal["truncate", "mask"]
    level: Literal["token", "sequence"] = "token"
    low: Annotated[float, Field(ge=0, lt=1)] = 0.0
    high: Annotated[float, Field(gt=1)] = 2.0


class EntropyConfig(Section):
    coefficient: float = 0.0
    """At 0 the entropy is only logged."""
    schedule: Annotated[Schedule, ByName] = Schedule()


class ValueConfig(Section):
    coefficient: PositiveFloat = 1.0
    cap: PositiveFloat | None = None
    """A token whose squared error passes this has no gradient. Without a cap, the head rescales to the returns."""
    learning_rate: PositiveFloat = 1e-2
    """The learning rate of the value head, which starts at zero."""


class AlgorithmConfig(Section):
    type: str = "grpo"
    """The preset that fills in what is left out."""
    advantage: Annotated[FormulaSpec, ByName]
    loss: Annotated[FormulaSpec, ByName]
    aggregation: Aggregation | None = None
    """How token losses are averaged. Each loss has a default."""
    kl: Annotated[KlConfig | None, ByName] = None
    correction: Annotated[CorrectionConfig | None, ByName] = None
    entropy: EntropyConfig | None = None
    value: ValueConfig | None = None
    epochs: PositiveInt = 1
    minibatches: PositiveInt = 1
    dynamic_sampling: NonNegativeInt = 0
    """Drop groups with no spread, taking up to this many batches in all to replace them."""
    mask_truncated: bool = False
    """A completion that was cut off stays in its group's baseline, but is not trained on."""

    @model_validator(mode="before")
    @classmethod
    def _merge_with_preset(cls, given: Any) -> Any:
        if not isinstance(given := _expand_name(given), dict):
            return given
        if not isinstance(name := given.get("type", "grpo"), str) or name not in PRESETS:
            raise ValueError(unknown("preset", str(name), PRESETS))
        merged = PRESETS[name] | given
        for key in PRESETS[name].keys() & given.keys():
            base, change = _expand_name(PRESETS[name][key]), _expand_name(given[key])
            # `loss: {clip_high: 0.3}` keeps the preset's loss.
            if isinstance(given[key], dict) and isinstance(base, dict):
                changes_type = (
                    key in ("loss", "advantage") and change.get("type", base["type"]) != base["type"]
                )
                merged[key] = change if changes_type else base | change
        return merged
