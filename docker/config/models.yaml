# What the `models` profile serves.
default: [helpful]
rewards:
  helpful: {type: reward_model, model: Skywork/Skywork-Reward-V2-Qwen3-0.6B}
