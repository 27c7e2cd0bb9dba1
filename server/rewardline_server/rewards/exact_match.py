import unicodedata

from rewardline import Sample, Score, reward
from rewardline_server.rewards.answers import no_answer, short_answers, verbatim_answers
from rewardline_server.rewards.parsing.answers import gold_phrases, is_retrieval_answer, shorten
from rewardline_server.rewards.parsing.punctuation import without_articles, without_punctuation

VERSION = 1


@reward(deterministic=True)
def exact_match(
    sample: Sample,
    ignore_case: bool | None = None,
    ignore_punctuation: bool | None = None,
    ignore_articles: bool | None = None,
) -> Score:
    """1 if the final answer is `answer`, apart from spacing. Search-R1's layout turns on all three options."""
    as_in_squad = is_retrieval_answer(sample.answer)
    case, punctuation, articles = (
        as_in_squad if option is None else option
        for option in (ignore_case, ignore_punctuation, ignore_articles)
    )

    def normalise(text: str) -> str:
        text = unicodedata.normalize("NFC", text.casefold() if case else text)
        if punctuation:
            text = without_punctuation(text, ascii_symbols=as_in_squad).strip() or text
        return " ".join(without_articles(text.split()) if articles else text.split())

    golds = {normalise(gold) for gold in gold_phrases(sample.answer)}
    spellings = short_answers(sample)
    # The gold answer may itself hold a label or a box, and then the whole text is the answer.
    for given in dict.fromkeys([*spellings, *verbatim_answers(sample), sample.last_turn.final_text]):
        if normalise(given) in golds:
            return Score(1.0, "equal", {"extracted": shorten(given)})
    if not spellings:
        return no_answer(sample, "no single final answer")
    return Score(0.0, "different", {"extracted": shorten(spellings[0])})
