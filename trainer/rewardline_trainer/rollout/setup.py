"""Everything that sampling and scoring need except the model, which `train` and `eval` load in their own ways."""

from collections.abc import Callable
from contextlib import ExitStack
from itertools import chain

import transformers
from anyio.from_thread import start_blocking_portal

from rewardline.internal.extras import require
from rewardline_trainer.config import TrainConfig
from rewardline_trainer.distributed import Ranks
from rewardline_trainer.generation.choice import choose_generator, runs_vllm_in_process
from rewardline_trainer.generation.lengths import Lengths
from rewardline_trainer.generation.vllm.in_process import VllmGenerator
from rewardline_trainer.model.loading import load_model_config
from rewardline_trainer.model.policy import Policy
from rewardline_trainer.rollout.collector import Collector
from rewardline_trainer.rollout.environments.choice import choose_environment, has_tools
from rewardline_trainer.rollout.evaluation import spread
from rewardline_trainer.rollout.prompts import Prompt, read_prompts
from rewardline_trainer.rollout.service import RewardService
from rewardline_trainer.rollout.template import ChatTemplate


class RolloutSetup:
    def __init__(
        self,
        config: TrainConfig,
        ranks: Ranks,
        stack: ExitStack,
        announce: Callable[[str], None],
        eval_first_rows: bool = False,
    ) -> None:
        if runs_vllm_in_process(config, ranks):
            require("vllm")
        transformers.logging.disable_progress_bar()
        self._config, self._ranks = config, ranks
        self.portal = stack.enter_context(start_blocking_portal())
        self.service = RewardService(config, ranks, self.portal, stack)
        self.template = ChatTemplate.load(config)
        self._environments = {}
        for settings in config.environments:
            self.template.check_for_episodes(has_tools(settings))
            factory = choose_environment(settings, self.service.url, self.portal, stack)
            self._environments[settings.model_dump_json()] = factory

        self.train_prompts = [
            read_prompts(each, self.template, config, announce) for each in config.train_sources
        ]
        self.eval_prompts: list[Prompt] = []
        for source in config.eval_sources:
            prompts, limit = read_prompts(source, self.template, config, announce), config.eval.limit
            self.eval_prompts += spread(prompts, limit) if limit and not eval_first_rows else prompts[:limit]
        sizes = [len(prompt.rendered.token_ids) for prompt in chain(*self.train_prompts, self.eval_prompts)]
        self.lengths = Lengths.of(config, load_model_config(config.model), sizes)
        self._make_generator = choose_generator(config, self.lengths, ranks, self.portal, announce)
        self._stack = stack

    def collector(self, policy: Policy | None) -> Collector:
        """Without a policy, vLLM runs in this process and loads the model itself."""
        config, ranks = self._config, self._ranks
        if policy:
            generator = self._make_generator(policy)
        else:
            generator = VllmGenerator(None, config, ranks.device, self.lengths.wanted)
        collector = Collector(
            config, generator, self.template, self.service, self._environments, ranks, self.portal
        )
        self._stack.callback(self.portal.call, collector.cancel)
        return collector
