# GSM8K with an adapter on a 7B model, for one GPU of 80 GB.
model: Qwen/Qwen2.5-7B-Instruct
data:
  train: train.jsonl
  eval: test.jsonl
  system: Reason step by step, and put the final answer in \boxed{}.
reward: {rewards: [math]}
generator: {type: vllm, gpu_memory_utilization: 0.5}
lora: {rank: 16, alpha: 32}
algorithm: grpo
steps: 200
prompts_per_step: 32
group_size: 8
max_new_tokens: 512
learning_rate: 1e-5
activation_checkpointing: true
eval: {every: 50, greedy: true}
output: runs/gsm8k-lora
