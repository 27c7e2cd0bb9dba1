import re

from pydantic import PositiveInt

from rewardline import Sample, Score, reward
from rewardline.completion.reasoning import find_pair
from rewardline.completion.results import without_results
from rewardline_server.rewards.built_in import ignores

VERSION = 1

_MARKER = re.compile(
    r"(?:\b[Ss]tep ?\d{1,3}\b[:.)]?|^[ \t#*]{0,10}\d{1,3}[.)](?!\d)|^[ \t]{0,10}[-*•] "
    r"|\b(?:First|Second|Third|Next|Then|Finally)(?:ly)?,)",
    re.MULTILINE,
)


@reward(deterministic=True)
@ignores("answer")
def reasoning_steps(sample: Sample, target: PositiveInt = 3) -> Score:
    """The number of marked steps over `target`, at most 1. Empty and repeated steps do not count."""
    text = without_results(sample.last_turn.text)
    for mark in find_pair(text, sample._reasoning) or ():
        text = text.replace(mark, "\n")
    contents = (tuple(re.findall(r"\w+", step.casefold())) for step in _MARKER.split(text)[1:])
    steps = len({words for words in contents if words})
    return Score(min(steps / target, 1.0), f"{steps} steps")
