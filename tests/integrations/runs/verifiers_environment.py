"""An environment of verifiers 0.3 that takes its rubric from the service."""

import verifiers as vf
from datasets import Dataset

from rewardline.integrations.verifiers import Rubric


def load_environment(url):
    rows = [{"question": question, "answer": "42"} for question in ("Finish.", "Ramble.")]
    return vf.SingleTurnEnv(dataset=Dataset.from_list(rows), rubric=Rubric(["math"], url=url))
