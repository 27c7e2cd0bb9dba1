plugins: [my_rewards.py]
default: [math, short]
rewards:
  short: {type: brevity, limit: 200, weight: 0.1, timeout: 5}
