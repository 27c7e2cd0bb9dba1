# DAPO-style math on eight GPUs of 80 GB: four generate and four train. Rows have `prompt` and `answer`.
#   CUDA_VISIBLE_DEVICES=0,1,2,3 rewardline vllm examples/dapo_math.yaml
#   CUDA_VISIBLE_DEVICES=4,5,6,7 torchrun --nproc-per-node 4 -m rewardline train examples/dapo_math.yaml
model: Qwen/Qwen2.5-7B
data:
  train: train.jsonl
  eval: test.jsonl
  system: Reason step by step, and put the final answer in \boxed{}.
  max_prompt_tokens: 2048
reward:
  rewards: [math, {type: length, max_tokens: 8192, buffer: 2048}]
generator:
  type: vllm
  url: http://127.0.0.1:8000
  engine_args: {data_parallel_size: 4}
algorithm: {type: dapo, minibatches: 4}
overlap: true
steps: 500
prompts_per_step: 64
group_size: 16
max_new_tokens: 8192
learning_rate: 1e-6
schedule: {type: constant, warmup: 20}
micro_batch_tokens: 16384
activation_checkpointing: true
eval: {every: 25, samples: 8}
checkpoint: {every: 25}
output: runs/dapo-math
