"""A third-party environment that sends its conversations and its own reward with plain HTTP.

    rewardline serve &
    python examples/multi_turn_environment.py http://127.0.0.1:8400

The players are scripts here. In training, each turn would come from the policy.
"""

import json
import sys
import urllib.request

MAX_TURNS = 5
RULES = "I have a number from 1 to 16. Reply with 'Guess: N'."
REWARDS = [
    "environment",  # passes on info.total_reward
    {"type": "regex", "pattern": r"Guess: \d+", "weight": 0.2},  # grades the last assistant turn
]


def play(player, secret):
    """One episode, as a sample. Each turn after the first costs a fifth of the reward."""
    turns, low, high, total_reward = [], 1, 16, 0.0
    for turn in range(MAX_TURNS):
        reply = player(low, high)
        turns.append({"role": "assistant", "content": reply})
        number = reply.removeprefix("Guess: ")
        if not number.isdecimal():
            hint = RULES
        elif int(number) < secret:
            hint, low = "Higher.", int(number) + 1
        elif int(number) > secret:
            hint, high = "Lower.", int(number) - 1
        else:
            total_reward = 1 - turn / MAX_TURNS
            break
        turns.append({"role": "user", "content": hint})
    return {
        "prompt": [{"role": "user", "content": RULES}],
        "completion": turns,
        "info": {"total_reward": total_reward},
    }


def score(url, samples):
    body = json.dumps({"rewards": REWARDS, "samples": samples}).encode()
    request = urllib.request.Request(f"{url}/score", body, {"content-type": "application/json"})
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(request, timeout=60) as response:
        return json.load(response)["results"]


PLAYERS = {
    "bisect": lambda low, high: f"Guess: {(low + high) // 2}",
    "count": lambda low, high: f"Guess: {low}",
    "chatter": lambda low, high: "What a nice game!",
}

if __name__ == "__main__":
    url = sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8400"
    for result in score(url, [play(player, secret=10) | {"id": name} for name, player in PLAYERS.items()]):
        # A score of None is a failure, not a zero: leave that episode out of training.
        parts = {name: component["score"] for name, component in result["components"].items()}
        print(json.dumps({"player": result["id"], "score": result["score"]} | parts))
