# Generated tasks, scored by reasoning-gym's own verifiers. Run generate.py first. Small enough for a CPU.
model: HuggingFaceTB/SmolLM2-135M-Instruct
data:
  train: runs/reasoning_gym_data/train.jsonl
  eval: runs/reasoning_gym_data/test.jsonl
reward: {rewards: [reasoning_gym]}
steps: 8
prompts_per_step: 4
group_size: 8
max_new_tokens: 24
learning_rate: 1e-5
output: runs/reasoning_gym
