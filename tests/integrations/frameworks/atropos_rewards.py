"""A plug-in that registers Atropos rewards under names that are free: a class, an instance and a subclass."""

from atroposlib.envs.reward_fns import RewardFunction, registry
from atroposlib.envs.reward_fns.accuracy_reward import AccuracyReward

from rewardline import reward


class Fragile(RewardFunction):
    def compute(self, completions, **kwargs):
        return [float(self.get_content(completion)) for completion in completions]


reward(AccuracyReward, name="atropos_accuracy")
reward(registry.create("format", preferred_tags=["idea"], weight=3), name="atropos_format")
reward(Fragile)
