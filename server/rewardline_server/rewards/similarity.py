import asyncio
import operator
import re
from dataclasses import dataclass
from importlib.metadata import version
from typing import Annotated, Any

from rewardline import Sample, Score, reward
from rewardline_server.rewards.built_in import CONFIG_ONLY
from rewardline_server.rewards.hosted_model import HostedModel
from rewardline_server.rewards.parsing.answers import gold_answers

VERSION = 1


@reward(model=True, deterministic=True)
@dataclass
class Similarity(HostedModel):
    """The cosine similarity of the final text's embedding to that of `answer`."""

    model: Annotated[str, CONFIG_ONLY] = "sentence-transformers/all-MiniLM-L6-v2"

    @property
    def versions(self) -> Any:
        return super().versions | {"sentence-transformers": version("sentence-transformers")}

    def load(self) -> None:
        from rewardline_server.models.embedder import Embedder

        self._embed = Embedder(self)

    async def __call__(self, sample: Sample) -> Score:
        golds = gold_answers(sample.answer)
        given = re.sub("</?answer>", " ", sample.last_turn.final_text).strip()
        (vector, details), *others = await asyncio.gather(*map(self._embed, [given, *golds]))
        cosine = max(sum(map(operator.mul, vector, other)) for other, _ in others)
        return Score(min(cosine, 1.0), "cosine similarity", details)
