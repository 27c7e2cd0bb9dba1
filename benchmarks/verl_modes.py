"""The verl modes of `math` against verl's own scorers, row by row: through the client, and through the adapter."""

import runpy
from importlib.util import find_spec
from operator import eq
from pathlib import Path

from common import data_folder, read, uncached_service

from rewardline import Client
from rewardline.integrations import verl

rows = read(data_folder(__doc__) / "math_verdicts.jsonl")
scorers = Path(find_spec("verl").origin).with_name("utils") / "reward_score"  # without importing its trainer
with uncached_service() as url, Client(url) as client:
    for mode, file, marker in (
        ("verl_gsm8k", "gsm8k.py", "\n####"),
        ("verl_dapo", "math_dapo.py", "\nAnswer:"),
    ):
        compute_score = runpy.run_path(str(scorers / file))["compute_score"]
        texts = [(row["completion"].replace("\nA:", marker), row["answer"].strip()) for row in rows]
        texts += [(f"{marker} {row['answer']}", row["answer"].strip()) for row in rows]
        theirs = [compute_score(*pair) for pair in texts]
        theirs = [score["score"] if isinstance(score, dict) else score for score in theirs]
        rewards = [{"type": "math", "mode": mode}]
        ours = client.score([{"completion": c, "answer": a} for c, a in texts], rewards)
        print(f"{mode}: {sum(map(eq, ours.scores, theirs))} of {len(texts)} scores are the same")

        gsm8k = [at for at, row in enumerate(rows) if row["source"] == "gsm8k_model_solutions"]
        adapted = [verl.compute_score("gsm8k", *texts[at], url=url, rewards=rewards)["score"] for at in gsm8k]
        same = sum(map(eq, adapted, (theirs[at] for at in gsm8k)))
        print(
            f"  the GSM8K rows through the adapter: {same} of {len(gsm8k)}, of which {adapted.count(1)} are right"
        )
