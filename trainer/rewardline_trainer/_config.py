"""What `rewardline train` reads."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from rewardline._config import Section
from rewardline_trainer._algorithm import AlgorithmConfig, ByName, Schedule


class DataConfig(Section):
    train: Path
    eval: Path | None = None
    system: str | None = None
    """A system message for prompts that have none."""
    chat: bool = True
    """Send a text prompt as a user's message, where the model has a chat template."""
    max_prompt_tokens: PositiveInt | None = None
    """Longer prompts are counted and left out."""


class RewardConfig(Section):
    url: str | None = None
    """Left out, a service is started as a child process."""
    config: Path | None = None
    """That child's config."""
    rewards: list[str | dict[str, Any]] | None = None
    retry_seconds: NonNegativeFloat = 120
    """How long the service may stay down before the run saves and stops."""
    timeout: PositiveFloat = 600
    max_null_share: Annotated[float, Field(ge=0, le=1)] = 0.5
    """The run saves and stops when more of its recent scores than this are `null`."""

    @model_validator(mode="after")
    def _one_service(self) -> "RewardConfig":
        if self.url and self.config:
            raise ValueError("a running service has its own config: give 'url' or 'config', not both")
        return self


class GeneratorConfig(Section):
    type: Literal["auto", "transformers", "vllm"] = "auto"
    batch_size: PositiveInt | None = None
    """Completions that transformers samples at once: by default 32 on a CPU and 256 on a GPU."""
    gpu_memory_utilization: Annotated[float, Field(gt=0, le=1)] = 0.3
    """vLLM's share of the GPU that it shares with the trainer."""
    engine_args: dict[str, Any] = Field(default_factory=dict)
    """More arguments for `vllm.LLM`."""


class EvalConfig(Section):
    every: NonNegativeInt = 0
    """Steps between evaluations, besides the first and the last."""
    limit: PositiveInt | None = None
    """Use only the first rows of `data.eval`."""
    samples: PositiveInt = 1
    """Completions per prompt."""
    greedy: bool = False
    """Also report `eval/greedy_reward`."""


class CheckpointConfig(Section):
    every: NonNegativeInt = 100
    """Steps between checkpoints, besides one at the end. With 0, only an interrupted run saves one."""
    keep: PositiveInt = 2


class TrainConfig(Section):
    model: str
    data: DataConfig
    output: Path
    reward: RewardConfig = RewardConfig()
    generator: Annotated[GeneratorConfig, ByName] = GeneratorConfig()
    algorithm: AlgorithmConfig = AlgorithmConfig.model_validate("grpo")
    plugins: list[Path] = Field(default_factory=list)
    """Files that register losses and advantage estimators."""
    eval: EvalConfig = EvalConfig()
    checkpoint: CheckpointConfig = CheckpointConfig()

    steps: NonNegativeInt = 100
    prompts_per_step: PositiveInt = 4
    group_size: PositiveInt = 8
    max_new_tokens: PositiveInt = 256
    temperature: PositiveFloat = 1.0
    seed: NonNegativeInt = 0

    learning_rate: NonNegativeFloat = 1e-6
    schedule: Annotated[Schedule, ByName] = Schedule()
    weight_decay: NonNegativeFloat = 0.0
    max_grad_norm: PositiveFloat = 1.0

    device: str = "auto"
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"
    """The precision of compute. Weights, the optimiser and the output head stay in fp32."""
    micro_batch_tokens: PositiveInt = 4096
    """The most tokens in one forward pass, unless a single completion needs more."""
    share_prefixes: bool = True
    """Compute once the tokens that sequences have in common, where the model allows and it pays."""
