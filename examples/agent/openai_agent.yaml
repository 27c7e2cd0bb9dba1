# `calculator.yaml`, with an agent that calls the policy itself: python examples/agent/demo.py --openai
model: HuggingFaceTB/SmolLM2-135M-Instruct
chat_template: examples/agent/template.jinja
data: {train: train.jsonl, eval: test.jsonl}
environment: {type: agent, run: examples/agent/openai_agent.py:solve}
reward: {rewards: [math]}
algorithm: grpo
steps: 6
prompts_per_step: 4
group_size: 8
max_new_tokens: 40
learning_rate: 1e-5
dtype: float32  # bf16 would round away much of what so few steps change
checkpoint: {every: 0}
seed: 0
output: runs/demo-agent
