# On-policy distillation on eight GPUs of 80 GB: two for the teacher, two to generate and four to train.
# Training rows need only a `prompt`. The teacher's low memory share leaves room for its prompt log-probabilities.
#   CUDA_VISIBLE_DEVICES=0,1 vllm serve Qwen/Qwen3-32B --host 127.0.0.1 --port 8001 --tensor-parallel-size 2 \
#       --max-model-len 8192 --gpu-memory-utilization 0.8
#   CUDA_VISIBLE_DEVICES=2,3 rewardline vllm examples/distil_math.yaml
#   CUDA_VISIBLE_DEVICES=4,5,6,7 torchrun --nproc-per-node 4 -m rewardline train examples/distil_math.yaml
model: Qwen/Qwen3-4B
teacher: {model: Qwen/Qwen3-32B, url: "http://127.0.0.1:8001"}
data:
  train: train.jsonl
  eval: {path: test.jsonl, rewards: [math]}
  system: Reason step by step, and put the final answer in \boxed{}.
  max_prompt_tokens: 1024
generator:
  type: vllm
  url: http://127.0.0.1:8000
  engine_args: {data_parallel_size: 2}
overlap: 2
steps: 200
prompts_per_step: 64
group_size: 4
max_new_tokens: 4096
learning_rate: 1e-6
micro_batch_tokens: 16384
activation_checkpointing: true
eval: {every: 25, samples: 4}
checkpoint: {every: 25}
output: runs/distil-math
