"""An Atropos environment that takes its scores from the service at `REWARD_URL`, as the manual shows."""

import os

from atroposlib.envs.base import APIServerConfig, BaseEnv, BaseEnvConfig

from rewardline.integrations import template_opens_reasoning
from rewardline.integrations.atropos import Reward


class Arithmetic(BaseEnv):
    name = "arithmetic"

    @classmethod
    def config_init(cls):
        return BaseEnvConfig(), [APIServerConfig(model_name="policy", api_key="none", health_check=False)]

    async def setup(self):
        self.tasks = [("Finish.", "42"), ("Ramble.", "42"), ("Finish.", None)]
        opened = template_opens_reasoning(self.tokenizer)
        self.reward = Reward(["math", "format"], url=os.environ["REWARD_URL"], reasoning_opened=opened)

    async def get_next_item(self):
        return self.tasks.pop(0)

    async def collect_trajectories(self, item):
        question, gold = item
        prompt = [{"role": "user", "content": question}]
        reply = await self.server.chat_completion(messages=prompt, n=self.config.group_size)
        scores = self.reward(reply.choices, prompt=prompt, solution=gold, step=self.curr_step)
        tokens = [self.tokenizer.encode(choice.message.content) for choice in reply.choices]
        return {"tokens": tokens, "masks": tokens, "scores": scores}, []

    async def evaluate(self):
        raise NotImplementedError


if __name__ == "__main__":
    Arithmetic.cli()
