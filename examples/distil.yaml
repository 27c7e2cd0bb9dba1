# A fresh SmolLM2 learns sums from the model that `make demo` trained, with no reward. From that demo's folder:
#   cd runs/demo-*; rewardline train ../../examples/distil.yaml
model: HuggingFaceTB/SmolLM2-135M-Instruct
teacher: {model: run/final}
data:
  train: data/train.jsonl
  eval: {path: data/test.jsonl, rewards: [math]}  # only to measure it
steps: 12
prompts_per_step: 8
group_size: 4
max_new_tokens: 20
learning_rate: 1e-5
dtype: float32  # bf16 would round away much of what so few steps change
eval: {greedy: true}
checkpoint: {every: 0}
output: student
