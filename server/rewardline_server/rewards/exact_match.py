import unicodedata

from rewardline import Sample, Score, reward
from rewardline_server.rewards.parsing.answers import given_answer, gold_answers, shorten
from rewardline_server.rewards.parsing.punctuation import without_articles, without_punctuation

VERSION = 1


@reward(deterministic=True)
def exact_match(
    sample: Sample, ignore_case: bool = False, ignore_punctuation: bool = False, ignore_articles: bool = False
) -> Score:
    """1 if the `<answer>` block, or else the text after the reasoning, is the answer, apart from spacing."""

    def normalise(text: str) -> str:
        text = unicodedata.normalize("NFC", text.casefold() if ignore_case else text)
        if ignore_punctuation:
            text = without_punctuation(text).strip() or text
        return " ".join(without_articles(text.split()) if ignore_articles else text.split())

    golds = {normalise(gold) for gold in gold_answers(sample.answer)}
    given = given_answer(sample)
    if not given:
        return Score(0.0, "no single final answer")
    equal = normalise(given) in golds
    return Score(float(equal), "equal" if equal else "different", {"extracted": shorten(given)})
