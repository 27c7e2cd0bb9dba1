# Teaches SmolLM2 to continue reviews kindly. From the repository's root: rewardline train examples/sentiment.yaml
model: HuggingFaceTB/SmolLM2-135M-Instruct
data: {train: examples/reviews_train.jsonl, eval: examples/reviews_test.jsonl, chat: false}
reward: {config: examples/sentiment_service.yaml}
steps: 15
max_new_tokens: 8
learning_rate: 1e-5
eval: {samples: 8}
checkpoint: {every: 0}
output: runs/sentiment
