"""How much of a slow reward's time `overlap` hides. The reward waits for as long as a whole step takes without it."""

from training import MODEL, bench

# With overlap the first step generates two batches and the last none.
STEADY = slice(2, -1)

with bench() as place:
    settings = {"model": place.untrained(MODEL, num_hidden_layers=4), "steps": 11, "prompts_per_step": 2}

    def step_seconds(name: str, delay: float, overlap: bool) -> float:
        rewards = [{"type": "noise", "seconds": delay}]
        run = place.train(name, rewards=rewards, overlap=overlap, max_new_tokens=16, **settings)
        return run.mean("seconds", STEADY)

    instant = step_seconds("instant", 0, False)
    in_turn, overlapped = step_seconds("in-turn", instant, False), step_seconds("overlapped", instant, True)
    print(
        f"A step takes {instant:.2f} s, {in_turn:.2f} s with the slow reward, and {overlapped:.2f} s with overlap"
    )
    print(f"Overlap hides {1 - (overlapped - instant) / instant:.0%} of the reward's time")
