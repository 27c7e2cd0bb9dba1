# Text to SQL, with a tool that queries the database. From the repository's root: rewardline train examples/sql/run.yaml
# The tables hold codes that the questions do not give, so it pays to look before answering.
model: Qwen/Qwen3-0.6B
chat_template_kwargs: {enable_thinking: false}
data:
  train: examples/sql/questions.jsonl
  system: Look at the data with the query tool. Then answer with one SQLite query in a ```sql block.
environment: {type: trl, factory: examples/sql/database.py:Database, max_turns: 3, max_result_tokens: 256}
reward: {rewards: [sql]}
algorithm: grpo
steps: 4
prompts_per_step: 4
group_size: 8
max_new_tokens: 128
learning_rate: 3e-6
checkpoint: {every: 0}
output: runs/sql
