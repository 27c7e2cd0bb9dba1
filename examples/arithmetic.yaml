# The run behind `make demo`. `examples/demo.py` writes the problems and fills in the paths.
model: HuggingFaceTB/SmolLM2-135M-Instruct
data: {train: train.jsonl, eval: test.jsonl}
reward: {rewards: [math]}
algorithm: grpo
steps: 20
prompts_per_step: 4
group_size: 8
max_new_tokens: 20
learning_rate: 1e-5
dtype: float32  # bf16 would round away much of what so few steps change
eval: {greedy: true}
checkpoint: {every: 0}
seed: 0
output: runs/demo
