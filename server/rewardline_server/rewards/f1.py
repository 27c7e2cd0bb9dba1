import re
import unicodedata
from collections import Counter

from rewardline import Sample, Score, reward
from rewardline_server.rewards.answers import is_withdrawn, no_answer, short_answers, verbatim_answers
from rewardline_server.rewards.parsing.answers import (
    gold_phrases,
    is_retrieval_answer,
    question_text,
    shorten,
)
from rewardline_server.rewards.parsing.punctuation import without_articles, without_punctuation

VERSION = 1

_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\s\u3040-\u30ff\u3400-\u9fff]+")  # CJK has no spaces
_ALL_OR_NOTHING = (["yes"], ["no"], ["noanswer"])  # in FlashRAG's scorer, after HotpotQA's


@reward(deterministic=True)
def f1(sample: Sample) -> Score:
    """Word-overlap F1 with the answer, as in SQuAD: case, punctuation and articles are ignored."""
    is_retrieval = is_retrieval_answer(sample.answer)
    golds = [_words(gold, is_retrieval) for gold in gold_phrases(sample.answer)]
    whole = (each for each in verbatim_answers(sample) if _words(each, is_retrieval) in golds)
    text = next(whole, None) or next(iter(short_answers(sample)), "")
    given = _words(text, is_retrieval)
    if not given:
        return no_answer(sample, "no single final answer")
    details = {"extracted": shorten(text)}
    value, shared, gold = max((*_overlap(given, gold), gold) for gold in golds)
    if 0 < value < 1 and is_retrieval and (given in _ALL_OR_NOTHING or gold in _ALL_OR_NOTHING):
        return Score(0.0, "a yes or no must be the whole answer", details)
    if 0 < value < 1 and _denies(text, gold, question_text(sample)):
        return Score(0.0, "the answer's words are negated, doubted or taken back", details)
    return Score(value, f"{len(shared)} of {len(given)} words are in the answer", details)


def _overlap(given: list[str], gold: list[str]) -> tuple[float, list[str]]:
    """The F1, and the words that they share."""
    shared = list((Counter(given) & Counter(gold)).elements())
    return 2 * len(shared) / (len(given) + len(gold)), shared


def _denies(text: str, gold: list[str], question: str) -> bool:
    """Whether the last run of the gold answer's words is withdrawn, as in "It is not Paris"."""
    word = "|".join(map(re.escape, gold[:50]))
    *_, run = (
        None,
        *re.finditer(rf"(?i)(?<![a-z])(?:(?:the|an?) )?(?:{word})(?: ?(?:{word}))*+(?![a-z])", text),
    )
    return run is not None and "not" not in gold and is_withdrawn(text, *run.span(), question)


def _words(text: str, ascii_symbols: bool) -> list[str]:
    bare = unicodedata.normalize("NFKC", without_punctuation(text, ascii_symbols)).casefold()
    return without_articles(_WORD.findall(bare) or text.split())
