"""The verl modes of `math` against verl's own scorers, row by row."""

import runpy
from importlib.util import find_spec
from pathlib import Path

from common import data_folder, fresh_service, read

rows = read(data_folder(__doc__) / "math_verdicts.jsonl")
scorers = Path(find_spec("verl").origin).with_name("utils") / "reward_score"  # without importing its trainer
with fresh_service() as client:
    for mode, file, marker in (
        ("verl_gsm8k", "gsm8k.py", "\n####"),
        ("verl_dapo", "math_dapo.py", "\nAnswer:"),
    ):
        compute_score = runpy.run_path(str(scorers / file))["compute_score"]
        texts = [(row["completion"].replace("\nA:", marker), row["answer"].strip()) for row in rows]
        texts += [(f"{marker} {row['answer']}", row["answer"].strip()) for row in rows]
        theirs = [compute_score(*pair) for pair in texts]
        theirs = [score["score"] if isinstance(score, dict) else score for score in theirs]
        ours = client.score(
            [{"completion": c, "answer": a} for c, a in texts], [{"type": "math", "mode": mode}]
        )
        print(f"{mode}: {sum(map(float.__eq__, ours.scores, theirs))} of {len(texts)} scores are the same")
