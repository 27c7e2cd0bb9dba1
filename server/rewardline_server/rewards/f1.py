import re
import unicodedata
from collections import Counter

from rewardline import Sample, Score, reward
from rewardline_server.rewards.parsing.answers import given_answer, gold_answers, shorten
from rewardline_server.rewards.parsing.punctuation import without_articles, without_punctuation

VERSION = 1

_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\s\u3040-\u30ff\u3400-\u9fff]+")  # CJK has no spaces


@reward(deterministic=True)
def f1(sample: Sample) -> Score:
    """Word-overlap F1 with the answer, as in SQuAD: case, punctuation and articles are ignored."""
    golds = [_words(gold) for gold in gold_answers(sample.answer)]
    given = _words(text := given_answer(sample))
    if not given:
        return Score(0.0, "no single final answer")
    value, shared = max(_overlap(given, gold) for gold in golds)
    return Score(value, f"{shared} of {given.total()} words are in the answer", {"extracted": shorten(text)})


def _overlap(given: Counter[str], gold: Counter[str]) -> tuple[float, int]:
    """The F1, and the number of words that they share."""
    shared = (given & gold).total()
    return 2 * shared / (given.total() + gold.total()), shared


def _words(text: str) -> Counter[str]:
    bare = unicodedata.normalize("NFKC", without_punctuation(text)).casefold()
    return Counter(without_articles(_WORD.findall(bare) or text.split()))
