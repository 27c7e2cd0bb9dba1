"""Teachers for on-policy distillation. A teacher gives its log-probabilities of the tokens that were sampled."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import anyio
import torch
from anyio.from_thread import BlockingPortal
from torch import Tensor
from transformers import AutoTokenizer

from rewardline import ConfigError, RewardlineError
from rewardline_trainer.config import TeacherConfig, TrainConfig
from rewardline_trainer.distributed import Ranks
from rewardline_trainer.generation.vllm.client import VllmServer
from rewardline_trainer.learner.batch import Batch
from rewardline_trainer.learner.passes import logprobs_and_values
from rewardline_trainer.model.loading import load_model, load_stop_ids
from rewardline_trainer.model.policy import Policy
from rewardline_trainer.rollout.episode import TokenSequence
from rewardline_trainer.rollout.template import ChatTemplate

REQUESTS_IN_FLIGHT = 64


class Teacher(Protocol):
    def logprobs(self, batch: Batch, rows: Sequence[int]) -> Tensor:
        """Log-probabilities in the batch's shape, and 0 outside `rows`. Every rank calls this."""


@dataclass
class HostedTeacher:
    """A frozen model in the trainer, sharded and run as the reference model is."""

    policy: Policy
    config: TrainConfig

    def logprobs(self, batch: Batch, rows: Sequence[int]) -> Tensor:
        return logprobs_and_values(self.policy, batch, rows, self.config)[0]


class ServerTeacher:
    """A vLLM server, which is sent each sequence as a prompt."""

    def __init__(self, settings: TeacherConfig, ranks: Ranks, portal: BlockingPortal) -> None:
        assert settings.url
        self._settings, self._ranks = settings, ranks
        self._server = VllmServer(settings.url, settings.timeout, "teacher", portal)
        self._slots = asyncio.Semaphore(REQUESTS_IN_FLIGHT)

    def check(self, max_length: int) -> None:
        name, where = self._settings.model, f"vLLM at {self._server.url}"
        try:
            listed = self._server.call("/v1/models", method="GET", retry_seconds=self._settings.retry_seconds)
        except RewardlineError as error:
            raise ConfigError(str(error), "teacher.url") from None
        served = {each["id"]: each for each in listed["data"]}
        if name not in served:
            raise ConfigError(f"{where} serves {', '.join(served)}, not {name}", "teacher.model")
        if (served[name].get("max_model_len") or max_length + 1) <= max_length:
            raise ConfigError(f"{where} needs --max-model-len={max_length + 1} or more", "teacher.url")

    def logprobs(self, batch: Batch, rows: Sequence[int]) -> Tensor:
        logprobs, ranks = torch.zeros(batch.mask.shape), self._ranks

        async def fill(row: int) -> None:
            sequences = batch.rollouts[row].episode.sequences
            values = [value for sequence in sequences for value in await self._ask(sequence)]
            logprobs[row, : len(values)] = torch.tensor(values)

        async def fill_own_rows() -> None:
            try:
                async with anyio.create_task_group() as requests:
                    for row in rows[ranks.rank :: ranks.size]:
                        requests.start_soon(fill, row)
            except* RewardlineError as errors:
                raise RewardlineError(f"the teacher is lost: {errors.exceptions[0]}") from None

        ranks.gather(lambda: self._server.portal.call(fill_own_rows))
        ranks.sum_(logprobs)
        return logprobs

    async def _ask(self, sequence: TokenSequence) -> list[float]:
        ids = sequence.token_ids
        body = {"model": self._settings.model, "prompt": ids, "max_tokens": 1, "prompt_logprobs": 0}
        async with self._slots:
            answer = await self._server.send("/v1/completions", body, "POST", self._settings.retry_seconds)
        by_place = answer["choices"][0]["prompt_logprobs"]
        return [by_place[place][str(ids[place])]["logprob"] for place in sequence.sampled_places]


def check_tokenizer(teacher: TeacherConfig, template: ChatTemplate, announce: Callable[[str], None]) -> None:
    """A teacher is given the policy's token ids. With another vocabulary it would score nonsense in silence."""
    try:
        tokenizer = AutoTokenizer.from_pretrained(teacher.model)
    except (OSError, ValueError) as error:
        raise ConfigError(f"{teacher.model!r} cannot be loaded: {error}", "teacher.model") from None
    ours, theirs = template.tokenizer.get_vocab(), tokenizer.get_vocab()
    if different := sorted({token for token, _ in ours.items() ^ theirs.items()}):
        raise ConfigError(
            f"{teacher.model} has another vocabulary than the policy: "
            f"{len(different)} tokens are missing or have other ids, such as {different[0]!r}",
            "teacher.model",
        )
    if (stop_ids := load_stop_ids(teacher.model, tokenizer)) != template.stop_ids:
        names = [tokenizer.decode(sorted(each)) for each in (stop_ids, template.stop_ids)]
        announce(
            f"The end tokens differ: the teacher {teacher.model} has {names[0]}, and the policy {names[1]}. "
            "The policy may learn never to stop; fine-tune it on the teacher's format first"
        )


def load_teachers(
    config: TrainConfig, dtype: torch.dtype, ranks: Ranks, portal: BlockingPortal, max_length: int
) -> dict[str, Teacher]:
    """Load or check each distinct teacher, by `TeacherConfig.key`. `max_length` is the longest episode."""
    teachers: dict[str, Teacher] = {}
    for settings in config.teachers:
        if settings.url:
            server = teachers[settings.key] = ServerTeacher(settings, ranks, portal)
            ranks.first(partial(server.check, max_length))
        else:
            model = load_model(settings.model).requires_grad_(False)
            policy = Policy(model, dtype, ranks, share_prefixes=config.share_prefixes)
            teachers[settings.key] = HostedTeacher(policy, config)
    return teachers
