# Code against tests on eight GPUs of 80 GB: four generate and four train.
# Rows have `prompt`, and in `answer` the tests, in a form that docs/code.md lists.
#   CUDA_VISIBLE_DEVICES=0,1,2,3 rewardline vllm examples/code.yaml
#   CUDA_VISIBLE_DEVICES=4,5,6,7 torchrun --nproc-per-node 4 -m rewardline train examples/code.yaml
model: Qwen/Qwen2.5-Coder-7B-Instruct
data:
  train: train.jsonl
  eval: test.jsonl
  system: Think the problem through, then give the whole solution in one Python code block.
  max_prompt_tokens: 2048
reward: {rewards: [code]}
generator:
  type: vllm
  url: http://127.0.0.1:8000
  engine_args: {data_parallel_size: 4}
algorithm: {type: grpo, loss: {clip_high: 0.28}, minibatches: 2, mask_truncated: true}
overlap: 2  # the tests run while the trainer steps
steps: 500
prompts_per_step: 64
group_size: 8
max_new_tokens: 4096
learning_rate: 1e-6
micro_batch_tokens: 16384
activation_checkpointing: true
eval: {every: 25}
checkpoint: {every: 25}
output: runs/code
