# A real run would name a real reward model, such as:
#   helpful: {type: reward_model, model: Skywork/Skywork-Reward-V2-Qwen3-0.6B}
default: [positive]
rewards:
  positive:
    type: reward_model
    model: distilbert/distilbert-base-uncased-finetuned-sst-2-english
    label: POSITIVE
    activation: softmax
