"""What the tests of `math` share."""

from rewardline import Sample
from rewardline_server.rewards.math.reward import Math


def score(completion, answer, prompt=None, finish_reason=None, **params):
    sample = Sample(
        completion=completion,
        answer=answer,
        prompt=prompt,
        finish_reason=finish_reason,
        reasoning_opened=False,
    )
    return Math(**params)(sample).value


def table(text):
    """Rows of cells with ¦ between them; ⏎ is a line break."""
    rows = (line.replace("⏎", "\n").split("¦") for line in text.strip().split("\n"))
    return [tuple(cell.strip(" ") for cell in row) for row in rows]
