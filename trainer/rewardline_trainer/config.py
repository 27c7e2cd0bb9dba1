"""What `rewardline train` reads."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    Discriminator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SerializerFunctionWrapHandler,
    Tag,
    field_validator,
    model_serializer,
    model_validator,
)

from rewardline.data.source import Source, name_of_file
from rewardline.internal.config import Section
from rewardline.internal.credentials import MASK, hide_credentials
from rewardline_trainer.algorithm.presets import AlgorithmConfig, ByName, CorrectionConfig, Schedule
from rewardline_trainer.environment_config import EnvironmentConfig, ToolsConfig

Rewards = list[str | dict[str, Any]]


def _server_root(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(f"must be like http://127.0.0.1:8000, not {hide_credentials(url)!r}")
    return url.rstrip("/").removesuffix("/v1")


VllmUrl = Annotated[str, AfterValidator(_server_root)]


class TeacherConfig(Section):
    """A model with the policy's vocabulary, which the policy learns to imitate on its own samples."""

    model: str
    weight: PositiveFloat = 1.0
    """The coefficient of each token's reverse KL in its advantage."""
    url: VllmUrl | None = None
    """A vLLM server that serves `model`. Without it, the trainer loads the model."""
    retry_seconds: NonNegativeFloat = 120
    """How long that server may stay down before the run saves and stops."""
    timeout: PositiveFloat = 600

    @property
    def key(self) -> str:
        """Identifies the teacher, whatever its weight."""
        return self.model_dump_json(exclude={"weight"})


class DataSource(Source):
    """A data set in a run. It inherits the run's `rewards`, `system`, `environment` and `teacher`."""

    name: Annotated[str, Field(pattern=r"^[\w.-]+$")] | None = None
    """Labels its metrics. In a list of sources, the default is the file's name."""
    weight: PositiveFloat = 1.0
    """Its share of the prompts, relative to the other sources'."""
    rewards: Rewards | None = None
    system: str | None = None
    environment: EnvironmentConfig | None = None
    teacher: TeacherConfig | None = None

    @property
    def label(self) -> str:
        """Its `name`, or else its file's."""
        return self.name or name_of_file(self.path)

    @model_validator(mode="before")
    @classmethod
    def _replace_bare_path(cls, given: Any) -> Any:
        """The override `data.eval.path=FILE` leaves the bare path that it replaces under `type`."""
        if isinstance(given, dict) and "path" in given:
            return {key: value for key, value in given.items() if key != "type"}
        return given

    @model_serializer(mode="wrap")
    def _dump_given_fields(self, dump: SerializerFunctionWrapHandler) -> Any:
        """Dump only what was set, because `environment: null` is not the same as leaving it out."""
        given = {name: value for name, value in dump(self).items() if name in self.model_fields_set}
        return given if len(given) > 1 else str(self.path)


def _one_or_many(value: Any) -> str:
    return "list" if isinstance(value, list) else "one"


Sources = Annotated[
    Annotated[DataSource, Tag("one")] | Annotated[list[DataSource], Field(min_length=1), Tag("list")],
    Discriminator(_one_or_many),
]


class DataConfig(Section):
    train: Sources
    eval: Sources | None = None
    system: str | None = None
    """A system message for prompts that have none."""
    chat: bool = True
    """Send a text prompt as a user's message, where the model has a chat template."""
    max_prompt_tokens: PositiveInt | None = None
    """Longer prompts are counted and left out."""

    @field_validator("train", "eval")
    @classmethod
    def _names_differ(cls, sources: Any) -> Any:
        if not isinstance(sources, list):
            return sources
        names = [source.label for source in sources]
        if twice := {name for name in names if names.count(name) > 1}:
            raise ValueError(f"two sources are named {min(twice)!r}; give each a `name`")
        return sources


class RewardConfig(Section):
    url: str | None = None
    """A running service. By default one is started as a child process."""
    config: Path | None = None
    """The config of the service that is started."""
    rewards: Rewards | None = None
    retry_seconds: NonNegativeFloat = 120
    """How long the service may stay down before the run saves and stops."""
    timeout: PositiveFloat = 600
    max_null_share: Annotated[float, Field(ge=0, le=1)] = 0.5
    """The run saves and stops when more of its recent scores than this are `null`."""

    @field_validator("url")
    @classmethod
    def _drop_masked_key(cls, url: str | None) -> str | None:
        """A run's saved config has no key, so the client takes it from REWARDLINE_API_KEY."""
        return url and url.replace(f"://{MASK}@", "://")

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
    """More arguments for `vllm.LLM`, or for the server that `rewardline vllm` starts."""
    url: VllmUrl | None = None
    """A vLLM server, which the run has to itself."""
    weights: Literal["auto", "nccl", "ipc", "folder"] = "auto"
    """How weights reach the server. `auto` follows how it was started, which on GPUs is NCCL."""
    folder: Path | None = None
    """A folder that trainer and server see at the same path. The default is `output`."""
    startup_seconds: NonNegativeFloat = 900
    timeout: PositiveFloat = 1800
    """Seconds allowed for one request, or one update of the weights."""

    @model_validator(mode="after")
    def _a_server_is_vllm(self) -> Self:
        if self.url and self.type == "transformers":
            raise ValueError("a 'url' is that of a vLLM server; use `type: vllm`, or remove it")
        return self


class LoraConfig(Section):
    rank: PositiveInt = 16
    alpha: PositiveFloat = 32
    targets: Literal["all-linear"] | Annotated[list[str], Field(min_length=1)] = "all-linear"
    """Names of layers, such as `q_proj`."""


class LogConfig(Section):
    tensorboard: bool = False
    wandb: str | None = None
    """A Weights & Biases project."""


class EvalConfig(Section):
    every: NonNegativeInt = 0
    """Steps between evaluations, besides the first and the last."""
    limit: PositiveInt | None = None
    """The most rows to use of each set. They are spread over it, and the same in every run."""
    temperature: NonNegativeFloat | None = None
    """The sampling temperature, by default the run's. 0 is greedy."""
    samples: PositiveInt = 1
    """Completions per prompt."""
    greedy: bool = False
    """Also report `eval/greedy_reward`."""

    @model_validator(mode="before")
    @classmethod
    def _read_saved_config(cls, given: Any) -> Any:
        """The `config.yaml` of a run from release 0.2 has `order: spread`."""
        if isinstance(given, dict) and given.get("order") == "spread":
            return {key: value for key, value in given.items() if key != "order"}
        return given


class SolvedConfig(Section):
    """What counts as solving a prompt, for pass@k, `set_aside`, the report and `export`."""

    score: float = 1.0
    reward: str | None = None
    """The reward that must reach `score`, or `total`. By default, those that tell right from wrong."""


class SetAsideConfig(Section):
    after: PositiveInt = 1
    """How many times in a row a prompt's whole group must solve it."""
    steps: PositiveInt = 50
    """How long it is then left out."""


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
    log: LogConfig = LogConfig()
    lora: LoraConfig | None = None
    environment: EnvironmentConfig | None = None
    teacher: TeacherConfig | None = None
    solved: SolvedConfig = SolvedConfig()
    set_aside: SetAsideConfig | None = None
    """Leave out, for a while, the prompts that are always solved."""
    chat_template: Path | None = None
    """A Jinja file to use in place of the model's template."""
    chat_template_kwargs: dict[str, Any] = Field(default_factory=dict)
    """Variables for the template, such as `enable_thinking`."""

    steps: NonNegativeInt = 100
    prompts_per_step: PositiveInt = 4
    group_size: PositiveInt = 8
    max_new_tokens: PositiveInt = 256
    temperature: PositiveFloat = 1.0
    seed: NonNegativeInt = 0
    overlap: NonNegativeInt = 0
    """The most steps by which a trained token may be stale. `true` is 1."""
    max_logprob_gap: PositiveFloat | None = 0.5
    """The run saves and stops when `logprob_gap` passes this, for each step of staleness."""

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
    activation_checkpointing: bool = False
    """Compute each block again in the backward pass: a third more work, in a fraction of the memory."""

    @model_validator(mode="after")
    def _correct_stale_batches(self) -> Self:
        if self.overlap and "correction" not in self.algorithm.model_fields_set:
            self.algorithm = self.algorithm.model_copy(
                update={"correction": CorrectionConfig(type="truncate")}
            )
        return self

    @model_validator(mode="after")
    def _check_teacher_servers(self) -> Self:
        for url in filter(None, (teacher.url for teacher in self.teachers)):
            if url == self.generator.url:
                raise ValueError(
                    "a teacher needs a server of its own: the generator's takes the policy's weights"
                )
            if self.temperature != 1:
                raise ValueError(
                    "vLLM scores a teacher's tokens at temperature 1, so the run must sample at 1"
                )
        return self

    @property
    def train_sources(self) -> list[DataSource]:
        return self._with_defaults(self.data.train)

    @property
    def eval_sources(self) -> list[DataSource]:
        return self._with_defaults(self.data.eval or [])

    @property
    def environments(self) -> list[EnvironmentConfig]:
        used = (source.environment for source in [*self.train_sources, *self.eval_sources])
        return list({each.model_dump_json(): each for each in used if each}.values())

    @property
    def runs_code(self) -> bool:
        return any(isinstance(each, ToolsConfig) and "python" in each.tools for each in self.environments)

    @property
    def teachers(self) -> list[TeacherConfig]:
        return list({each.teacher.key: each.teacher for each in self.train_sources if each.teacher}.values())

    @property
    def scored_sources(self) -> list[DataSource]:
        return list(filter(self.is_scored, [*self.train_sources, *self.eval_sources]))

    def is_scored(self, source: DataSource) -> bool:
        """A source with a teacher needs no reward."""
        return not source.teacher or bool(source.rewards or self.reward.url or self.reward.config)

    def reward_context(self, step: int, is_eval: bool = False) -> dict[str, Any]:
        context = {"step": step, "max_steps": self.steps, "run": self.output.name}
        return context | {"eval": True} if is_eval else context

    @property
    def max_sampled_tokens(self) -> int:
        """The most tokens that the policy can sample in one episode."""
        per_turn = self.max_new_tokens
        environments = [source.environment for source in self.train_sources]
        return max(
            min(each.max_turns * per_turn, each.token_budget(per_turn)) if each else per_turn
            for each in environments
        )

    def _with_defaults(self, sources: DataSource | list[DataSource]) -> list[DataSource]:
        """The sources, with the run's settings filled in where they have none of their own."""
        completed = []
        for source in sources if isinstance(sources, list) else [sources]:
            inherited = {"system": self.data.system, "environment": self.environment, "teacher": self.teacher}
            settings: dict[str, Any] = {
                key: value for key, value in inherited.items() if key not in source.model_fields_set
            }
            if isinstance(sources, list):
                settings["name"] = source.label
            source = source.model_copy(update=settings)
            source.rewards = source.rewards or self.reward.rewards or self._default_rewards(source)
            completed.append(source)
        return completed

    def _default_rewards(self, source: DataSource) -> Rewards | None:
        """A service started without a config has no `default`, so use the environment's rewards."""
        if self.reward.url or self.reward.config or source.teacher:
            return None
        gives_rewards = source.environment is not None and not isinstance(source.environment, ToolsConfig)
        return ["environment"] if gives_rewards else None
