# Teaches SmolLM2 to continue reviews kindly. From the repository's root: rewardline train examples/sentiment.yaml
model: HuggingFaceTB/SmolLM2-135M-Instruct
data: {train: examples/reviews_train.jsonl, eval: examples/reviews_test.jsonl, chat: false}
reward: {config: examples/sentiment_service.yaml}
steps: 12
max_new_tokens: 12
learning_rate: 2e-5
eval: {samples: 8}
checkpoint: {every: 0}
output: runs/sentiment
