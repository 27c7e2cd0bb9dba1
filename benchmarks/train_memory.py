"""Peak memory of whole training steps on a CPU, as completions get ten times as long and the batch grows."""

from training import MODEL, bench

with bench() as place:
    model = place.untrained(MODEL, num_hidden_layers=6)
    for tokens, prompts, budget in ((32, 2, 4096), (320, 2, 4096), (320, 6, 4096), (32, 2, 128)):
        run = place.train(
            f"{tokens}-{prompts}-{budget}",
            model=model,
            steps=2,
            prompts_per_step=prompts,
            max_new_tokens=tokens,
            micro_batch_tokens=budget,
            generator={"type": "transformers", "batch_size": 16},
        )
        print(
            f"{prompts * 8} completions of {tokens} tokens, budget {budget}: {run.peak_gb:.2f} GB", flush=True
        )
